"""Whole-grid work on a sparse lattice, in PyTorch."""

import torch
from torch import Tensor

from .device import Device
from .tables import (
    BACKGROUND_MIN_X,
    BRICK,
    EMPTY,
    MIN_RAW_DENSITY,
    RELU,
    SOFTPLUS,
    Grid,
    Index,
    OptimiserState,
    Space,
    Voxel,
    f32,
    u32,
)

# The dilations, in bricks, that build the skip grid. Each is at most one more than the sum of those before it.
SKIP_STRIDES = (1, 1, 1, 1, 2, 2, 4, 4, 8)


def dilate(mask: Tensor, by: int = 1, diagonally: bool = True) -> Tensor:
    """Set all that is `by` away along any axes, or along one alone. With `by` over 1, the mask must be that thick."""
    grown = mask.clone()
    for axis, length in enumerate(mask.shape):
        source = grown.clone() if diagonally and axis else mask
        reach = min(by, length - 1)
        grown.narrow(axis, reach, length - reach).logical_or_(source.narrow(axis, 0, length - reach))
        grown.narrow(axis, 0, length - reach).logical_or_(source.narrow(axis, reach, length - reach))
    return grown


def build_skip_grid(occupied: Tensor) -> Tensor:
    """For each brick, a lower bound on the Chebyshev distance to a brick with an occupied point in or on it."""
    bricks = occupied
    for axis in range(3):
        lines = bricks.movedim(axis, 0)
        merged = lines[::BRICK].clone()
        for offset in range(1, BRICK + 1):
            others = lines[offset::BRICK]
            merged[: len(others)] |= others
        bricks = merged.movedim(0, axis)
    bricks = bricks.contiguous()
    skip_grid = torch.zeros_like(bricks, dtype=torch.uint8)
    for stride in SKIP_STRIDES:
        skip_grid += ~bricks
        bricks = dilate(bricks, stride)
        skip_grid += (~bricks).to(torch.uint8) * (stride - 1)
    return skip_grid


def make_grid(
    device: Device, occupied: Tensor, origin: list[float], voxel: float, space: Space, rule: float = SOFTPLUS
) -> tuple[Grid, Tensor]:
    """An empty, grey grid with a row for each occupied point; and each row's index in the lattice."""
    row_cells = torch.nn.functional.pad(occupied.flatten().nonzero()[:, 0], (1, 0))
    links = device.zeros(occupied.numel(), dtype=torch.int32)
    density = device.zeros(occupied.numel())
    density.fill_(0 if rule == RELU else EMPTY)
    links[row_cells[1:]] = torch.arange(1, len(row_cells), dtype=torch.int32, device=device.torch)
    size_x, size_y, size_z = map(u32, occupied.shape)
    origin_x, origin_y, origin_z = map(f32, origin)
    grid = Grid(
        links=links,
        density=density,
        skip_grid=build_skip_grid(occupied),
        colours=device.zeros(len(row_cells), Voxel.COLUMNS),
        size_x=size_x,
        size_y=size_y,
        size_z=size_z,
        origin_x=origin_x,
        origin_y=origin_y,
        origin_z=origin_z,
        voxel=f32(voxel),
        rule=f32(rule),
        space=Space(*map(f32, space)),
    )
    return grid, row_cells.int()


def shape_of(grid: Grid) -> tuple[int, int, int]:
    return int(grid.size_x), int(grid.size_y), int(grid.size_z)


def origin_of(grid: Grid) -> Tensor:
    return grid.density.new_tensor([float(grid.origin_x), float(grid.origin_y), float(grid.origin_z)])


def background_start(grid: Grid) -> Index:
    """The first lattice point of a 360° scene's background; in other scenes, the number of points."""
    planes = int((BACKGROUND_MIN_X - grid.origin_x) / grid.voxel) + 1 if grid.space.shell else int(grid.size_x)
    return u32(min(max(planes, 0), int(grid.size_x)) * int(grid.size_y) * int(grid.size_z))


def refresh_skip_grid(grid: Grid) -> None:
    """Let rays skip the voxels that have faded, too."""
    threshold = 0 if grid.rule == RELU else MIN_RAW_DENSITY
    grid.skip_grid[:] = build_skip_grid(grid.density.view(shape_of(grid)) > threshold)


def make_optimiser_state(device: Device, row_cells: Tensor) -> OptimiserState:
    touched = device.zeros(len(row_cells), dtype=torch.uint8)
    max_weight = device.zeros(len(row_cells), dtype=torch.uint8)
    gradient = device.zeros(len(row_cells), Voxel.COLUMNS)
    return OptimiserState(gradient, touched, max_weight, row_cells)
