"""Total variation between a voxel and its six neighbours."""

import math

from ..layout import COLOUR_KNEE, DENSITY_KNEE, DIVIDE, ZERO, Grid, Index, Learning, Variation, Voxel, f32, i64, u32
from .primitives import accumulate, load, total
from .shading import base_lanes


def smooth_voxel(v: Index, grid: Grid, learning: Learning, variation: Variation) -> None:
    at, plane = i64(learning.places[v]), i64(grid.size_y) * i64(grid.size_z)
    i, j, k = at // plane, at // i64(grid.size_z) % i64(grid.size_y), at % i64(grid.size_z)
    density_weight, colour_weight = variation.density, variation.colour
    if grid.space.shell > ZERO and grid.origin_x + f32(i) * grid.voxel > f32(DIVIDE):
        density_weight, colour_weight = variation.background_density, variation.background_colour
    table, gradient = grid.colours, learning.gradient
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
            base = load(table, v, Voxel.BASE) - load(table, row, Voxel.BASE)
            squared = total(red * red + green * green + blue * blue + base * base)
            pull = colour_weight / math.sqrt(squared + f32(COLOUR_KNEE) * f32(COLOUR_KNEE))
            push = density_weight * rise / math.sqrt(rise * rise + f32(DENSITY_KNEE) * f32(DENSITY_KNEE))
            accumulate(gradient, v, Voxel.RED, red * pull)
            accumulate(gradient, v, Voxel.GREEN, green * pull)
            accumulate(gradient, v, Voxel.BLUE, blue * pull)
            accumulate(gradient, v, Voxel.BASE, base * pull + base_lanes(ZERO, ZERO, ZERO, push))
    learning.touched[v] = max(u32(learning.touched[v]), u32(1))
