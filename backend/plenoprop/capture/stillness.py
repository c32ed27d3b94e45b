"""Whether photos share a background that stayed still while the prop turned, as behind a turntable.

It is still if the picture's border moves only as a tripod's view may drift, and moves as one. There are two tests:

- From pixels, before any features are found. Corners of the border (Shi and Tomasi 1994) are tracked by pyramidal
  Lucas-Kanade, a homography is fitted by RANSAC, and the registered pictures are compared.
- From matched keypoints, before the cameras are solved. Those in the border must share one small translation.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry import Array
from .photos import Photo, decode, in_threads

# From pixels.
TRACKING_PIXELS = 320  # along the longer side
PIXEL_BORDER = 0.2  # of each side of a picture: where the background is looked for
MOST_PIXEL_DRIFT = 0.1  # how far the view from a tripod may shift, as a share of the longer side
FEWEST_TRACKS = 10
NOISE = 4.0  # levels
CONTRAST_TOLERANCE = 0.35  # the difference that is forgiven beyond the noise, against the local contrast
LEAST_STILL_SHARE = 0.5  # of the border
LEAST_CHANGED_SHARE = 0.02  # of the middle
SAMPLED_PHOTOS = 8
CANDIDATES = 14  # partners for each photo
RING_SHARE = 1 / 6  # of a capture, that shares one background at the least. Walking round, a few degrees do

# From matched keypoints. Lengths are shares of the picture's width and height.
KEYPOINT_BORDER = 0.25
MOST_KEYPOINT_DRIFT = 0.035
TRANSLATION_TOLERANCE = 0.005  # how closely the background follows the drift
LEAST_KEYPOINT_SPREAD = 0.15
FEWEST_STILL_MATCHES = 12  # in a pair
FEWEST_STILL_PARTNERS = 5  # of a photo
STILL_PHOTOS_SHARE = 1 / 3  # of a capture


@dataclass
class TrackingImage:
    """A small grey copy of a photo, and the corners in its border."""

    grey: Array
    corners: Array

    @classmethod
    def of(cls, picture: Array) -> "TrackingImage":
        scale = min(1.0, TRACKING_PIXELS / max(picture.shape))
        grey = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY), None, None, scale, scale, cv2.INTER_AREA)
        corners = cv2.goodFeaturesToTrack(grey, 200, 0.001, 10, mask=border_mask(grey.shape).astype(np.uint8))
        return cls(grey, np.zeros((0, 1, 2), np.float32) if corners is None else corners)


def border_mask(shape: tuple[int, ...]) -> Array:
    border = np.ones(shape[:2], bool)
    rows, columns = (max(1, round(PIXEL_BORDER * side)) for side in shape[:2])
    border[rows:-rows, columns:-columns] = False
    return border


def warp_to_reference(other: Array, other_from_reference: Array) -> tuple[Array, Array]:
    """The other picture as the reference frames it, and which pixels it covers."""
    size = other.shape[1::-1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(other, other_from_reference, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpPerspective(np.full(size[::-1], 255, np.uint8), other_from_reference, size, flags=flags) == 255
    return warped, covered


def _border_homography(reference: TrackingImage, other: TrackingImage) -> Array:
    """The homography that the border follows. A plain backdrop has nothing to follow, and needs none."""
    corners = reference.corners
    if len(corners) < FEWEST_TRACKS:
        return np.eye(3)
    gain = reference.grey.mean() / max(other.grey.mean(), 1)
    compensated = cv2.convertScaleAbs(other.grey, alpha=gain)
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        reference.grey, compensated, corners, corners.copy(), None, None, (15, 15), 3
    )
    tracked = status.ravel() > 0
    if tracked.sum() < FEWEST_TRACKS:
        return np.eye(3)
    homography, inliers = cv2.findHomography(corners[tracked], moved[tracked], cv2.RANSAC, 0.7, maxIters=300)
    if homography is None or inliers.sum() < max(FEWEST_TRACKS, len(corners) / 6):
        return np.eye(3)
    return homography


def register_background(reference: TrackingImage, other: TrackingImage) -> Array | None:
    """`other_from_reference`, in tracked pixels, if the border stayed as it was while the middle changed."""
    if reference.grey.shape != other.grey.shape:
        return None
    homography = _border_homography(reference, other)
    height, width = reference.grey.shape
    picture_corners = np.array([[[0.0, 0], [width, 0], [0, height], [width, height]]])
    drift = np.abs(cv2.perspectiveTransform(picture_corners, homography) - picture_corners).max()
    if drift > MOST_PIXEL_DRIFT * max(width, height):
        return None

    warped, covered = warp_to_reference(other.grey, homography)
    border = border_mask(reference.grey.shape)
    first, second = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8) for grey in (reference.grey, warped))
    gain = np.median(((first + 1) / (second + 1))[border & covered][::7])
    second *= gain
    contrast = np.sqrt((cv2.blur(first * first, (9, 9)) - cv2.blur(first, (9, 9)) ** 2).clip(0))
    differs = cv2.blur(np.abs(first - second), (9, 9)) > NOISE + CONTRAST_TOLERANCE * contrast

    textured = border & covered & (contrast > NOISE)  # plain parts agree wherever the camera goes
    judged = textured if textured.sum() > 0.1 * border.sum() else border & covered
    if differs[judged].mean() < 1 - LEAST_STILL_SHARE and differs[~border].mean() > LEAST_CHANGED_SHARE:
        return homography
    return None


def candidate_partners(thumbnails: Array) -> Array:
    """For each photo, the others whose borders look most like its border: an even choice, if there are many."""
    borders = np.log(thumbnails[:, border_mask(thumbnails.shape[1:])].mean(2, dtype=np.float32) + 10)
    borders -= borders.mean(1, keepdims=True)
    distances = (borders * borders).sum(1) - 2 * borders @ borders.T  # squared, less a constant in each row
    np.fill_diagonal(distances, np.inf)
    considered = min(max(CANDIDATES, RING_SHARE * len(borders)), len(borders) - 1)
    ranks = np.unique(np.linspace(0, considered - 1, CANDIDATES).astype(int))
    return np.argsort(distances, 1, kind="stable")[:, ranks]


def has_still_background(photos: list[Photo], thumbnails: Array) -> bool:
    """From pixels: whether half of a sample of the photos register with half of their partners."""
    partners = candidate_partners(thumbnails)[:, 2::2]  # the very nearest may be from one spot, even walking round

    def load(number: int) -> TrackingImage:
        return TrackingImage.of(decode(photos[number], TRACKING_PIXELS))

    def is_still(number: int) -> bool:
        reference = load(number)
        registered = sum(register_background(reference, load(other)) is not None for other in partners[number])
        return registered >= len(partners[number]) / 2

    sampled = np.linspace(0, len(photos) - 1, SAMPLED_PHOTOS + 2)[1:-1].astype(int).tolist()
    return sum(in_threads(is_still, sampled)) >= SAMPLED_PHOTOS / 2


def matches_are_still(first: Array, second: Array) -> bool:
    """Whether two photos' matched keypoints, as shares of the picture, show a background that stayed where it was.

    The middle is left out: a prop that the camera circles stays there too.
    """
    shifts = second - first
    in_border = np.abs(first - 0.5).max(1) > 0.5 - KEYPOINT_BORDER
    steady = (np.linalg.norm(shifts, axis=1) < MOST_KEYPOINT_DRIFT) & in_border
    if steady.sum() < FEWEST_STILL_MATCHES:
        return False
    translation = np.median(shifts[steady], 0)
    inliers = first[steady][np.linalg.norm(shifts[steady] - translation, axis=1) < TRANSLATION_TOLERANCE]
    if len(inliers) < max(FEWEST_STILL_MATCHES, steady.sum() / 2):
        return False
    return bool(np.linalg.norm(inliers.std(0)) > LEAST_KEYPOINT_SPREAD)


def pairs_show_still_background(still_pairs: list[tuple[int, int]], photo_count: int) -> bool:
    """From matched keypoints: whether many photos have several partners for which `matches_are_still`."""
    partners = np.bincount(np.array(still_pairs, int).ravel(), minlength=photo_count)
    return bool((partners >= FEWEST_STILL_PARTNERS).mean() > STILL_PHOTOS_SHARE)
