"""What a vertex map says of one mask: where its data is missing, and where the mask spills onto something else."""

import cv2
import numpy as np

from ..geometry import Array

CLIFF = 0.04  # a step in depth between neighbouring pixels, against the depth, that parts two things
SPLITS = 3
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def depths_of(points: Array, least: float) -> Array:
    """Along the camera's axis, whichever way that points. 0 where the data is missing."""
    x, y, z = cv2.split(points.astype(np.float32, copy=False))
    depths = np.abs(z)
    depths[~(np.isfinite(x + y + z) & (depths >= least))] = 0
    return depths


def beside(part: Array, depths: Array) -> Array:
    """At each pixel, the greatest depth that `part` has there or next to it."""
    return cv2.dilate(cv2.copyTo(depths, part.view(np.uint8)), CROSS)


def runs_on(part: Array, beyond: Array, depths: Array) -> float | None:
    """The share of a part's edge at which the depth goes on smoothly into `beyond`. None if it meets no depth there."""
    edge = np.flatnonzero(part & (beyond > 0))
    own = depths.take(edge)
    return np.count_nonzero(np.abs(beyond.take(edge) - own) < CLIFF * own) / len(own) if len(own) else None


def farther(known: Array, depths: Array) -> Array:
    levels = cv2.normalize(np.log(depths[known]), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    far = np.zeros_like(known)
    far[known] = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1].ravel()
    return far


def without_spill(mask: Array, depths: Array) -> Array:
    """Otsu's threshold splits near from far. A side is cut off if a cliff parts it from the other, and none from
    what lies outside the mask. So a slope stays whole, and so does a body behind its own arm."""
    outside, present, cliffs = beside(~mask, depths), depths > 0, (1 + CLIFF) * depths
    for _ in range(SPLITS):
        known = mask & present
        if not (known & (beside(known, depths) > cliffs)).any():
            break
        far = farther(known, depths)
        near = known & ~far
        if (runs_on(near, beside(far, depths), depths) or 0) > 0.5:
            break
        far_runs, near_runs = (runs_on(part, outside, depths) for part in (far, near))
        if np.count_nonzero(far) < np.count_nonzero(near) if far_runs is None else far_runs > 0.5:
            mask = mask & ~far
        elif near_runs and near_runs > 0.5:
            mask = mask & ~near
        else:
            break
    return mask
