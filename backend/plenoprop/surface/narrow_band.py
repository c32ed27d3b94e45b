"""A signed distance as a grid for the kernels, with voxels only in a band round its surface."""

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.sdf import redistance
from plenoprop_kernels.sparse import dilate, make_grid
from plenoprop_kernels.tables import EMPTY, SDF, Space, f32

from ..field.model import Field
from .volume import Lattice, Volume

WIDTH = 3  # voxels on either side, past those beside the surface
MARGIN = 2  # lattice points at the edge that stay outside, so that every voxel has all its neighbours


def make_band(device: Device, lattice: Lattice, raw: Tensor, sharpness: float) -> Field:
    """`raw` is on the whole lattice, and counts only by its sign except beside the surface."""
    inner = (slice(MARGIN, -MARGIN),) * 3
    inside, occupied = (torch.zeros_like(raw, dtype=torch.bool) for _ in range(2))
    inside[inner] = raw[inner] > 0
    near = dilate(inside, diagonally=False) & dilate(~inside, diagonally=False)
    for step in range(WIDTH):
        near = dilate(near, diagonally=step == 1)
    occupied[inner] = near[inner]
    grid, row_cells = make_grid(device, occupied, lattice.low.tolist(), lattice.cell, Space(), SDF)
    limit, rows = (WIDTH + 1) * sharpness, row_cells[1:].long()
    grid.density.fill_(min(EMPTY, -limit)).masked_fill_(inside.flatten(), limit)
    grid.density[rows] = raw.flatten()[rows].clamp(-limit, limit)
    spread = device.zeros(len(rows))
    for _ in range(WIDTH + 2):
        device.each(redistance, len(rows), grid, row_cells, f32(sharpness), f32(WIDTH + 1), spread)
        grid.density[rows] = spread
    return Field(device, grid, row_cells, np.eye(4), 0.0, {})


def dense(device: Device, volume: Volume) -> Tensor:
    values = torch.empty(volume.lattice.shape, device=device.torch)
    for first, last in volume.lattice.chunks():
        values[tuple(map(slice, first, last))] = torch.from_numpy(volume.read(first, last))
    return values


def in_blocks(values: Tensor, lattice: Lattice) -> Volume:
    return Volume.build(lattice, lambda first, last: values[tuple(map(slice, first, last))].cpu().numpy())
