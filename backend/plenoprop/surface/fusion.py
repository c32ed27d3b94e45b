"""Fuses the field's depth, as the photos' cameras see it, into a truncated signed distance."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch

from plenoprop_kernels.device import Device
from plenoprop_kernels.layout import Views, f32
from plenoprop_kernels.maths.gather import fuse_point

from ..field.model import Field
from ..field.views import make_views
from ..geometry import Array, Camera, scale_of
from ..progress import Meter

FAR = 1e6  # the depth of a ray that meets nothing
CHUNK = 1 << 20
HIDDEN_DOUBT = 0.06  # what a view that has a point hidden counts for, against one that sees it
MOST_DOUBT = 1.5


@dataclass(frozen=True)
class Lattice:
    low: Array
    cell: float
    shape: tuple[int, ...]

    @classmethod
    def filling(cls, low: Array, high: Array, cell: float) -> "Lattice":
        return cls(low, cell, tuple(int(count) + 1 for count in np.ceil((high - low) / cell)))

    @property
    def high(self) -> Array:
        return self.low + (np.array(self.shape) - 1) * self.cell

    def points(self, where: Array) -> Array:
        return (self.low + np.argwhere(where) * self.cell).astype(np.float32)

    def axes(self) -> list[Array]:
        """Each coordinate, shaped to broadcast over the lattice."""
        lines = [
            (low + self.cell * np.arange(n)).astype(np.float32) for low, n in zip(self.low, self.shape, strict=True)
        ]
        return list(np.meshgrid(*lines, indexing="ij", sparse=True))


def framing(camera: Camera, low: Array, high: Array, spacing: float) -> Camera | None:
    """The part of a camera's picture that holds a box, with rays about `spacing` apart there. None if no part does."""
    lens, corners = camera.lens, np.array(list(itertools.product(*zip(low, high, strict=True))))
    pixels, depths = camera.project(corners)
    first, last = np.zeros(2), np.array([lens.width, lens.height], float)
    if depths.min() > 0:
        first, last = np.maximum(first, pixels.min(0) - 4), np.minimum(last, pixels.max(0) + 4)
    if depths.max() <= 0 or (last - first).min() < 4:
        return None
    part = lens.cropped(*first.astype(int), *(last - first).astype(int))
    shrink = min(1.0, float(np.linalg.norm(camera.position - (low + high) / 2)) / (spacing * lens.fx))
    return Camera(part.resized(*(max(2, math.ceil(side * shrink)) for side in (part.width, part.height))), camera.pose)


def render_depths(
    field: Field, cameras: list[Camera], stage_from_solve: Array, lattice: Lattice, spacing: float, meter: Meter
) -> Views:
    framed = [framing(camera.moved(stage_from_solve), lattice.low, lattice.high, spacing) for camera in cameras]
    placed, solve_from_stage = [camera for camera in framed if camera], np.linalg.inv(stage_from_solve)
    depths = (field.depths(camera.moved(solve_from_stage)) * scale_of(stage_from_solve) for camera in placed)
    pictures = meter.track((depth.where(depth > 0, FAR) for depth in depths), len(placed))
    return make_views(field.device, placed, pictures, torch.float32)


def fuse(device: Device, depths: Views, points: Array, band: float) -> tuple[Array, Array]:
    """Each point's signed distance from -1 to 1 bands, and the share of the pictures that frame it.

    What no view sees is solid. So is what a view or two see into while all the rest have it hidden.
    """
    distances, framed = [], []
    for part in torch.from_numpy(points).contiguous().split(CHUNK):
        votes = torch.empty(len(part), 3, device=device.torch)
        device.each(fuse_point, len(part), part.to(device.torch), depths, f32(band), votes)
        total, seen, hidden = votes.unbind(1)
        doubt = (HIDDEN_DOUBT * hidden).clamp(max=MOST_DOUBT) * (1 - seen / (2 * MOST_DOUBT + 1)).clamp(min=0)
        distances.append(((total - doubt) / (seen + doubt)).nan_to_num(1).cpu())
        framed.append(((seen + hidden) / len(depths.cameras)).cpu())
    return torch.cat(distances).numpy(), torch.cat(framed).numpy()
