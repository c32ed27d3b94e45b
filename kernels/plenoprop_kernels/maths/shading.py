"""A sample's colour from the spherical harmonics round it, and its gradient's way back to them.

The harmonics are of degree 2 and are interpolated trilinearly, as in Plenoxels (Fridovich-Keil, Yu et al. 2022).
"""

from ..tables import HALF, ONE, ZERO, Array, Grid, Index, OptimiserState, Ray, Real, Sample, Vector, Voxel, f32, u32
from .march import trilinear_taps
from .primitives import Lanes, accumulate, load, pack, total
from .vectors import read

SH_C0 = f32(0.28209479)  # the constant harmonic


def harmonics(ray: Array) -> Lanes:
    """The real harmonics of degrees 1 and 2, in the ray's direction."""
    x, y, z = read(ray, Ray.DIRECTION)
    first = f32(0.48860251)
    mixed = f32(1.09254843)
    zonal = f32(0.31539157) * (f32(3) * z * z - ONE)
    sectoral = f32(0.54627422) * (x * x - y * y)
    return pack((-first * y, first * z, -first * x, mixed * x * y, -mixed * y * z, zonal, -mixed * x * z, sectoral))


def neighbours(grid: Grid, sample: Array) -> tuple[tuple[Index, ...], tuple[Real, ...]]:
    """The rows of the eight voxels round a sample, and their weights."""
    cells, weights = trilinear_taps(grid, read(sample, Sample.POINT))
    links = grid.links
    rows = (
        u32(links[cells[0]]),
        u32(links[cells[1]]),
        u32(links[cells[2]]),
        u32(links[cells[3]]),
        u32(links[cells[4]]),
        u32(links[cells[5]]),
        u32(links[cells[6]]),
        u32(links[cells[7]]),
    )
    return rows, weights


def interpolate(table: Array, rows: tuple[Index, ...], w: tuple[Real, ...], column: int) -> Lanes:
    low_x = load(table, rows[0], column) * w[0] + load(table, rows[1], column) * w[1]
    low_x = low_x + load(table, rows[2], column) * w[2] + load(table, rows[3], column) * w[3]
    high_x = load(table, rows[4], column) * w[4] + load(table, rows[5], column) * w[5]
    high_x = high_x + load(table, rows[6], column) * w[6] + load(table, rows[7], column) * w[7]
    return low_x + high_x


def dc_lanes(red: Real, green: Real, blue: Real, density: Real) -> Lanes:
    """Values for the block of a voxel that starts at Voxel.SH_DC."""
    return pack((red, green, blue, density, ZERO, ZERO, ZERO, ZERO))


def shade(grid: Grid, basis: Lanes, sample: Array) -> Vector:
    rows, weights = neighbours(grid, sample)
    table = grid.colours
    dc = interpolate(table, rows, weights, Voxel.SH_DC) * SH_C0
    red = interpolate(table, rows, weights, Voxel.RED) * basis + dc * dc_lanes(ONE, ZERO, ZERO, ZERO)
    green = interpolate(table, rows, weights, Voxel.GREEN) * basis + dc * dc_lanes(ZERO, ONE, ZERO, ZERO)
    blue = interpolate(table, rows, weights, Voxel.BLUE) * basis + dc * dc_lanes(ZERO, ZERO, ONE, ZERO)
    return total(red) + HALF, total(green) + HALF, total(blue) + HALF


def scatter(grid: Grid, optimiser: OptimiserState, basis: Lanes, sample: Array) -> None:
    """Hand a sample's gradient to its eight voxels."""
    rows, weights = neighbours(grid, sample)
    d_red, d_green, d_blue = read(sample, Sample.COLOUR)
    d_dc = dc_lanes(d_red * SH_C0, d_green * SH_C0, d_blue * SH_C0, sample[Sample.DENSITY_GRADIENT])
    quantised_weight = u32(ONE + f32(254) * min(sample[Sample.WEIGHT], ONE))
    for corner in range(8):
        row = rows[corner]
        weight = weights[corner]
        if row > 0:
            accumulate(optimiser.gradient, row, Voxel.RED, basis * (d_red * weight))
            accumulate(optimiser.gradient, row, Voxel.GREEN, basis * (d_green * weight))
            accumulate(optimiser.gradient, row, Voxel.BLUE, basis * (d_blue * weight))
            accumulate(optimiser.gradient, row, Voxel.SH_DC, d_dc * weight)
            optimiser.touched[row] = max(u32(optimiser.touched[row]), quantised_weight)
