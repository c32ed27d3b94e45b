"""What a vertex map says of one mask: where its data is missing, and where the mask spills onto something else."""

import cv2
import numpy as np
from skimage.filters import threshold_otsu

from ..geometry import Array

CLIFF = 0.04  # a step in depth between neighbouring pixels, against the depth, that parts two things
SPLITS = 3
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def depths_of(points: Array, least: float) -> Array:
    """Along the camera's axis, whichever way that points. 0 where the data is missing."""
    depths = np.abs(points[..., 2], dtype=np.float32)
    whole = np.isfinite(points[..., 0] + points[..., 1] + points[..., 2])
    return np.where(whole & (depths >= least), depths, np.float32(0))


def runs_outside(part: Array, outside: Array, depths: Array) -> float | None:
    """The share of a part's outer edge at which the depth goes on smoothly. None if no depth is known beyond it."""
    beyond = cv2.dilate(depths * outside, CROSS)
    edge = part & (beyond > 0)
    own = depths[edge]
    return float((np.abs(beyond[edge] - own) < CLIFF * own).mean()) if len(own) else None


def without_spill(mask: Array, depths: Array) -> Array:
    """Otsu's threshold splits near from far. A side is cut off if a cliff parts it from the other, and none from
    what lies outside the mask. So a slope stays whole, and so does a body behind its own arm."""
    outside = ~mask
    for _ in range(SPLITS):
        known = mask & (depths > 0)
        inner = depths * known
        if not (known & (cv2.dilate(inner, CROSS) > (1 + CLIFF) * inner)).any():
            break
        far = known & (depths > np.exp(threshold_otsu(np.log(depths[known]), 64)))
        near = known & ~far
        if (runs_outside(near, far, depths) or 0) > 0.5:
            break
        far_runs, near_runs = (runs_outside(part, outside, depths) for part in (far, near))
        if far.sum() < near.sum() if far_runs is None else far_runs > 0.5:
            mask = mask & ~far
        elif near_runs and near_runs > 0.5:
            mask = mask & ~near
        else:
            break
    return mask
