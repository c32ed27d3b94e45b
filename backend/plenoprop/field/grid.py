"""The sparse grid between phases: initialisation, then pruning and trilinear upsampling.

This is the coarse-to-fine scheme of Plenoxels (Fridovich-Keil et al. 2022).
"""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.contraction import warp
from plenoprop_kernels.sparse import dilate, make_grid, origin_of, shape_of
from plenoprop_kernels.tables import BACKGROUND_OFFSET, Grid

from ..geometry import Array
from .scene import Scene

MIN_SPARSE_POINTS = 500  # with fewer, the whole background starts occupied
INITIAL_DENSITY = -5.0  # before activation: nearly clear
FAR_BOUNDARY_DENSITY = 3.0  # before activation: nearly opaque
CHUNK_ROWS = 1 << 18


def background_occupancy(scene: Scene, origin: Array, voxel: float, shape: tuple[int, ...]) -> Tensor:
    """The background's lattice points that are near a sparse point; all of them, where there are too few to go by.

    Few photos see any part of the background, so density elsewhere would grow into floaters before each camera.
    """
    occupied = torch.full(shape, len(scene.points) < MIN_SPARSE_POINTS)
    stride = len(scene.points) // 20_000 + 1
    contracted = np.array([warp(scene.space, tuple(point), False) for point in scene.points[::stride]])
    indices = np.round((contracted.reshape(-1, 3) - origin) / voxel).astype(int)
    occupied[tuple(indices.T)] = True
    return dilate(occupied)


def initial_grid(device: Device, scene: Scene, voxel: float) -> tuple[Grid, Tensor]:
    """A low density throughout. Unbounded space ends in an opaque far boundary, which takes the sky's colour."""
    space = scene.space
    origin = scene.low - 2 * voxel
    counts = np.ceil((scene.high - origin) / voxel).astype(int) + 3
    axes = [
        float(start) + voxel * torch.arange(count, device=device.torch)
        for start, count in zip(origin, counts, strict=True)
    ]
    x, y, z = torch.meshgrid(*axes, indexing="ij")
    occupied = torch.ones_like(x, dtype=torch.bool)
    far_boundary = torch.zeros_like(x, dtype=torch.bool)
    if space.shell:
        # Signed distances to the foreground's ball, and to the contracted background's ball beside it.
        background_radius = float(space.zoom * (1 + space.shell))
        past_foreground = torch.stack([x, y, z]).norm(dim=0) - 1
        past_background = torch.stack([x - BACKGROUND_OFFSET - background_radius, y, z]).norm(dim=0) - background_radius
        far_boundary = (past_background > -voxel) & (past_background < past_foreground)
        seeded = background_occupancy(scene, origin, voxel, x.shape).to(device.torch)
        margin = 1.8 * voxel
        background = (past_background < margin) & (far_boundary | seeded)
        occupied = (past_foreground < margin) | background
    elif space.depth:
        far_boundary = z > float(space.depth) - voxel / 2
    grid, row_cells = make_grid(device, occupied, origin.tolist(), voxel, space)
    grid.density[row_cells[1:]] = torch.where(far_boundary[occupied], FAR_BOUNDARY_DENSITY, INITIAL_DENSITY)
    return grid, row_cells


@dataclass
class PruneMask:
    """The part of a grid that survives pruning: some lattice points, dilated by a margin."""

    keep: Tensor
    extents: list[tuple[float, float]]  # its bounding box along each axis, in lattice coordinates

    @classmethod
    def around(cls, grid: Grid, cells: Tensor) -> "PruneMask":
        keep = torch.zeros(shape_of(grid), dtype=torch.bool, device=cells.device)
        keep.view(-1)[cells] = True
        keep = dilate(keep)
        bounds = torch.stack(torch.unravel_index(cells.long(), keep.shape)).aminmax(dim=1)
        extents = [
            (max(low - 1.25, 0), min(high + 1.25, size - 1))
            for low, high, size in zip(bounds.min.tolist(), bounds.max.tolist(), keep.shape, strict=True)
        ]
        return cls(keep, extents)

    def count_voxels(self) -> float:
        return float(self.keep.count_nonzero())

    def count_lattice_points(self) -> float:
        """In its bounding box."""
        return float(np.prod([high - low + 1 for low, high in self.extents]))


def resample(device: Device, grid: Grid, mask: PruneMask, voxel: float) -> tuple[Grid, Tensor]:
    """The same field within the mask, on voxels of another size."""
    ratio = voxel / float(grid.voxel)
    axes = [
        low + ratio * torch.arange(int((high - low) / ratio) + 1, device=device.torch) for low, high in mask.extents
    ]
    resampled, row_cells = interpolate_onto(device, grid, mask.keep, axes, voxel)
    # Activated density is the optical thickness of one step, and a step scales with the voxel.
    thickness = functional.softplus(resampled.density[row_cells[1:]]).clamp(1e-5, 60)
    resampled.density[row_cells[1:]] = (thickness * ratio).expm1().log()  # the inverse of softplus
    return resampled, row_cells


def interpolate_onto(device: Device, grid: Grid, keep: Tensor, axes: list[Tensor], voxel: float) -> tuple[Grid, Tensor]:
    """Interpolate a grid's raw values onto the lattice whose lines are `axes`, in the old one's coordinates."""
    for axis, line in enumerate(axes):
        keep = keep.index_select(axis, line.round().long())
    origin = origin_of(grid) + torch.stack([line[0] for line in axes]) * float(grid.voxel)
    new_grid, row_cells = make_grid(device, keep, origin.tolist(), voxel, grid.space, float(grid.rule))
    for start in range(1, len(row_cells), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        cells = row_cells[rows].long()
        indices = torch.unravel_index(cells, keep.shape)
        corners, weights = _trilinear_stencil(grid, [line[index] for line, index in zip(axes, indices, strict=True)])
        colours = functional.embedding_bag(grid.links[corners], grid.colours, per_sample_weights=weights, mode="sum")
        new_grid.colours[rows] = colours
        new_grid.density[cells] = (grid.density[corners] * weights).sum(1)
    return new_grid, row_cells


def _trilinear_stencil(grid: Grid, coordinates: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The flat indices of the eight lattice points round each position, and their weights."""
    shape = shape_of(grid)
    _, size_y, size_z = shape
    floors = [along.long().clamp(max=size - 2) for along, size in zip(coordinates, shape, strict=True)]
    x, y, z = (
        torch.stack([1 - (along - floor), along - floor], 1) for along, floor in zip(coordinates, floors, strict=True)
    )
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1)
    first_corner = (floors[0] * size_y + floors[1]) * size_z + floors[2]
    offsets = floors[0].new_tensor([(i * size_y + j) * size_z + k for i, j, k in itertools.product((0, 1), repeat=3)])
    return first_corner[:, None] + offsets, weights
