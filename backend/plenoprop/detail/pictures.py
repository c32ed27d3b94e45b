"""The photos as the stereo kernel reads them: cropped to the prop, in log brightness, at the mesh's resolution.

Each is decoded once, and only its crop is kept. So memory follows the count of vertices, and not the photos' size.
"""

import cv2
import numpy as np
import torch

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import LOG_LEVELS, Views

from ..capture.cropping import Framing, crop_photo
from ..capture.model import Shot
from ..capture.photos import in_threads
from ..geometry import Array, Camera
from ..pictures import sharpened
from ..progress import Meter
from ..views import make_views

PIXEL = 0.55  # vertex spacings: the size of a picture's pixel on the prop, where the photo has so many
BLACK_LEVEL = 12  # bytes, added before the logarithm so that noise in the dark is not amplified
SHARPENING = 0.2  # it makes sharp and soft views more alike
MASKED = -1


def log_picture(shot: Shot, camera: Camera) -> Array:
    rgba = crop_photo(shot, camera)
    levels = (LOG_LEVELS * np.log1p(np.arange(256) / BLACK_LEVEL)).astype(np.int16)
    return finished(cv2.LUT(cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY), levels), rgba[..., 3] < 128)


def finished(picture: Array, masked: Array) -> Array:
    picture = sharpened(picture, SHARPENING).clip(0)
    picture[masked] = MASKED
    return picture


def shrunk(picture: Array, camera: Camera) -> Array:
    size = camera.lens.width, camera.lens.height
    if size == picture.shape[::-1]:
        return picture
    masked = cv2.resize(np.uint8(255) * (picture == MASKED), size, interpolation=cv2.INTER_AREA) > 0
    return finished(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), masked)


class Pyramid:
    """Holds the pictures for the finest level, and shrinks those for the others."""

    def __init__(
        self, device: Device, shots: list[Shot], framings: list[Framing], spacing: float, meter: Meter
    ) -> None:
        self.device = device
        self.framings = framings
        self.finest_cameras = self.cameras(shots, spacing)
        pictures = in_threads(lambda pair: log_picture(*pair), zip(shots, self.finest_cameras, strict=True), 4)
        tracked = meter.track(map(torch.from_numpy, pictures), len(shots))
        self.finest = make_views(device, self.finest_cameras, tracked, torch.int16)

    def cameras(self, shots: list[Shot], spacing: float) -> list[Camera]:
        """Of the pictures for a mesh whose vertices are so far apart."""
        return [
            framing.camera(shot.camera, PIXEL * spacing) for shot, framing in zip(shots, self.framings, strict=True)
        ]

    def views(self, cameras: list[Camera]) -> Views:
        def sizes(cameras: list[Camera]) -> list[tuple[int, int]]:
            return [(camera.lens.height, camera.lens.width) for camera in cameras]

        finest_sizes = sizes(self.finest_cameras)
        if sizes(cameras) == finest_sizes:
            return self.finest
        finest = self.finest.pixels.split(self.finest.starts.diff().tolist())

        def picture(view: int) -> torch.Tensor:
            return torch.from_numpy(shrunk(finest[view].view(finest_sizes[view]).cpu().numpy(), cameras[view]))

        return make_views(self.device, cameras, in_threads(picture, range(len(cameras))), torch.int16)
