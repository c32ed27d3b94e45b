"""A sample's colour from the spherical harmonics round it, and its gradient's way back to them."""

from ..tables import HALF, ONE, ZERO, Array, Grid, Index, OptimiserState, Ray, Real, Sample, Vector, Voxel, f32, u32
from .lens import read
from .march import corners
from .primitives import Lanes, accumulate, load, pack, total

CONSTANT_HARMONIC = f32(0.28209479)


def harmonics(ray: Array) -> Lanes:
    """The real harmonics of degrees 1 and 2, in the ray's direction."""
    x, y, z = read(ray, Ray.DIRECTION)
    first, mixed = f32(0.48860251), f32(1.09254843)
    zonal, sectoral = f32(0.31539157) * (f32(3) * z * z - ONE), f32(0.54627422) * (x * x - y * y)
    return pack((-first * y, first * z, -first * x, mixed * x * y, -mixed * y * z, zonal, -mixed * x * z, sectoral))


def neighbours(grid: Grid, sample: Array) -> tuple[tuple[Index, ...], tuple[Real, ...]]:
    """The rows of the eight voxels round a sample, and their weights."""
    at, weights = corners(grid, read(sample, Sample.POINT))
    links = grid.links
    a, b, c, d = u32(links[at[0]]), u32(links[at[1]]), u32(links[at[2]]), u32(links[at[3]])
    return (a, b, c, d, u32(links[at[4]]), u32(links[at[5]]), u32(links[at[6]]), u32(links[at[7]])), weights


def blend(table: Array, rows: tuple[Index, ...], w: tuple[Real, ...], column: int) -> Lanes:
    near = load(table, rows[0], column) * w[0] + load(table, rows[1], column) * w[1]
    near = near + load(table, rows[2], column) * w[2] + load(table, rows[3], column) * w[3]
    far = load(table, rows[4], column) * w[4] + load(table, rows[5], column) * w[5]
    return near + (far + load(table, rows[6], column) * w[6] + load(table, rows[7], column) * w[7])


def base_lanes(red: Real, green: Real, blue: Real, density: Real) -> Lanes:
    return pack((red, green, blue, density, ZERO, ZERO, ZERO, ZERO))


def shade(grid: Grid, basis: Lanes, sample: Array) -> Vector:
    rows, weights = neighbours(grid, sample)
    table = grid.colours
    base = blend(table, rows, weights, Voxel.SH_DC) * CONSTANT_HARMONIC
    red = blend(table, rows, weights, Voxel.RED) * basis + base * base_lanes(ONE, ZERO, ZERO, ZERO)
    green = blend(table, rows, weights, Voxel.GREEN) * basis + base * base_lanes(ZERO, ONE, ZERO, ZERO)
    blue = blend(table, rows, weights, Voxel.BLUE) * basis + base * base_lanes(ZERO, ZERO, ONE, ZERO)
    return total(red) + HALF, total(green) + HALF, total(blue) + HALF


def scatter(grid: Grid, optimiser: OptimiserState, basis: Lanes, sample: Array) -> None:
    """Hand a sample's gradient to its eight voxels."""
    rows, weights = neighbours(grid, sample)
    red, green, blue = read(sample, Sample.COLOUR)
    constant = CONSTANT_HARMONIC
    base = base_lanes(red * constant, green * constant, blue * constant, sample[Sample.DENSITY_GRADIENT])
    mark = u32(ONE + f32(254) * min(sample[Sample.WEIGHT], ONE))
    for corner in range(8):
        row, weight = rows[corner], weights[corner]
        if row > 0:
            accumulate(optimiser.gradient, row, Voxel.RED, basis * (red * weight))
            accumulate(optimiser.gradient, row, Voxel.GREEN, basis * (green * weight))
            accumulate(optimiser.gradient, row, Voxel.BLUE, basis * (blue * weight))
            accumulate(optimiser.gradient, row, Voxel.SH_DC, base * weight)
            optimiser.touched[row] = max(u32(optimiser.touched[row]), mark)
