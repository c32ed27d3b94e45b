"""A narrow-band level set (Adalsteinsson and Sethian, 1995): an SDF as a grid for the kernels.

It has voxels only in a band round the surface. Its raw density is `-sharpness` times the distance in voxels.
"""

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.sdf import redistance
from plenoprop_kernels.sparse import dilate, make_grid
from plenoprop_kernels.tables import EMPTY, SDF, Space, f32

from ..field.model import Field
from ..lattice import Lattice
from .volume import Volume, slices

HALF_WIDTH = 3  # voxels on either side, past those beside the surface
MARGIN = 2  # lattice points at the edge that stay outside, so that every voxel has all its neighbours


def make_band(device: Device, lattice: Lattice, raw_density: Tensor, sharpness: float) -> Field:
    """`raw_density` is on the whole lattice. Except beside the surface only its sign counts, as it is redistanced."""
    interior = (slice(MARGIN, -MARGIN),) * 3
    inside = torch.zeros_like(raw_density, dtype=torch.bool)
    inside[interior] = raw_density[interior] > 0

    near_surface = dilate(inside, diagonally=False) & dilate(~inside, diagonally=False)
    for step in range(HALF_WIDTH):
        near_surface = dilate(near_surface, diagonally=step == 1)
    occupied = torch.zeros_like(inside)
    occupied[interior] = near_surface[interior]

    grid, row_cells = make_grid(device, occupied, lattice.low.tolist(), lattice.cell, Space(), SDF)
    max_distance = HALF_WIDTH + 1
    max_density = max_distance * sharpness
    cells = row_cells[1:].long()
    grid.density.fill_(min(EMPTY, -max_density))
    grid.density.masked_fill_(inside.flatten(), max_density)
    grid.density[cells] = raw_density.flatten()[cells].clamp(-max_density, max_density)

    redistanced = device.zeros(len(cells))
    for _ in range(HALF_WIDTH + 2):
        device.each(redistance, len(cells), grid, row_cells, f32(sharpness), f32(max_distance), redistanced)
        grid.density[cells] = redistanced
    return Field(device, grid, row_cells, np.eye(4), 0.0, {})


def to_dense(device: Device, volume: Volume) -> Tensor:
    values = torch.empty(volume.lattice.shape, device=device.torch)
    for first, last in volume.lattice.chunks():
        values[slices(first, last)] = torch.from_numpy(volume.read(first, last))
    return values


def from_dense(values: Tensor, lattice: Lattice) -> Volume:
    return Volume.build(lattice, lambda first, last: values[slices(first, last)].cpu().numpy())
