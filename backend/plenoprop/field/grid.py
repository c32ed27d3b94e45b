"""The sparse grid's life between training stages: its start, and its pruning and subdivision."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.contraction import warp
from plenoprop_kernels.sparse import dilate, make_grid, origin_of, shape_of
from plenoprop_kernels.tables import APART, Grid

from ..geometry import Array
from .scene import Scene

FEWEST_POINTS = 500
MIST = -5.0  # raw density at the start
SKY = 3.0
CHUNK = 1 << 18


def near_points(scene: Scene, low: Array, voxel: float, shape: tuple[int, ...]) -> Tensor:
    """The background's lattice points that are near a sparse point; all of them, where there are too few to go by.

    Few photos see any part of the background, so mist elsewhere would set into a cloud before each camera.
    """
    near = torch.full(shape, len(scene.points) < FEWEST_POINTS)
    warped = np.array(
        [warp(scene.space, tuple(point), False) for point in scene.points[:: len(scene.points) // 20_000 + 1]]
    )
    near[tuple(np.round((warped.reshape(-1, 3) - low) / voxel).astype(int).T)] = True
    return dilate(near)


def misty_grid(device: Device, scene: Scene, voxel: float) -> tuple[Grid, Tensor]:
    """Thin mist throughout. Where space runs on to infinity it ends in a solid rind, for the sky's colour."""
    low, space = scene.low - 2 * voxel, scene.space
    counts = np.ceil((scene.high - low) / voxel).astype(int) + 3
    lines = [
        float(start) + voxel * torch.arange(count, device=device.torch)
        for start, count in zip(low, counts, strict=True)
    ]
    x, y, z = torch.meshgrid(*lines, indexing="ij")
    occupied, sky = torch.ones_like(x, dtype=torch.bool), torch.zeros_like(x, dtype=torch.bool)
    if space.shell:
        outer = float(space.zoom * (1 + space.shell))
        past_foreground = torch.stack([x, y, z]).norm(dim=0) - 1
        past_background = torch.stack([x - APART - outer, y, z]).norm(dim=0) - outer
        sky = (past_background > -voxel) & (past_background < past_foreground)
        background = (past_background < 1.8 * voxel) & (sky | near_points(scene, low, voxel, x.shape).to(device.torch))
        occupied = (past_foreground < 1.8 * voxel) | background
    elif space.depth:
        sky = z > float(space.depth) - voxel / 2
    grid, row_cells = make_grid(device, occupied, low.tolist(), voxel, space)
    grid.density[row_cells[1:]] = torch.where(sky[occupied], SKY, MIST)
    return grid, row_cells


@dataclass
class PruneMask:
    """The part of a grid that is worth keeping: some lattice points, and a margin round them."""

    keep: Tensor
    extents: list[tuple[float, float]]

    @classmethod
    def round(cls, grid: Grid, needed: Tensor) -> "PruneMask":
        keep = torch.zeros(shape_of(grid), dtype=torch.bool, device=needed.device)
        keep.view(-1)[needed] = True
        keep = dilate(keep)
        corner = torch.stack(torch.unravel_index(needed.long(), keep.shape)).aminmax(dim=1)
        ends = zip(corner.min.tolist(), corner.max.tolist(), keep.shape, strict=True)
        return cls(keep, [(max(low - 1.25, 0), min(high + 1.25, size - 1)) for low, high, size in ends])

    def sizes(self) -> tuple[float, float]:
        """Its voxels, and the lattice points of its box."""
        return float(self.keep.count_nonzero()), float(np.prod([high - low + 1 for low, high in self.extents]))


def resample(device: Device, grid: Grid, outline: PruneMask, voxel: float) -> tuple[Grid, Tensor]:
    """The same field within the outline, on voxels of another size."""
    ratio = voxel / float(grid.voxel)
    axes = [
        low + ratio * torch.arange(int((high - low) / ratio) + 1, device=device.torch) for low, high in outline.extents
    ]
    finer, row_cells = regrid(device, grid, outline.keep, axes, voxel)
    thickness = functional.softplus(finer.density[row_cells[1:]]).clamp(1e-5, 60)
    finer.density[row_cells[1:]] = (thickness * ratio).expm1().log()
    return finer, row_cells


def regrid(device: Device, grid: Grid, keep: Tensor, axes: list[Tensor], voxel: float) -> tuple[Grid, Tensor]:
    """Interpolate a grid's raw values onto the lattice whose lines are `axes`, in the old one's coordinates."""
    for axis, line in enumerate(axes):
        keep = keep.index_select(axis, line.round().long())
    origin = origin_of(grid) + torch.stack([line[0] for line in axes]) * float(grid.voxel)
    new, row_cells = make_grid(device, keep, origin.tolist(), voxel, grid.space, float(grid.rule))
    for start in range(1, len(row_cells), CHUNK):
        part = row_cells[start : start + CHUNK].long()
        indices = torch.unravel_index(part, keep.shape)
        at, weights = _corners(grid, [line[index] for line, index in zip(axes, indices, strict=True)])
        colours = functional.embedding_bag(grid.links[at], grid.colours, per_sample_weights=weights, mode="sum")
        new.colours[start : start + CHUNK], new.density[part] = colours, (grid.density[at] * weights).sum(1)
    return new, row_cells


def _corners(grid: Grid, coordinates: list[Tensor]) -> tuple[Tensor, Tensor]:
    _, size_y, size_z = shape = shape_of(grid)
    cells = [along.long().clamp(max=size - 2) for along, size in zip(coordinates, shape, strict=True)]
    x, y, z = (
        torch.stack([1 - (along - cell), along - cell], 1) for along, cell in zip(coordinates, cells, strict=True)
    )
    steps = cells[0].new_tensor([(i * size_y + j) * size_z + k for i, j, k in itertools.product((0, 1), repeat=3)])
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1)
    return ((cells[0] * size_y + cells[1]) * size_z + cells[2])[:, None] + steps, weights
