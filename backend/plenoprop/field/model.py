"""A trained field, and its volume rendering from a camera.

A ray's depth is its median: where its transmittance falls to a half.
"""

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

RENDER_MIN_WEIGHT = 1 / 255  # lighter samples go to Russian roulette
NORMAL_OFFSET = 2.5  # voxels in front of a surface, from which its colour is rendered


class Layers(NamedTuple):
    colour: Array  # on white, from 0 to 1, at the training photos' mean exposure
    alpha: Array
    depth: Array  # along the camera's axis, in the solve's units; 0 where transmittance stays above a half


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
        unwarp = 2 / space.zoom if space.depth else 1
        return float(self.grid.voxel * unwarp) / scale_of(self.field_from_solve)

    def foreground(self) -> "Field":
        """The same field with no background. Only a 360° scene has one."""
        density = self.grid.density.clone()
        density[int(background_start(self.grid)) :] = EMPTY
        return replace(self, grid=self.grid._replace(density=density))

    def _ray_batches(self, camera: Camera) -> Iterator[Tensor]:
        """A ray for each pixel. Each batch overwrites the one before."""
        device = self.device
        camera = camera.moved(self.field_from_solve)
        row = torch.from_numpy(camera_row(camera, self.near)).to(device.torch)
        pixel_count = camera.lens.width * camera.lens.height
        batch_size = device.rays_at_once
        buffer = torch.empty(min(pixel_count, batch_size), Ray.COLUMNS, device=device.torch)
        for first in range(0, pixel_count, batch_size):
            rays = buffer[: pixel_count - first]
            device.each(picture_ray, len(rays), row, first, rays)
            yield rays

    def depths(self, camera: Camera) -> Tensor:
        """Each pixel's median distance along its ray, in the solve's units. 0 where it has none."""
        batches = []
        for rays in self._ray_batches(camera):
            self.device.find_depths(self.grid, rays)
            batches.append(rays[:, Ray.DEPTH] / scale_of(self.field_from_solve))
        return torch.cat(batches).view(camera.lens.height, camera.lens.width)

    def hits(self, camera: Camera) -> Array:
        """The point that each pixel shows, in the field's frame. NaN where it shows nothing."""
        batches = []
        for rays in self._ray_batches(camera):
            self.device.find_depths(self.grid, rays)
            depth = rays[:, Ray.DEPTH, None]
            points = rays[:, Ray.ORIGIN : Ray.ORIGIN + 3] + depth * rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]
            batches.append(points.where(depth > 0, torch.nan))
        return torch.cat(batches).view(camera.lens.height, camera.lens.width, 3).cpu().numpy()

    def colours_at(self, points: Array, normals: Array) -> Array:
        """Points on a surface, in the solve's frame, each seen from just in front of it. As bytes."""
        origins = transform(self.field_from_solve, points + NORMAL_OFFSET * self.voxel_size * normals)
        directions = -unit(normals @ self.field_from_solve[:3, :3].T)
        batches = []
        for batch in torch.from_numpy(np.hstack([origins, directions])).float().split(self.device.rays_at_once):
            rays = self.device.zeros(len(batch), Ray.COLUMNS)
            rays[:, Ray.ORIGIN : Ray.DIRECTION + 3] = batch
            rays[:, Ray.GAIN : Ray.GAIN + 3] = 1
            rays[:, Ray.JITTER : Ray.PHASE + 1] = 0.5
            self.device.render(self.grid, RENDER_MIN_WEIGHT, rays)
            premultiplied = rays[:, Ray.COLOUR : Ray.COLOUR + 3]
            alpha = 1 - rays[:, Ray.TRANSMITTANCE, None]
            levels = 255 * (premultiplied + 0.005) / (alpha + 0.01)  # mid grey where a ray meets nothing
            batches.append(levels.clamp(0, 255).round().byte().cpu())
        return torch.cat(batches).numpy()

    def layers(self, camera: Camera) -> Layers:
        optical_axis = camera.moved(self.field_from_solve).pose[:3, 2]
        batches = []
        for rays in self._ray_batches(camera):
            self.device.render(self.grid, RENDER_MIN_WEIGHT, rays)
            colour = rays[:, Ray.COLOUR : Ray.COLOUR + 3].clamp(0, 1)
            alpha = 1 - rays[:, Ray.TRANSMITTANCE]
            cosine = rays[:, Ray.DIRECTION : Ray.DIRECTION + 3] @ rays.new_tensor(optical_axis)
            depth = rays[:, Ray.DEPTH] * cosine / scale_of(self.field_from_solve)
            batches.append(torch.column_stack([colour, alpha, depth]))
        channels = torch.cat(batches).view(camera.lens.height, camera.lens.width, -1).cpu().numpy()
        return Layers(channels[..., :3], channels[..., 3], channels[..., 4])
