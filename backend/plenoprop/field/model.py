"""A trained field, and what it looks like from a camera."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.layout import Grid, Ray
from plenoprop_kernels.maths.lens import picture_ray

from ..geometry import Array, Camera, scale_of
from .views import camera_row

QUANTUM = 1 / 255  # when rendering, the weight under which samples are thinned
RAYS_AT_ONCE = {"cpu": 1 << 16, "cuda": 1 << 20}


@dataclass
class Field:
    device: Device
    grid: Grid
    places: Tensor
    field_from_solve: Array
    near: float  # rays start at this share of the way from a camera to the field's origin
    gains: dict[str, list[float]]  # by photo name: its exposure, per channel, against the mean

    def near_distance(self, camera: Camera) -> float:
        """For a camera in the field's frame."""
        return self.near * float(np.linalg.norm(camera.position))

    def _rays(self, camera: Camera) -> Iterator[Tensor]:
        camera, device = camera.moved(self.field_from_solve), self.device
        row = torch.from_numpy(camera_row(camera, self.near_distance(camera))).to(device.torch)
        pixels, most = camera.lens.width * camera.lens.height, RAYS_AT_ONCE[device.torch.type]
        rays = torch.empty(min(pixels, most), Ray.COLUMNS, device=device.torch)
        for first in range(0, pixels, most):
            part = rays[: pixels - first]
            device.each(picture_ray, len(part), row, first, part)
            yield part

    def depths(self, camera: Camera) -> Tensor:
        """Each ray's distance to where half of its light is gone, in the solve's units. 0 where it never is."""
        parts = []
        for rays in self._rays(camera):
            self.device.find_depths(self.grid, rays)
            parts.append(rays[:, Ray.DEPTH] / scale_of(self.field_from_solve))
        return torch.cat(parts).view(camera.lens.height, camera.lens.width)

    def hits(self, camera: Camera) -> Array:
        """The point that each pixel shows, in the field's frame. NaN where it shows nothing."""
        parts = []
        for rays in self._rays(camera):
            self.device.find_depths(self.grid, rays)
            depth = rays[:, Ray.DEPTH, None]
            points = rays[:, Ray.ORIGIN : Ray.ORIGIN + 3] + depth * rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]
            parts.append(points.where(depth > 0, torch.nan))
        return torch.cat(parts).view(camera.lens.height, camera.lens.width, 3).cpu().numpy()

    def picture(self, camera: Camera) -> Array:
        """RGB on white from 0 to 1, at the training photos' mean exposure."""
        parts = []
        for rays in self._rays(camera):
            self.device.render(self.grid, QUANTUM, rays)
            parts.append(rays[:, Ray.COLOUR : Ray.COLOUR + 3].clamp(0, 1))
        return torch.cat(parts).view(camera.lens.height, camera.lens.width, 3).cpu().numpy()
