"""Masks for a prop that turns before a still background, from how the photos differ and from their colours.

What differs from all of a photo's partners is the prop, and what matches them all, out to the picture's edge, is the
background. Those two teach a model of colours, which decides the plain parts in between.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage

from ..geometry import Array
from ..progress import Meter
from .photos import Photo, decode, in_threads
from .stillness import TrackingImage, border_mask, candidate_partners, register_background, warp_to_reference

MASK_PIXELS = 640
PARTNERS, FEWEST_PARTNERS = 8, 2
LEAST_NOISE = 2.0  # levels
BINS = 32  # along each channel
SURE = 3.0  # log odds
SPECK, SCRAP = 3e-4, 0.1  # of the picture; of the largest piece
LIFTED = (np.sqrt(np.arange(256) / 255 + 0.03) * 300 - 50).astype(np.uint8)  # so that dark props show their changes
SQUARE = np.ones((3, 3), np.uint8)


@dataclass
class Evidence:
    odds: Array  # in sixteenths: the log odds of the prop, from motion alone
    counts: Array  # histograms of the colours that are surely the background's, and the prop's


def disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def colour_bins(picture: Array) -> Array:
    steps = np.arange(256, dtype=np.int32) * BINS // 256
    return (steps[picture[..., 0]] * BINS + steps[picture[..., 1]]) * BINS + steps[picture[..., 2]]


def mismatch(own: Array, other: Array, other_from_own: Array) -> Array:
    """In levels, forgiving a change of exposure and half a pixel of shift."""
    warped, reached = warp_to_reference(other, other_from_own)
    judged = (border_mask(own.shape) & reached)[::6, ::6]
    gain = np.median((own[::6, ::6][judged] + 1.0) / (warped[::6, ::6][judged] + 1.0), 0)
    warped = cv2.transform(warped, np.diag(gain))
    high, low = (cv2.addWeighted(warped, 0.5, edge(warped, SQUARE), 0.5, 0) for edge in (cv2.dilate, cv2.erode))
    apart = cv2.transform(cv2.add(cv2.subtract(own, high), cv2.subtract(low, own)), np.ones((1, 3)))
    return cv2.GaussianBlur(apart, (0, 0), 1.0) * reached


def gather_evidence(picture: Array, mismatches: list[Array]) -> Evidence:
    if len(mismatches) < FEWEST_PARTNERS:  # its colours will have to do
        return Evidence(np.zeros(picture.shape[:2], np.int8), np.zeros((2, BINS**3), int))
    ranked, slack, rim = np.sort(np.stack(mismatches, -1)), len(mismatches) // 6, border_mask(picture.shape)
    least, most = ranked[..., slack].astype(np.float32), ranked[..., -1 - slack]
    noise, side = max(LEAST_NOISE, 3 * float(np.median(ranked[::4, ::4, slack][rim[::4, ::4]]))), max(picture.shape)
    changed = cv2.morphologyEx((most > 3 * noise).view(np.uint8), cv2.MORPH_OPEN, SQUARE)
    swept = ndimage.binary_fill_holes(cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((side // 50 * 2 + 1,) * 2)))
    beyond = cv2.distanceTransform((~swept).view(np.uint8), cv2.DIST_L2, 3) / side
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
    pattern = cv2.blur(np.abs(grey - cv2.blur(grey, (5, 5))), (3, 3))
    matched = (1 - cv2.blur(least, (3, 3)) / (0.5 * noise)).clip(0) * (pattern / noise - 1).clip(0, 1)  # not by chance
    differs = (cv2.erode(least, disc(2)) / noise - 0.3).clip(0, 1.2)
    odds = SURE * np.where(swept, differs - 2 * matched, -(0.7 + 40 * beyond).clip(max=2.5))
    # A passing shadow changes plain parts too, so only patterned ones teach the prop's colours.
    moving = cv2.erode(((least > 1.5 * noise) & (pattern > noise)).view(np.uint8), disc(2)) > 0
    behind = (beyond > 0) & (beyond < 0.1)
    bins = colour_bins(picture)
    counts = [np.bincount(bins[chosen], minlength=BINS**3) for chosen in (behind, moving & swept)]
    return Evidence((16 * odds).astype(np.int8), np.array(counts))


def colour_odds(counts: Array) -> Array:
    background, prop = (ndimage.gaussian_filter(own.reshape((BINS,) * 3) / (own.sum() + 1), 0.6) for own in counts)
    return np.log((prop + 1e-6) / (background + 1e-6)).clip(-1.6 * SURE, 1.3 * SURE).ravel().astype(np.float32)


def along_edges(values: Array, picture: Array, radius: int) -> Array:
    """He's guided filter, a channel at a time: it smooths the values, but not across the picture's edges."""

    def mean(plane: Array) -> Array:
        return cv2.blur(plane, (2 * radius + 1,) * 2)

    guide, spread = picture / np.float32(255), cv2.merge([values] * 3)
    centre, level = mean(guide), mean(spread)
    slope = (mean(guide * spread) - centre * level) / (mean(guide * guide) - centre * centre + 2e-3)
    return cv2.transform(mean(slope) * guide + mean(level - slope * centre), np.full((1, 3), 1 / 3))


def prop_mask(picture: Array, motion: Array, colours: Array) -> Array:
    odds = along_edges((motion / np.float32(16) + colours[colour_bins(picture)]).clip(-SURE, SURE), picture, 2)
    labels, _ = ndimage.label(odds > 0)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    prop = (sizes > SCRAP * sizes.max())[labels]
    # A gap in the prop is real if the background was seen to stand still through it. A highlight is not.
    labels, _ = ndimage.label(~prop)
    sizes, stillness = np.bincount(labels.ravel()), np.bincount(labels.ravel(), odds.ravel())
    real = (sizes > SPECK * prop.size) & (stillness < -0.6 * SURE * sizes)
    real[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = True
    real[0] = False
    return ~real[labels]


def mask_name(photo: Photo) -> str:
    return f"{photo.path.stem}.{photo.digest[:8]}.png"


def save_masks(photos: list[Photo], thumbnails: Array, folder: Path, meter: Meter) -> None:
    nearest, count = candidate_partners(thumbnails), len(photos)

    @lru_cache(100)
    def load(number: int) -> tuple[Array, TrackingImage]:
        picture = decode(photos[number], MASK_PIXELS)
        return LIFTED[picture[..., :3]], TrackingImage.of(picture)

    def compare(number: int) -> Evidence:
        (picture, small), mismatches = load(number), list[Array]()
        scale = np.diag([*np.divide(picture.shape[1::-1], small.grey.shape[::-1]), 1])
        scale[:2, 2] = (scale.diagonal()[:2] - 1) / 2
        for other in [*nearest[number][1::2], *nearest[number][::2]]:
            if len(mismatches) < PARTNERS and (fit := register_background(small, load(other)[1])) is not None:
                mismatches.append(mismatch(picture, load(other)[0], scale @ fit @ np.linalg.inv(scale)))
        return gather_evidence(picture, mismatches)

    motions, counts = [], np.zeros((2, BINS**3), int)
    for evidence in meter.part(0, 0.7, "comparing photos").track(in_threads(compare, range(count)), count):
        motions.append(evidence.odds)
        counts += evidence.counts
    colours = colour_odds(counts)

    def save(number: int) -> None:
        mask = prop_mask(load(number)[0], motions[number], colours)
        Image.fromarray(mask).save(folder / mask_name(photos[number]))

    list(meter.part(0.7, 1, "making masks").track(in_threads(save, range(count)), count))
