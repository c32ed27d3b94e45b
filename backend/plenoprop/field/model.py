"""A trained field, and what it looks like from a camera."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.lens import picture_ray
from plenoprop_kernels.sparse import background_start
from plenoprop_kernels.tables import EMPTY, Grid, Ray

from ..geometry import Array, Camera, scale_of, transform, unit
from ..views import camera_row

MIN_WEIGHT = 1 / 255  # when rendering, the weight under which samples are thinned
STAND_OFF = 2.5  # voxels


class Layers(NamedTuple):
    colour: Array  # on white, from 0 to 1, at the training photos' mean exposure
    alpha: Array
    depth: Array  # along the camera's axis, in the solve's units; 0 where a ray keeps half of its light


@dataclass
class Field:
    device: Device
    grid: Grid
    row_cells: Tensor
    field_from_solve: Array
    near: float  # rays start at this share of the way from a camera to the field's origin
    gains: dict[str, list[float]]  # by photo name: its exposure, per channel, against the mean

    @property
    def voxel_size(self) -> float:
        """The size of a voxel at the prop, in the solve's units."""
        space = self.grid.space
        return float(self.grid.voxel * (2 / space.zoom if space.depth else 1)) / scale_of(self.field_from_solve)

    def foreground(self) -> "Field":
        """The same field with no background. Only a 360° scene has one."""
        density = self.grid.density.clone()
        density[int(background_start(self.grid)) :] = EMPTY
        return replace(self, grid=self.grid._replace(density=density))

    def _rays(self, camera: Camera) -> Iterator[Tensor]:
        camera, device = camera.moved(self.field_from_solve), self.device
        row = torch.from_numpy(camera_row(camera, self.near)).to(device.torch)
        pixels, most = camera.lens.width * camera.lens.height, device.rays_at_once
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

    def colours_at(self, points: Array, normals: Array) -> Array:
        """Points on a surface, in the solve's frame, each seen from just in front of it. As bytes."""
        starts = transform(self.field_from_solve, points + STAND_OFF * self.voxel_size * normals)
        ways, parts = -unit(normals @ self.field_from_solve[:3, :3].T), []
        for part in torch.from_numpy(np.hstack([starts, ways])).float().split(self.device.rays_at_once):
            rays = self.device.zeros(len(part), Ray.COLUMNS)
            rays[:, : Ray.NEAR], rays[:, Ray.GAIN : Ray.GAIN + 3], rays[:, Ray.JITTER : Ray.PHASE + 1] = part, 1, 0.5
            self.device.render(self.grid, MIN_WEIGHT, rays)
            colour, cover = rays[:, Ray.COLOUR : Ray.COLOUR + 3], 1 - rays[:, Ray.TRANSMITTANCE, None]
            parts.append((255 * (colour + 0.005) / (cover + 0.01)).clamp(0, 255).round().byte().cpu())
        return torch.cat(parts).numpy()

    def layers(self, camera: Camera) -> Layers:
        parts, axis = [], camera.moved(self.field_from_solve).pose[:3, 2]
        for rays in self._rays(camera):
            self.device.render(self.grid, MIN_WEIGHT, rays)
            along = rays[:, Ray.DIRECTION : Ray.DIRECTION + 3] @ rays.new_tensor(axis)
            depth = rays[:, Ray.DEPTH] * along / scale_of(self.field_from_solve)
            parts.append(
                torch.column_stack(
                    [rays[:, Ray.COLOUR : Ray.COLOUR + 3].clamp(0, 1), 1 - rays[:, Ray.TRANSMITTANCE], depth]
                )
            )
        table = torch.cat(parts).view(camera.lens.height, camera.lens.width, -1).cpu().numpy()
        return Layers(table[..., :3], table[..., 3], table[..., 4])
