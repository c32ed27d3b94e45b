"""Total variation between a voxel and its six neighbours."""

import math

from ..tables import (
    COLOUR_KNEE,
    DENSITY_KNEE,
    DIVIDE,
    ZERO,
    Grid,
    Index,
    OptimiserState,
    TvWeights,
    Voxel,
    f32,
    i64,
    u32,
)
from .primitives import accumulate, load, total
from .shading import base_lanes


def smooth_voxel(v: Index, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights) -> None:
    at, plane = i64(optimiser.row_cells[v]), i64(grid.size_y) * i64(grid.size_z)
    i, j, k = at // plane, at // i64(grid.size_z) % i64(grid.size_y), at % i64(grid.size_z)
    density_weight, colour_weight = tv_weights.density, tv_weights.colour
    if grid.space.shell > ZERO and grid.origin_x + f32(i) * grid.voxel > f32(DIVIDE):
        density_weight, colour_weight = tv_weights.background_density, tv_weights.background_colour
    table, gradient = grid.colours, optimiser.gradient
    indices, sizes = (i, j, k), (i64(grid.size_x), i64(grid.size_y), i64(grid.size_z))
    strides = (plane, i64(grid.size_z), i64(1))
    for side in range(6):
        axis, way = side // 2, side % 2 * 2 - 1
        other = at + way * strides[axis]
        if 0 <= indices[axis] + way < sizes[axis] and grid.links[other] > 0:
            row, rise = u32(grid.links[other]), grid.density[at] - grid.density[other]
            red = load(table, v, Voxel.RED) - load(table, row, Voxel.RED)
            green = load(table, v, Voxel.GREEN) - load(table, row, Voxel.GREEN)
            blue = load(table, v, Voxel.BLUE) - load(table, row, Voxel.BLUE)
            base = load(table, v, Voxel.SH_DC) - load(table, row, Voxel.SH_DC)
            squared = total(red * red + green * green + blue * blue + base * base)
            pull = colour_weight / math.sqrt(squared + f32(COLOUR_KNEE) * f32(COLOUR_KNEE))
            push = density_weight * rise / math.sqrt(rise * rise + f32(DENSITY_KNEE) * f32(DENSITY_KNEE))
            accumulate(gradient, v, Voxel.RED, red * pull)
            accumulate(gradient, v, Voxel.GREEN, green * pull)
            accumulate(gradient, v, Voxel.BLUE, blue * pull)
            accumulate(gradient, v, Voxel.SH_DC, base * pull + base_lanes(ZERO, ZERO, ZERO, push))
    optimiser.touched[v] = max(u32(optimiser.touched[v]), u32(1))
