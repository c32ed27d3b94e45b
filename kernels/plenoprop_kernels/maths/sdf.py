"""Regularising and redistancing an SDF, which a grid holds as `-sharpness` times the distance in voxels.

`reference.sdf_regulariser_gradient` states the priors: an eikonal term (Gropp et al. 2020), and diffusion of curvature.
They take two passes: `eikonal_term` leaves what each voxel's terms ask of its neighbours, and `sdf_step` gathers that
and takes a step of Adam (Kingma and Ba 2015), without its bias correction.  Item i is the voxel in row i + 1, since row
0 stands for empty.
"""

import math

from ..tables import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Array,
    Grid,
    Index,
    OptimiserState,
    Real,
    SdfRegulariser,
    SdfState,
    Voxel,
    f32,
    i64,
)

ADAM_BETA1 = f32(0.9)
ADAM_BETA2 = f32(0.97)


def lattice_strides(grid: Grid) -> tuple[Index, Index, Index]:
    return i64(grid.size_y) * i64(grid.size_z), i64(grid.size_z), i64(1)


def eikonal_term(i: Index, grid: Grid, optimiser: OptimiserState, regulariser: SdfRegulariser, state: Array) -> None:
    """Leave a voxel's eikonal gradient and its Laplacian, by central differences."""
    row = state[i + 1]
    x, y, z = lattice_strides(grid)
    raw = grid.density
    voxels_per_raw = -ONE / regulariser.sharpness
    cell = i64(optimiser.row_cells[i + 1])
    slope_x, slope_y, slope_z = ZERO, ZERO, ZERO
    laplacian = ZERO
    factor = ZERO
    active = ZERO
    if abs(raw[cell] * voxels_per_raw) < regulariser.reach and f32(cell % y) >= regulariser.ground:
        active = ONE
        slope_x = (raw[cell + x] - raw[cell - x]) * voxels_per_raw * HALF
        slope_y = (raw[cell + y] - raw[cell - y]) * voxels_per_raw * HALF
        slope_z = (raw[cell + z] - raw[cell - z]) * voxels_per_raw * HALF
        length = math.sqrt(slope_x * slope_x + slope_y * slope_y + slope_z * slope_z + f32(1e-6))
        factor = regulariser.eikonal * (length - ONE) / length
        neighbours = raw[cell + x] + raw[cell - x] + raw[cell + y] + raw[cell - y] + raw[cell + z] + raw[cell - z]
        laplacian = (neighbours - f32(6) * raw[cell]) * voxels_per_raw
    row[SdfState.EIKONAL_GRADIENT] = factor * slope_x
    row[SdfState.EIKONAL_GRADIENT + 1] = factor * slope_y
    row[SdfState.EIKONAL_GRADIENT + 2] = factor * slope_z
    row[SdfState.LAPLACIAN] = laplacian
    row[SdfState.ACTIVE] = active


def curvature_flux(regulariser: SdfRegulariser, row: Array, neighbour: Array) -> Real:
    """The smoothness gradient from one neighbour: the difference of their Laplacians, which is capped at a crease."""
    difference = neighbour[SdfState.LAPLACIAN] - row[SdfState.LAPLACIAN]
    capped = min(max(difference, -regulariser.crease), regulariser.crease)
    return regulariser.smoothness * capped * row[SdfState.ACTIVE] * neighbour[SdfState.ACTIVE]


def sdf_step(i: Index, grid: Grid, optimiser: OptimiserState, regulariser: SdfRegulariser, state: Array) -> None:
    row = state[i + 1]
    cell = i64(optimiser.row_cells[i + 1])
    strides = lattice_strides(grid)
    if row[SdfState.ACTIVE] > ZERO:
        gradient = -regulariser.sharpness * optimiser.gradient[i + 1, Voxel.DENSITY]
        for axis in range(3):
            before = state[grid.links[cell - strides[axis]]]
            after = state[grid.links[cell + strides[axis]]]
            gradient += HALF * (before[SdfState.EIKONAL_GRADIENT + axis] - after[SdfState.EIKONAL_GRADIENT + axis])
            gradient += curvature_flux(regulariser, row, before) + curvature_flux(regulariser, row, after)
        row[SdfState.MEAN] = ADAM_BETA1 * row[SdfState.MEAN] + (ONE - ADAM_BETA1) * gradient
        row[SdfState.MEAN_SQUARE] = ADAM_BETA2 * row[SdfState.MEAN_SQUARE] + (ONE - ADAM_BETA2) * gradient * gradient
        update = row[SdfState.MEAN] / (math.sqrt(row[SdfState.MEAN_SQUARE]) + regulariser.floor)
        grid.density[cell] += regulariser.sharpness * regulariser.rate * update


def redistance(i: Index, grid: Grid, row_cells: Array, sharpness: Real, band: Real, updated: Array) -> None:
    """One sweep towards a true distance, by Godunov's upwind rule. Voxels beside the surface stay, and it with them."""
    cell = i64(row_cells[i + 1])
    x, y, z = lattice_strides(grid)
    raw = grid.density
    sign = ONE if raw[cell] > ZERO else -ONE
    # The upwind neighbour on each axis.
    a = min(sign * raw[cell - x], sign * raw[cell + x])
    b = min(sign * raw[cell - y], sign * raw[cell + y])
    c = min(sign * raw[cell - z], sign * raw[cell + z])
    low, high = min(a, b, c), max(a, b, c)
    middle = a + b + c - low - high
    # Solve the eikonal equation from the nearest one, then from two, then from all three.
    distance = low + sharpness
    if distance > middle:
        distance = HALF * (low + middle + math.sqrt(TWO * sharpness * sharpness - (middle - low) * (middle - low)))
        if distance > high:
            total = a + b + c
            squares = a * a + b * b + c * c - sharpness * sharpness
            distance = (total + math.sqrt(max(total * total - f32(3) * squares, ZERO))) * f32(1 / 3)
    updated[i] = sign * min(distance, band * sharpness) if low > ZERO else raw[cell]
