"""What a vertex map says of one mask: where its depth is missing, and where the mask spills onto something else.

Spill is found by thresholding the logarithm of depth (Otsu, 1979), and testing each side for depth discontinuities.
"""

import cv2
import numpy as np

from ..geometry import Array

DISCONTINUITY = 0.04  # the step between neighbouring pixels, as a share of their depth, that separates two things
MOST_SPLITS = 3  # into near and far, for one mask
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def depths_of(points: Array, least_depth: float) -> Array:
    """Along the camera's axis, whichever way that points. 0 where the data is missing."""
    x, y, z = cv2.split(points.astype(np.float32, copy=False))
    depths = np.abs(z)
    depths[~(np.isfinite(x + y + z) & (depths >= least_depth))] = 0
    return depths


def dilated_depths(region: Array, depths: Array) -> Array:
    """At each pixel, the greatest depth that `region` has there or next to it."""
    return cv2.dilate(cv2.copyTo(depths, region.view(np.uint8)), CROSS)


def continuity(region: Array, neighbour_depths: Array, depths: Array) -> float | None:
    """The share of a region's edge at which depth goes on smoothly into its neighbour. None if it meets no depth."""
    edge = np.flatnonzero(region & (neighbour_depths > 0))
    if not len(edge):
        return None
    edge_depths = depths.take(edge)
    steps = np.abs(neighbour_depths.take(edge) - edge_depths)
    return np.count_nonzero(steps < DISCONTINUITY * edge_depths) / len(edge)


def is_continuous(share: float | None) -> bool:
    return share is not None and share > 0.5


def far_side(valid: Array, depths: Array) -> Array:
    """Those of the valid pixels that lie beyond Otsu's threshold."""
    levels = cv2.normalize(np.log(depths[valid]), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    far = np.zeros_like(valid)
    far[valid] = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1].ravel()
    return far


def without_spill(mask: Array, depths: Array) -> Array:
    """Otsu's threshold splits near from far. A side is cut off if a discontinuity separates it from the other, and
    none from what lies outside the mask. So a slope stays whole, and so does a body behind its own arm."""
    outside_depths = dilated_depths(~mask, depths)
    has_depth = depths > 0
    farthest_continuous = (1 + DISCONTINUITY) * depths
    for _ in range(MOST_SPLITS):
        valid = mask & has_depth
        if not (valid & (dilated_depths(valid, depths) > farthest_continuous)).any():
            break
        far = far_side(valid, depths)
        near = valid & ~far
        if is_continuous(continuity(near, dilated_depths(far, depths), depths)):
            break
        far_continuity = continuity(far, outside_depths, depths)
        if far_continuity is None:
            far_is_spill = bool(np.count_nonzero(far) < np.count_nonzero(near))
        else:
            far_is_spill = is_continuous(far_continuity)
        if far_is_spill:
            mask = mask & ~far
        elif is_continuous(continuity(near, outside_depths, depths)):
            mask = mask & ~near
        else:
            break
    return mask
