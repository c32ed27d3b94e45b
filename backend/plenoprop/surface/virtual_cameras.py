"""Cameras all round a field that has no photos."""

import numpy as np
import torch

from plenoprop_kernels.sparse import origin_of, shape_of
from plenoprop_kernels.tables import FAINT, RELU

from ..field.model import Field
from ..geometry import Array, Camera, Lens, look_at
from ..protocol.errors import Refusal

COUNT = 80
DISTANCE = 3.0  # in radii of what the field holds
LENS = Lens(4096, 4096, 5500, 5500, 2048, 2048)  # finer than any grid; each view is shrunk to the voxels
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def bounds_of(field: Field) -> Array:
    """`solve_from_box`, for a box round all the voxels that are not clear."""
    grid = field.grid
    row_cells = field.row_cells[1:][grid.density[field.row_cells[1:]] > (0 if grid.rule == RELU else FAINT)]
    if not len(row_cells):
        raise Refusal("The checkpoint is empty: none of its voxels has any density.")
    ends = torch.stack(torch.stack(torch.unravel_index(row_cells.long(), shape_of(grid))).aminmax(dim=1))
    low, high = (origin_of(grid) + (ends + ends.new_tensor([[-3], [3]])) * float(grid.voxel)).cpu().numpy()
    field_from_box = np.diag([*(high - low) / 2, 1]).astype(float)
    field_from_box[:3, 3] = (low + high) / 2
    return np.linalg.inv(field.field_from_solve) @ field_from_box


def cameras_round(solve_from_box: Array) -> list[Camera]:
    """Evenly over a sphere, from the top down."""
    heights, turns = 1 - (np.arange(COUNT) + 0.5) * 2 / COUNT, np.arange(COUNT) * GOLDEN_ANGLE
    ways = np.column_stack([np.sqrt(1 - heights**2) * np.cos(turns), np.sqrt(1 - heights**2) * np.sin(turns), heights])
    centre, radius = solve_from_box[:3, 3], np.linalg.norm(solve_from_box[:3, :3])
    return [Camera(LENS, look_at(centre + DISTANCE * radius * way, centre)) for way in ways]
