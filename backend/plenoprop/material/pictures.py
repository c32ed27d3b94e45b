"""The photos in linear light, cropped to the prop and blurred to the samples' spacing. Each is decoded once."""

from dataclasses import dataclass

import cv2
import numpy as np

from .. import srgb
from ..capture.cropping import Framing, decoding_size, warp_at
from ..capture.linear import decode_linear
from ..capture.model import Shot
from ..geometry import Array

PIXEL = 0.5  # sample spacings
BLUR = 0.8  # pixels, which gives a sample about its own share of the surface
MIN_CLIPPED = 0.15  # of a sample's pixels, from which its value is only a bound
LIGHT_QUANTILE = 0.95  # of a photo's pixels
LIGHT_PAINT = 0.75  # the reflectance that is usual there
LEVELS = 0.15, 0.9
USUAL_LEVEL = 0.55  # where a photo shows nothing but the prop
REMAP_WIDTH = 1024  # OpenCV takes no longer side than 32,767


@dataclass
class Picture:
    shot: Shot
    light: Array  # RGB, with the exposure that training found divided out; then the mask
    clipped: Array  # as bytes
    scale: Array  # its pixels for each of the photo's
    corner: Array
    level: float  # the radiance of white paint, going by the whole photo

    @classmethod
    def read(cls, shot: Shot, framing: Framing, spacing: float) -> "Picture":
        light, ceiling = decode_linear(shot.photo, decoding_size(shot, framing.camera(shot.camera, PIXEL * spacing)))
        clipped: Array = (light[..., :3] >= ceiling) * np.uint8(255)
        light[..., :3] /= np.power(shot.gain, srgb.GAMMA, dtype=np.float32)
        level = (
            USUAL_LEVEL if shot.photo.alpha else np.quantile(light[::4, ::4, :3].mean(2), LIGHT_QUANTILE) / LIGHT_PAINT
        )
        scale = np.divide(light.shape[1::-1], shot.photo.size)
        light, clipped = (cv2.GaussianBlur(planes, (5, 5), BLUR) for planes in (light, clipped))
        return cls(shot, light, clipped, scale, np.zeros(2), float(np.clip(level, *LEVELS)))

    def cropped(self, framing: Framing) -> "Picture":
        corner, size = np.reshape(framing.box, (2, 2)) * self.scale
        left, top = corner.astype(int)
        right, bottom = np.ceil(corner + size).astype(int)
        light, clipped = (planes[top:bottom, left:right].copy() for planes in (self.light, self.clipped))
        return Picture(self.shot, light, clipped, self.scale, np.array([left, top]), self.level)

    def at(self, points: Array) -> tuple[Array, Array, Array]:
        """Each point's radiance; its mask's value, or -1 outside the photo; and which of its channels were clipped."""
        pixels, depths = self.shot.camera.project(points)
        shown = self.shot.camera.in_frustum(pixels, depths)
        pixels = np.where(shown[:, None], pixels, 0)
        pixels = (pixels + warp_at(self.shot, pixels)) * self.scale - self.corner - 0.5
        positions = np.pad(pixels.astype(np.float32), ((0, -len(pixels) % REMAP_WIDTH), (0, 0)))

        def look_up(planes: Array) -> Array:
            rows = positions.reshape(-1, REMAP_WIDTH, 2)
            values = cv2.remap(planes, rows, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            return values.reshape(len(positions), -1)[: len(points)]

        light = look_up(self.light)
        return light[:, :3], np.where(shown, light[:, 3], -1), look_up(self.clipped) > 255 * MIN_CLIPPED
