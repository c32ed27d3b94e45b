"""A field as plain arrays: its occupied voxels alone, with colours at half precision."""

import numpy as np
import torch

from plenoprop_kernels.device import Device
from plenoprop_kernels.sparse import make_grid, origin_of, shape_of
from plenoprop_kernels.tables import Space, Voxel

from ..geometry import Array
from .model import Field


def pack_field(field: Field) -> dict[str, Array]:
    grid = field.grid
    return {
        "shape": np.array(shape_of(grid)),
        "origin": origin_of(grid).cpu().numpy(),
        "voxel": np.array(grid.voxel),
        "space": np.array(grid.space),
        "near": np.array(field.near),
        "field_from_solve": field.field_from_solve,
        "row_cells": field.row_cells[1:].cpu().numpy(),
        "density": grid.density[field.row_cells[1:]].cpu().numpy(),
        "colours": grid.colours[1:, : Voxel.DENSITY].half().cpu().numpy(),
        "photos": np.array(list(field.gains)),
        "gains": np.array(list(field.gains.values())),
    }


def unpack_field(device: Device, arrays: dict[str, Array]) -> Field:
    cells = torch.from_numpy(arrays["row_cells"]).to(device.torch)  # without row 0, which stands for empty
    density = torch.from_numpy(arrays["density"]).to(device.torch)
    colours = torch.from_numpy(arrays["colours"]).to(device.torch)
    occupied = torch.zeros(arrays["shape"].tolist(), dtype=torch.bool, device=device.torch)
    occupied.view(-1)[cells] = True
    space = Space(*arrays["space"])
    grid, row_cells = make_grid(device, occupied, arrays["origin"].tolist(), float(arrays["voxel"]), space)
    grid.density[cells] = density
    grid.colours[1:, : Voxel.DENSITY] = colours
    gains = dict(zip(arrays["photos"].tolist(), arrays["gains"].tolist(), strict=True))
    return Field(device, grid, row_cells, arrays["field_from_solve"], float(arrays["near"]), gains)
