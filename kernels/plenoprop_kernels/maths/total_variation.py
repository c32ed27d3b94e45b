"""Total variation between a voxel and its six neighbours, with a Charbonnier penalty on each difference."""

import math

from ..tables import (
    BACKGROUND_MIN_X,
    TV_COLOUR_EPSILON,
    TV_DENSITY_EPSILON,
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
from .shading import dc_lanes


def add_tv_gradient(v: Index, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights) -> None:
    cell = i64(optimiser.row_cells[v])
    plane = i64(grid.size_y) * i64(grid.size_z)
    i = cell // plane
    j = cell // i64(grid.size_z) % i64(grid.size_y)
    k = cell % i64(grid.size_z)
    density_weight = tv_weights.density
    colour_weight = tv_weights.colour
    if grid.space.shell > ZERO and grid.origin_x + f32(i) * grid.voxel > f32(BACKGROUND_MIN_X):
        density_weight = tv_weights.background_density
        colour_weight = tv_weights.background_colour
    table = grid.colours
    gradient = optimiser.gradient
    indices = (i, j, k)
    sizes = (i64(grid.size_x), i64(grid.size_y), i64(grid.size_z))
    strides = (plane, i64(grid.size_z), i64(1))
    for side in range(6):
        axis = side // 2
        sign = side % 2 * 2 - 1
        neighbour = cell + sign * strides[axis]
        if 0 <= indices[axis] + sign < sizes[axis] and grid.links[neighbour] > 0:
            row = u32(grid.links[neighbour])
            # The differences from that neighbour.
            density = grid.density[cell] - grid.density[neighbour]
            red = load(table, v, Voxel.RED) - load(table, row, Voxel.RED)
            green = load(table, v, Voxel.GREEN) - load(table, row, Voxel.GREEN)
            blue = load(table, v, Voxel.BLUE) - load(table, row, Voxel.BLUE)
            dc = load(table, v, Voxel.SH_DC) - load(table, row, Voxel.SH_DC)
            squared = total(red * red + green * green + blue * blue + dc * dc)
            colour_scale = colour_weight / math.sqrt(squared + f32(TV_COLOUR_EPSILON) * f32(TV_COLOUR_EPSILON))
            epsilon = f32(TV_DENSITY_EPSILON)
            d_density = density_weight * density / math.sqrt(density * density + epsilon * epsilon)
            accumulate(gradient, v, Voxel.RED, red * colour_scale)
            accumulate(gradient, v, Voxel.GREEN, green * colour_scale)
            accumulate(gradient, v, Voxel.BLUE, blue * colour_scale)
            accumulate(gradient, v, Voxel.SH_DC, dc * colour_scale + dc_lanes(ZERO, ZERO, ZERO, d_density))
    optimiser.touched[v] = max(u32(optimiser.touched[v]), u32(1))
