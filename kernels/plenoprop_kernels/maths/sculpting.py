"""Training a signed distance, which a grid holds as `-sharpness` times the distance in voxels.

`reference.shape_push` states the priors. They take two passes: `weigh_shape` leaves what each voxel's own
terms ask of its neighbours, and `step_shape` gathers that and takes a step of Adam.
"""

import math

from ..layout import HALF, ONE, TWO, ZERO, Array, Grid, Index, Learning, Real, Sculpting, Shape, Voxel, f32, i64

MOMENTUM, MEMORY = f32(0.9), f32(0.97)


def strides(grid: Grid) -> tuple[Index, Index, Index]:
    return i64(grid.size_y) * i64(grid.size_z), i64(grid.size_z), i64(1)


def weigh_shape(i: Index, grid: Grid, learning: Learning, sculpting: Sculpting, shape: Array) -> None:
    row, (x, y, z), raw, unit = shape[i + 1], strides(grid), grid.density, -ONE / sculpting.sharpness
    at = i64(learning.places[i + 1])
    slope_x, slope_y, slope_z, bend, pull, near = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    if abs(raw[at] * unit) < sculpting.reach and f32(at % y) >= sculpting.ground:
        near = ONE
        slope_x, slope_y = (raw[at + x] - raw[at - x]) * unit * HALF, (raw[at + y] - raw[at - y]) * unit * HALF
        slope_z = (raw[at + z] - raw[at - z]) * unit * HALF
        length = math.sqrt(slope_x * slope_x + slope_y * slope_y + slope_z * slope_z + f32(1e-6))
        pull = sculpting.eikonal * (length - ONE) / length
        bend = (
            raw[at + x] + raw[at - x] + raw[at + y] + raw[at - y] + raw[at + z] + raw[at - z] - f32(6) * raw[at]
        ) * unit
    row[Shape.PULL], row[Shape.PULL + 1], row[Shape.PULL + 2] = pull * slope_x, pull * slope_y, pull * slope_z
    row[Shape.BEND], row[Shape.NEAR] = bend, near


def spill(sculpting: Sculpting, row: Array, other: Array) -> Real:
    rise = min(max(other[Shape.BEND] - row[Shape.BEND], -sculpting.crease), sculpting.crease)
    return sculpting.smoothness * rise * row[Shape.NEAR] * other[Shape.NEAR]


def step_shape(i: Index, grid: Grid, learning: Learning, sculpting: Sculpting, shape: Array) -> None:
    row, at, steps = shape[i + 1], i64(learning.places[i + 1]), strides(grid)
    if row[Shape.NEAR] > ZERO:
        push = -sculpting.sharpness * learning.gradient[i + 1, Voxel.DENSITY]
        for axis in range(3):
            before, after = shape[grid.links[at - steps[axis]]], shape[grid.links[at + steps[axis]]]
            push += HALF * (before[Shape.PULL + axis] - after[Shape.PULL + axis])
            push += spill(sculpting, row, before) + spill(sculpting, row, after)
        row[Shape.MEAN] = MOMENTUM * row[Shape.MEAN] + (ONE - MOMENTUM) * push
        row[Shape.SQUARE] = MEMORY * row[Shape.SQUARE] + (ONE - MEMORY) * push * push
        move = row[Shape.MEAN] / (math.sqrt(row[Shape.SQUARE]) + sculpting.floor)
        grid.density[at] += sculpting.sharpness * sculpting.rate * move


def spread_distance(i: Index, grid: Grid, places: Array, sharpness: Real, band: Real, spread: Array) -> None:
    """One sweep towards a true distance, by Godunov's upwind rule. Voxels beside the surface stay, and it with them."""
    at, (x, y, z), raw = i64(places[i + 1]), strides(grid), grid.density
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
