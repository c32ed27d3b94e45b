"""A signed distance as a grid for the kernels, with voxels only in a band round its surface."""

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.layout import DISTANCE, EMPTY, Space, f32
from plenoprop_kernels.maths.sculpting import spread_distance
from plenoprop_kernels.sparse import make_grid

from ..field.model import Field
from .volume import Lattice, Volume

WIDTH = 3  # voxels on either side, past those beside the surface
MARGIN = 2  # lattice points at the edge that stay outside, so that every voxel has all its neighbours


def widened(mask: Tensor, diagonally: bool) -> Tensor:
    grown = mask.clone()
    for axis in range(3):
        source, length = grown.clone() if diagonally and axis else mask, mask.shape[axis] - 1
        grown.narrow(axis, 1, length).logical_or_(source.narrow(axis, 0, length))
        grown.narrow(axis, 0, length).logical_or_(source.narrow(axis, 1, length))
    return grown


def make_band(device: Device, lattice: Lattice, raw: Tensor, sharpness: float) -> Field:
    """`raw` is on the whole lattice, and counts only by its sign except beside the surface."""
    inner = (slice(MARGIN, -MARGIN),) * 3
    inside, occupied = (torch.zeros_like(raw, dtype=torch.bool) for _ in range(2))
    inside[inner] = raw[inner] > 0
    near = widened(inside, False) & widened(~inside, False)
    for step in range(WIDTH):
        near = widened(near, step == 1)
    occupied[inner] = near[inner]
    grid, places = make_grid(device, occupied, lattice.low.tolist(), lattice.cell, Space(), DISTANCE)
    limit, rows = (WIDTH + 1) * sharpness, places[1:].long()
    grid.density.fill_(min(EMPTY, -limit)).masked_fill_(inside.flatten(), limit)
    grid.density[rows] = raw.flatten()[rows].clamp(-limit, limit)
    spread = device.zeros(len(rows))
    for _ in range(WIDTH + 2):
        device.each(spread_distance, len(rows), grid, places, f32(sharpness), f32(WIDTH + 1), spread)
        grid.density[rows] = spread
    return Field(device, grid, places, np.eye(4), 0.0, {})


def dense(device: Device, volume: Volume) -> Tensor:
    values = torch.empty(volume.lattice.shape, device=device.torch)
    for first, last in volume.lattice.chunks():
        values[tuple(map(slice, first, last))] = torch.from_numpy(volume.read(first, last))
    return values


def in_blocks(values: Tensor, lattice: Lattice) -> Volume:
    return Volume.build(lattice, lambda first, last: values[tuple(map(slice, first, last))].cpu().numpy())
