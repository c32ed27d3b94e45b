"""Whether two photos share a background that stayed still while the prop turned, and how to lay one on the other."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry import Array
from .photos import Photo, decode, in_threads

TRACKING_PIXELS = 320
RIM = 0.2  # of each side of a picture: where the background is looked for
WANDER = 0.1  # how far the view from a tripod may shift, as a share of the picture
FEWEST_TRACKS = 10
SAME, STILL_SHARE = 0.35, 0.5  # against the local contrast; of the rim
NOISE = 4.0  # levels
CHANGED = 0.02  # of the middle
SAMPLED = 8
CANDIDATES = 14
RING_SHARE = 1 / 6  # of a capture, that shares one background at the least. Walking round, a few degrees do


@dataclass
class Small:
    """A photo as it is tracked."""

    grey: Array
    corners: Array

    @classmethod
    def of(cls, picture: Array) -> "Small":
        shrink = min(1.0, TRACKING_PIXELS / max(picture.shape))
        grey = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY), None, None, shrink, shrink, cv2.INTER_AREA)
        found = cv2.goodFeaturesToTrack(grey, 200, 0.001, 10, mask=rim_of(grey.shape).astype(np.uint8))
        return cls(grey, np.zeros((0, 1, 2), np.float32) if found is None else found)


def rim_of(shape: tuple[int, ...]) -> Array:
    rim, (down, across) = np.ones(shape[:2], bool), (max(1, round(RIM * side)) for side in shape[:2])
    rim[down:-down, across:-across] = False
    return rim


def laid_on(picture: Array, other_from_own: Array) -> tuple[Array, Array]:
    """The other photo's picture in this one's place, and where it reaches."""
    size, flags = picture.shape[1::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(picture, other_from_own, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return warped, cv2.warpPerspective(np.full(size[::-1], 255, np.uint8), other_from_own, size, flags=flags) == 255


def _shift(own: Small, other: Small) -> Array:
    """The homography that the rim follows. A plain backdrop has nothing to follow, and needs none."""
    if len(own.corners) >= FEWEST_TRACKS:
        evened = cv2.convertScaleAbs(other.grey, alpha=own.grey.mean() / max(other.grey.mean(), 1))
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            own.grey, evened, own.corners, own.corners.copy(), None, None, (15, 15), 3
        )
        if (kept := found.ravel() > 0).sum() >= FEWEST_TRACKS:
            fit, agree = cv2.findHomography(own.corners[kept], moved[kept], cv2.RANSAC, 0.7, maxIters=300)
            if fit is not None and agree.sum() >= max(FEWEST_TRACKS, len(own.corners) / 6):
                return fit
    return np.eye(3)


def align(own: Small, other: Small) -> Array | None:
    """`other_from_own`, in tracked pixels, if the rim stayed as it was while the middle changed."""
    if own.grey.shape != other.grey.shape:
        return None
    fit, (height, width) = _shift(own, other), own.grey.shape
    corners = np.array([[[0.0, 0], [width, 0], [0, height], [width, height]]])
    if np.abs(cv2.perspectiveTransform(corners, fit) - corners).max() > WANDER * max(width, height):
        return None
    (warped, reached), rim = laid_on(other.grey, fit), rim_of(own.grey.shape)
    first, second = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8) for grey in (own.grey, warped))
    second *= np.median(((first + 1) / (second + 1))[rim & reached][::7])
    contrast = np.sqrt((cv2.blur(first * first, (9, 9)) - cv2.blur(first, (9, 9)) ** 2).clip(0))
    differs = cv2.blur(np.abs(first - second), (9, 9)) > NOISE + SAME * contrast
    patterned = rim & reached & (contrast > NOISE)  # plain parts agree wherever the camera goes
    judged = patterned if patterned.sum() > 0.1 * rim.sum() else rim & reached
    outside = differs[judged].mean()
    return fit if outside < 1 - STILL_SHARE and differs[~rim].mean() > CHANGED else None


def candidates(thumbnails: Array) -> Array:
    """For each photo, the others whose rims look most like its own: an even choice, if there are many."""
    rims = np.log(thumbnails[:, rim_of(thumbnails.shape[1:])].mean(2, dtype=np.float32) + 10)
    rims -= rims.mean(1, keepdims=True)
    distances = (rims * rims).sum(1) - 2 * rims @ rims.T
    np.fill_diagonal(distances, np.inf)
    reach = min(max(CANDIDATES, RING_SHARE * len(rims)), len(rims) - 1)
    return np.argsort(distances, 1, kind="stable")[:, np.unique(np.linspace(0, reach - 1, CANDIDATES).astype(int))]


def has_still_background(photos: list[Photo], thumbnails: Array) -> bool:
    nearest = candidates(thumbnails)[:, 2::2]  # the very nearest may be from the same spot, even walking round

    def is_still(number: int) -> bool:
        own = Small.of(decode(photos[number], TRACKING_PIXELS))
        others = (Small.of(decode(photos[other], TRACKING_PIXELS)) for other in nearest[number])
        return sum(align(own, other) is not None for other in others) >= len(nearest[number]) / 2

    sampled = np.linspace(0, len(photos) - 1, SAMPLED + 2)[1:-1].astype(int).tolist()
    return sum(in_threads(is_still, sampled)) >= SAMPLED / 2
