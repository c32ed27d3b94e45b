"""The sparse grid's life between training stages: its start, and its pruning and subdivision."""

import itertools

import torch
from torch import Tensor
from torch.nn import functional

from plenoprop_kernels.device import Device
from plenoprop_kernels.layout import Grid
from plenoprop_kernels.sparse import dilate, make_grid

MIST = -5.0  # raw density at the start
SKY = 3.0
CHUNK = 1 << 18


def shape_of(grid: Grid) -> tuple[int, int, int]:
    return int(grid.size_x), int(grid.size_y), int(grid.size_z)


def origin_of(grid: Grid) -> Tensor:
    return grid.density.new_tensor([float(grid.origin_x), float(grid.origin_y), float(grid.origin_z)])


def misty_grid(device: Device, voxel: float, reach: float, shell: float) -> tuple[Grid, Tensor]:
    """A cube of thin mist. With a shell, the mist is a ball, whose solid rind can take the colour of the sky."""
    half = int(reach / voxel) + 2
    axis = torch.arange(-half, half + 1, device=device.torch) * voxel
    radius = (axis[:, None, None] ** 2 + axis[:, None] ** 2 + axis**2).sqrt()
    occupied = radius < (reach + 2 * voxel if shell else torch.inf)
    grid, places = make_grid(device, occupied, [-half * voxel] * 3, voxel, shell)
    sky = radius[occupied] > (reach - voxel if shell else torch.inf)
    grid.density[places[1:]] = torch.where(sky, SKY, MIST)
    return grid, places


def resample(device: Device, grid: Grid, needed: Tensor, voxel: float) -> tuple[Grid, Tensor]:
    """A grid of another voxel size, which covers the lattice points `needed` and a margin round them."""
    ratio = voxel / float(grid.voxel)
    keep = torch.zeros(shape_of(grid), dtype=torch.bool, device=device.torch)
    keep.view(-1)[needed] = True
    keep = dilate(keep)
    axes = []  # the new lattice, in the old one's coordinates
    for axis, size in enumerate(keep.shape):
        used = keep.movedim(axis, 0).flatten(1).any(1).nonzero()[:, 0]
        low, high = max(int(used[0]) - 0.25, 0), min(int(used[-1]) + 0.25, size - 1)
        axes.append(low + ratio * torch.arange(int((high - low) / ratio) + 1, device=device.torch))
    for axis, line in enumerate(axes):
        keep = keep.index_select(axis, line.round().long())
    first = torch.stack([line[0] for line in axes])
    finer, places = make_grid(device, keep, (origin_of(grid) + first * float(grid.voxel)).tolist(), voxel, float(grid.shell))
    for start in range(1, len(places), CHUNK):
        part = places[start : start + CHUNK].long()
        at, weights = _corners(grid, [line[index] for line, index in zip(axes, torch.unravel_index(part, keep.shape), strict=True)])
        finer.colours[start : start + CHUNK] = functional.embedding_bag(
            grid.links[at], grid.colours, per_sample_weights=weights, mode="sum"
        )
        thickness = functional.softplus((grid.density[at] * weights).sum(1)).clamp(1e-5, 60)
        finer.density[part] = (thickness * ratio).expm1().log()
    return finer, places


def _corners(grid: Grid, coordinates: list[Tensor]) -> tuple[Tensor, Tensor]:
    _, size_y, size_z = shape = shape_of(grid)
    cells = [along.long().clamp(max=size - 2) for along, size in zip(coordinates, shape, strict=True)]
    x, y, z = (torch.stack([1 - (along - cell), along - cell], 1) for along, cell in zip(coordinates, cells, strict=True))
    steps = cells[0].new_tensor([(i * size_y + j) * size_z + k for i, j, k in itertools.product((0, 1), repeat=3)])
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1)
    return ((cells[0] * size_y + cells[1]) * size_z + cells[2])[:, None] + steps, weights
