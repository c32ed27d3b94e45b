"""One quick look at every photo, which finds those that are cut off or badly blurred.

Sharpness is the ratio of the strongest second differences at two levels of a Gaussian pyramid.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..geometry import Array
from .photos import Photo, Unreadable, decode

GLANCE_PIXELS = 480  # along the longer side
THUMBNAIL_SIDE = 48  # pixels
BLURRED_SHARE = 0.3  # of the sharpness of the capture, and of the photo's neighbours
NEIGHBOURS = 5  # on either side
STRONGEST_SHARE = 0.002  # the share of pixels that is judged: a prop may be small before a soft background


@dataclass(frozen=True)
class Glance:
    sharpness: float
    thumbnail: Array  # RGB, squeezed into a square


def _edge_strengths(grey: Array) -> Array:
    """The mean of the strongest second differences, in each of four directions."""
    middle = grey[1:-1, 1:-1]
    strengths = []
    for before, after in (
        (grey[1:-1, :-2], grey[1:-1, 2:]),
        (grey[:-2, 1:-1], grey[2:, 1:-1]),
        (grey[:-2, :-2], grey[2:, 2:]),
        (grey[:-2, 2:], grey[2:, :-2]),
    ):
        differences = cv2.absdiff(cv2.addWeighted(before, 0.5, after, 0.5, 0), middle)
        histogram = cv2.calcHist([differences], [0], None, [256], [0, 256]).ravel()[::-1]  # strongest first
        wanted = STRONGEST_SHARE * differences.size
        still_wanted = (wanted - histogram.cumsum() + histogram).clip(0)
        taken = np.minimum(histogram, still_wanted)
        strengths.append(taken @ np.arange(255, -1, -1) / wanted)
    return np.array(strengths)


def sharpness(grey: Array) -> float:
    """Fine detail against coarse, so contrast does not count; in the worst direction, since shake blurs just one."""
    if min(grey.shape) < 16:
        return 1.0
    fine = _edge_strengths(grey).min()
    coarse = _edge_strengths(cv2.pyrDown(cv2.pyrDown(grey))).mean()
    return float(fine / (coarse + 1))


def glance(photo: Photo) -> Glance | str:
    """A photo's sharpness and thumbnail, or the reason to leave it out."""
    try:
        picture = decode(replace(photo, mask=None), GLANCE_PIXELS)
    except Unreadable:
        return "its file is cut off or damaged"
    thumbnail = cv2.resize(picture, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)[..., :3]
    return Glance(sharpness(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)), thumbnail)


def find_blurred(scores: Array) -> Array:
    """Which photos are far softer than both the whole capture and those taken round the same time."""
    running_median = [np.median(scores[max(0, n - NEIGHBOURS) : n + NEIGHBOURS + 1]) for n in range(len(scores))]
    return scores < BLURRED_SHARE * np.minimum(running_median, np.median(scores))
