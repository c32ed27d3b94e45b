"""One quick look at every photo, which finds those that are cut off or badly blurred."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..geometry import Array
from .photos import Photo, Unreadable, decode

GLANCE_PIXELS, THUMBNAIL = 480, 48
BLURRED = 0.3  # of the sharpness of the capture, and of the photo's neighbours
NEIGHBOURS = 5  # on either side
FINE_DETAIL = 0.002  # the share of pixels that is judged: a prop may be small before a soft background


@dataclass(frozen=True)
class Glance:
    sharpness: float
    thumbnail: Array  # RGB, squeezed into a square


def _crispest(grey: Array) -> Array:
    """The strongest bends in brightness, in each of four directions."""
    middle, strengths = grey[1:-1, 1:-1], []
    for before, after in (
        (grey[1:-1, :-2], grey[1:-1, 2:]),
        (grey[:-2, 1:-1], grey[2:, 1:-1]),
        (grey[:-2, :-2], grey[2:, 2:]),
        (grey[:-2, 2:], grey[2:, :-2]),
    ):
        bends = cv2.absdiff(cv2.addWeighted(before, 0.5, after, 0.5, 0), middle)
        counts = cv2.calcHist([bends], [0], None, [256], [0, 256]).ravel()[::-1]
        wanted = FINE_DETAIL * bends.size
        taken = np.minimum(counts, (wanted - counts.cumsum() + counts).clip(0))
        strengths.append(taken @ np.arange(255, -1, -1) / wanted)
    return np.array(strengths)


def sharpness(grey: Array) -> float:
    """Fine detail against coarse, so contrast does not count; in the worst direction, since shake blurs just one."""
    if min(grey.shape) < 16:
        return 1.0
    return float(_crispest(grey).min() / (_crispest(cv2.pyrDown(cv2.pyrDown(grey))).mean() + 1))


def glance(photo: Photo) -> Glance | str:
    """Or the reason to leave the photo out."""
    try:
        picture = decode(replace(photo, mask=None), GLANCE_PIXELS)
    except Unreadable:
        return "its file is cut off or damaged"
    thumbnail = cv2.resize(picture, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)[..., :3]
    return Glance(sharpness(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)), thumbnail)


def blurred(scores: Array) -> Array:
    """Which photos are far softer than both the whole capture and those taken round the same time."""
    nearby = [np.median(scores[max(0, n - NEIGHBOURS) : n + NEIGHBOURS + 1]) for n in range(len(scores))]
    return scores < BLURRED * np.minimum(nearby, np.median(scores))
