"""Cameras on a Fibonacci sphere round a field that has no photos."""

import numpy as np
import torch

from plenoprop_kernels.sparse import origin_of, shape_of
from plenoprop_kernels.tables import MIN_RAW_DENSITY, RELU

from ..field.model import Field
from ..geometry import Array, Camera, Lens, fibonacci_sphere, look_at
from ..protocol.errors import Refusal

CAMERA_COUNT = 80
DISTANCE = 3.0  # in radii of what the field holds
MARGIN = 3  # voxels round what the field holds
LENS = Lens(4096, 4096, 5500, 5500, 2048, 2048)  # finer than any grid; each view is shrunk to the voxels


def bounds_of(field: Field) -> Array:
    """`solve_from_box`, for a box round all the voxels that are not clear."""
    grid = field.grid
    min_density = 0 if grid.rule == RELU else MIN_RAW_DENSITY
    row_cells = field.row_cells[1:]
    occupied = row_cells[grid.density[row_cells] > min_density]
    if not len(occupied):
        raise Refusal("The checkpoint is empty: none of its voxels has any density.")
    indices = torch.stack(torch.unravel_index(occupied.long(), shape_of(grid)))
    corners = torch.stack(indices.aminmax(dim=1))
    corners = corners + corners.new_tensor([[-MARGIN], [MARGIN]])
    low, high = (origin_of(grid) + corners * float(grid.voxel)).cpu().numpy()
    half_sides = (high - low) / 2
    field_from_box = np.diag([*half_sides, 1]).astype(float)
    field_from_box[:3, 3] = (low + high) / 2
    return np.linalg.inv(field.field_from_solve) @ field_from_box


def cameras_round(solve_from_box: Array) -> list[Camera]:
    """Evenly over a sphere, from the top down."""
    directions = fibonacci_sphere(CAMERA_COUNT)
    centre = solve_from_box[:3, 3]
    radius = np.linalg.norm(solve_from_box[:3, :3])
    return [Camera(LENS, look_at(centre + DISTANCE * radius * direction, centre)) for direction in directions]
