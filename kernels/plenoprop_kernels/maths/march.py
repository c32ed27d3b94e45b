"""The walk along a ray, through density alone."""

import math

from ..tables import (
    BRICK,
    DARK,
    EMPTY,
    FAINT,
    HALF,
    ONE,
    RELU,
    SDF,
    SOFTPLUS,
    STRIDE,
    ZERO,
    Array,
    Grid,
    Index,
    Ray,
    Real,
    Sample,
    Vector,
    f32,
    u32,
)
from .contraction import FOLD_SPEED, distance_at, ray_contraction, span, warp
from .lens import read, write


def corners(grid: Grid, point: Vector) -> tuple[tuple[Index, ...], tuple[Real, ...]]:
    """The eight lattice points round a point, and their trilinear weights."""
    i, j, k = u32(point[0]), u32(point[1]), u32(point[2])
    x, y, z = point[0] - f32(i), point[1] - f32(j), point[2] - f32(k)
    a = u32(u32(i * grid.size_y + j) * grid.size_z + k)
    b, c = u32(a + grid.size_z), u32(a + grid.size_y * grid.size_z)
    d, one = u32(c + grid.size_z), u32(1)
    wa, wb, wc, wd, low = (ONE - x) * (ONE - y), (ONE - x) * y, x * (ONE - y), x * y, ONE - z
    return (
        (a, u32(a + one), b, u32(b + one), c, u32(c + one), d, u32(d + one)),
        (wa * low, wa * z, wb * low, wb * z, wc * low, wc * z, wd * low, wd * z),
    )


def density_at(grid: Grid, point: Vector) -> Real:
    at, w = corners(grid, point)
    d = grid.density
    near = w[0] * d[at[0]] + w[1] * d[at[1]] + w[2] * d[at[2]] + w[3] * d[at[3]]
    return near + (w[4] * d[at[4]] + w[5] * d[at[5]] + w[6] * d[at[6]] + w[7] * d[at[7]])


def opacity(grid: Grid, before: Real, raw: Real) -> tuple[Real, Real]:
    """Of the stride in which raw density went from `before` to `raw`; and the slope of its optical thickness.

    With softplus it is 1 - exp(-softplus(raw)), which is the logistic function. A signed distance lets through the
    share by which its logistic fell. Its slope is that of a shift, so training moves the surface and cannot blur it.
    """
    alpha, slope = ZERO, ONE
    if raw > (ZERO if grid.rule == f32(RELU) else f32(FAINT)):
        clear = math.exp(-min(raw, f32(15)))
        if grid.rule == f32(RELU):
            alpha = ONE - clear
        elif grid.rule == f32(SOFTPLUS):
            alpha = slope = ONE / (ONE + clear)
        elif raw > before:
            outside, was_outside = clear / (ONE + clear), ONE / (ONE + math.exp(min(before, f32(15))))
            slope = max(was_outside - outside, ZERO)
            alpha = slope / was_outside
    return alpha, slope


def gap_at(grid: Grid, point: Vector) -> Real:
    x, y, z = point
    beyond = max(x + ONE - f32(grid.size_x), y + ONE - f32(grid.size_y), z + ONE - f32(grid.size_z))
    gap = ONE
    if min(x, y, z) >= ZERO and beyond < ZERO:
        shrink = f32(1 / BRICK)
        gap = f32(grid.skip_grid[u32(x * shrink), u32(y * shrink), u32(z * shrink)])
    return gap


def march(grid: Grid, min_weight: Real, ray: Array, samples: Array) -> int:
    """Keep the samples that show, and leave the ray's light and median depth. Returns how many were kept.

    A sample lighter than `min_weight` is kept by chance, in proportion to its weight, and then weighs a quantum.
    So at most 1 / quantum + 1 are kept however long the ray is, and no ray is cut short.
    """
    space = grid.space
    contraction = ray_contraction(space, ray)
    first, last = span(grid, ray, contraction)
    origin, heading, chord, bend = read(ray, Ray.ORIGIN), read(ray, Ray.DIRECTION), contraction[1], contraction[2]
    step, per_voxel, jitter = f32(STRIDE) * grid.voxel, ONE / grid.voxel, ray[Ray.JITTER]
    straight_pace = f32(BRICK / STRIDE) / max(abs(heading[0]), abs(heading[1]), abs(heading[2]))
    folded_pace, per_step = f32(BRICK / STRIDE) / FOLD_SPEED, ONE / step
    index, owed = f32(math.ceil(min(first, last) * per_step - jitter)), ray[Ray.PHASE] * min_weight
    light, depth, kept, raw = ONE, ZERO, 0, f32(EMPTY)
    while light > f32(DARK) and first < last:
        place = (index + jitter) * step
        if not place < last:
            break
        t = distance_at(space, contraction, place)
        point = (origin[0] + t * heading[0], origin[1] + t * heading[1], origin[2] + t * heading[2])
        x, y, z = warp(space, point, abs(place) < chord)
        point = ((x - grid.origin_x) * per_voxel, (y - grid.origin_y) * per_voxel, (z - grid.origin_z) * per_voxel)
        gap = gap_at(grid, point)
        index += ONE
        if gap > ZERO:
            leap = (gap - ONE) * straight_pace
            if abs(place) + leap * step > bend:
                leap = (gap - ONE) * folded_pace
            if place < chord:  # a gap says nothing of the other ball
                leap = min(leap, max(((chord if place > -chord else -chord) - place) * per_step - HALF, ZERO))
            index, raw = index + f32(u32(leap)), f32(EMPTY)
            continue
        before, raw = raw, density_at(grid, point)
        alpha, slope = opacity(grid, before, raw)
        if alpha > ZERO:
            if grid.rule == f32(SDF):  # the stride ends here, so its colour is half a stride back
                back = f32(STRIDE / 2)
                place = place - HALF * step
                point = (point[0] - back * heading[0], point[1] - back * heading[1], point[2] - back * heading[2])
            weight = alpha * light
            if light >= HALF > light - weight:
                depth = distance_at(space, contraction, min(place + step * ((light - HALF) / weight - HALF), last))
            owed += min(weight, min_weight)
            if owed >= min_weight:
                owed -= min_weight
                sample = samples[kept]
                write(sample, Sample.POINT, point)
                sample[Sample.PLACE], sample[Sample.WEIGHT] = place, max(weight, min_weight)
                sample[Sample.ALPHA], sample[Sample.TRANSMITTANCE] = alpha, light - weight
                sample[Sample.SHARE], sample[Sample.SLOPE] = max(ONE, min_weight / weight), slope
                kept += 1
            light -= weight
    ray[Ray.TRANSMITTANCE], ray[Ray.DEPTH], ray[Ray.SAMPLE_COUNT] = light, depth, f32(kept)
    return kept
