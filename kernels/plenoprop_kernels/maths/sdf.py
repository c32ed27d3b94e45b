"""Training a signed distance, which a grid holds as `-sharpness` times the distance in voxels.

`reference.shape_push` states the priors. They take two passes: `eikonal_term` leaves what each voxel's own
terms ask of its neighbours, and `sdf_step` gathers that and takes a step of Adam.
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

MOMENTUM, MEMORY = f32(0.9), f32(0.97)


def strides(grid: Grid) -> tuple[Index, Index, Index]:
    return i64(grid.size_y) * i64(grid.size_z), i64(grid.size_z), i64(1)


def eikonal_term(i: Index, grid: Grid, optimiser: OptimiserState, regulariser: SdfRegulariser, shape: Array) -> None:
    row, (x, y, z), raw, unit = shape[i + 1], strides(grid), grid.density, -ONE / regulariser.sharpness
    at = i64(optimiser.row_cells[i + 1])
    slope_x, slope_y, slope_z, bend, pull, near = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    if abs(raw[at] * unit) < regulariser.reach and f32(at % y) >= regulariser.ground:
        near = ONE
        slope_x, slope_y = (raw[at + x] - raw[at - x]) * unit * HALF, (raw[at + y] - raw[at - y]) * unit * HALF
        slope_z = (raw[at + z] - raw[at - z]) * unit * HALF
        length = math.sqrt(slope_x * slope_x + slope_y * slope_y + slope_z * slope_z + f32(1e-6))
        pull = regulariser.eikonal * (length - ONE) / length
        bend = (
            raw[at + x] + raw[at - x] + raw[at + y] + raw[at - y] + raw[at + z] + raw[at - z] - f32(6) * raw[at]
        ) * unit
    row[SdfState.PULL], row[SdfState.PULL + 1], row[SdfState.PULL + 2] = pull * slope_x, pull * slope_y, pull * slope_z
    row[SdfState.BEND], row[SdfState.NEAR] = bend, near


def spill(regulariser: SdfRegulariser, row: Array, other: Array) -> Real:
    rise = min(max(other[SdfState.BEND] - row[SdfState.BEND], -regulariser.crease), regulariser.crease)
    return regulariser.smoothness * rise * row[SdfState.NEAR] * other[SdfState.NEAR]


def sdf_step(i: Index, grid: Grid, optimiser: OptimiserState, regulariser: SdfRegulariser, shape: Array) -> None:
    row, at, steps = shape[i + 1], i64(optimiser.row_cells[i + 1]), strides(grid)
    if row[SdfState.NEAR] > ZERO:
        push = -regulariser.sharpness * optimiser.gradient[i + 1, Voxel.DENSITY]
        for axis in range(3):
            before, after = shape[grid.links[at - steps[axis]]], shape[grid.links[at + steps[axis]]]
            push += HALF * (before[SdfState.PULL + axis] - after[SdfState.PULL + axis])
            push += spill(regulariser, row, before) + spill(regulariser, row, after)
        row[SdfState.MEAN] = MOMENTUM * row[SdfState.MEAN] + (ONE - MOMENTUM) * push
        row[SdfState.SQUARE] = MEMORY * row[SdfState.SQUARE] + (ONE - MEMORY) * push * push
        move = row[SdfState.MEAN] / (math.sqrt(row[SdfState.SQUARE]) + regulariser.floor)
        grid.density[at] += regulariser.sharpness * regulariser.rate * move


def redistance(i: Index, grid: Grid, row_cells: Array, sharpness: Real, band: Real, spread: Array) -> None:
    """One sweep towards a true distance, by Godunov's upwind rule. Voxels beside the surface stay, and it with them."""
    at, (x, y, z), raw = i64(row_cells[i + 1]), strides(grid), grid.density
    side = ONE if raw[at] > ZERO else -ONE
    a, b = min(side * raw[at - x], side * raw[at + x]), min(side * raw[at - y], side * raw[at + y])
    c = min(side * raw[at - z], side * raw[at + z])
    low, high = min(a, b, c), max(a, b, c)
    middle, far = a + b + c - low - high, low + sharpness
    if far > middle:
        far = HALF * (low + middle + math.sqrt(TWO * sharpness * sharpness - (middle - low) * (middle - low)))
        if far > high:
            total, squares = a + b + c, a * a + b * b + c * c - sharpness * sharpness
            far = (total + math.sqrt(max(total * total - f32(3) * squares, ZERO))) * f32(1 / 3)
    spread[i] = side * min(far, band * sharpness) if low > ZERO else raw[at]
