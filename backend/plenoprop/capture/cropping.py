"""The part of a photo that shows the prop, at the size that a stage needs, with the photo's warp undone."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from ..geometry import Array, Camera
from .model import Shot
from .photos import decode

MARGIN = 0.02  # of a framing's box, for the surface to move in
MIN_SIDE = 8  # pixels
NEAR_QUANTILE = 0.2  # of the depths of what a photo shows: the one at which its pixels are reckoned
FRAMED_POINTS = 5000
WARP_SPACING = 16  # pixels between the points at which a warp is evaluated


@dataclass(frozen=True)
class Framing:
    """Where the prop is in a photo."""

    box: tuple[int, int, int, int]  # left, top, width and height
    footprint: float  # the size of a pixel on the prop

    def camera(self, camera: Camera, pixel_size: float) -> Camera:
        """Cropped to the box, and shrunk if its pixels are smaller than `pixel_size` on the prop."""
        scale = min(1.0, self.footprint / pixel_size)
        width, height = (max(2, round(side * scale)) for side in self.box[2:])
        return replace(camera, lens=camera.lens.cropped(*self.box).resized(width, height))


def frame_points(camera: Camera, points: Array) -> Framing | None:
    """None if the photo does not show them."""
    pixels, depths = camera.project(points[:: len(points) // FRAMED_POINTS + 1])
    shown = camera.in_frustum(pixels, depths)
    if not shown.any():
        return None
    low, high = pixels[shown].min(0), pixels[shown].max(0)
    margin = MARGIN * (high - low).max() + MIN_SIDE
    left, top = (low - margin).clip(0).astype(int).tolist()
    right, bottom = np.minimum(high + margin, [camera.lens.width, camera.lens.height]).astype(int).tolist()
    footprint = float(np.quantile(depths[shown], NEAR_QUANTILE)) / camera.lens.fx
    return Framing((left, top, right - left, bottom - top), footprint)


def warp_at(shot: Shot, pixels: Array) -> Array:
    """What a photo's warp adds to those of its pixels."""
    if shot.warp is None:
        return np.zeros_like(pixels)
    nodes = (pixels / shot.photo.size * len(shot.warp) - 0.5).T[::-1]
    planes = shot.warp.transpose(2, 0, 1)
    return np.stack([ndimage.map_coordinates(plane, nodes, order=1, mode="nearest") for plane in planes], 1)


def decoding_size(shot: Shot, camera: Camera) -> int:
    """The photo's longer side, in the pixels of `camera`."""
    return math.ceil(max(shot.photo.size) * camera.lens.fx / shot.camera.lens.fx - 1e-6)


def crop_photo(shot: Shot, camera: Camera) -> Array:
    """The part of the photo that `camera` frames, at its size. That is the shot's camera, cropped and resized."""
    full = shot.camera.lens
    target = camera.lens
    picture = decode(shot.photo, decoding_size(shot, camera))
    decoded_scale = np.array(picture.shape[1::-1]) / [full.width, full.height]

    # Where each pixel comes from is worked out at a few, with a rim of one, and interpolated.
    x, y = (WARP_SPACING * (np.arange(side // WARP_SPACING + 3) - 0.5) for side in (target.width, target.height))
    nodes = np.stack(np.meshgrid(x, y), 2).reshape(-1, 2)
    pixels = (nodes - [target.cx, target.cy]) * [full.fx / target.fx, full.fy / target.fy] + [full.cx, full.cy]
    sources = ((pixels + warp_at(shot, pixels)) * decoded_scale - 0.5).astype(np.float32).reshape(len(y), len(x), 2)
    sources = cv2.resize(sources, None, fx=WARP_SPACING, fy=WARP_SPACING)[WARP_SPACING:, WARP_SPACING:]
    return cv2.remap(
        picture, sources[: target.height, : target.width], None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
    )
