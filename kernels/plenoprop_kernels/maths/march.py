"""Ray marching through density alone, with empty-space skipping, early termination and Russian roulette.

A signed distance becomes opacity as in NeuS (Wang et al. 2021).
"""

import math

from ..tables import (
    BRICK,
    EMPTY,
    HALF,
    MIN_RAW_DENSITY,
    MIN_TRANSMITTANCE,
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
from .contraction import MAX_TAIL_SPEED, distance_at, ray_bounds, ray_contraction, warp
from .vectors import read, write


def trilinear_taps(grid: Grid, point: Vector) -> tuple[tuple[Index, ...], tuple[Real, ...]]:
    """The eight lattice points round a point, and their trilinear weights."""
    i, j, k = u32(point[0]), u32(point[1]), u32(point[2])
    x, y, z = point[0] - f32(i), point[1] - f32(j), point[2] - f32(k)
    # The lower cells and the weights of the four edges along z. The digits are the steps in x and y.
    c00 = u32(u32(i * grid.size_y + j) * grid.size_z + k)
    c01 = u32(c00 + grid.size_z)
    c10 = u32(c00 + grid.size_y * grid.size_z)
    c11 = u32(c10 + grid.size_z)
    one = u32(1)
    w00 = (ONE - x) * (ONE - y)
    w01 = (ONE - x) * y
    w10 = x * (ONE - y)
    w11 = x * y
    low = ONE - z
    return (
        (c00, u32(c00 + one), c01, u32(c01 + one), c10, u32(c10 + one), c11, u32(c11 + one)),
        (w00 * low, w00 * z, w01 * low, w01 * z, w10 * low, w10 * z, w11 * low, w11 * z),
    )


def density_at(grid: Grid, point: Vector) -> Real:
    cells, w = trilinear_taps(grid, point)
    raw = grid.density
    low_x = w[0] * raw[cells[0]] + w[1] * raw[cells[1]] + w[2] * raw[cells[2]] + w[3] * raw[cells[3]]
    high_x = w[4] * raw[cells[4]] + w[5] * raw[cells[5]] + w[6] * raw[cells[6]] + w[7] * raw[cells[7]]
    return low_x + high_x


def opacity(grid: Grid, previous_raw: Real, raw: Real) -> tuple[Real, Real]:
    """Of the stride in which raw density went from `previous_raw` to `raw`; and the slope of its optical thickness.

    With softplus it is 1 - exp(-softplus(raw)), which is the logistic function. A signed distance lets through the
    share by which its logistic fell. Its slope is that of a shift, so training moves the surface and cannot blur it.
    """
    alpha = ZERO
    slope = ONE
    if raw > (ZERO if grid.rule == f32(RELU) else f32(MIN_RAW_DENSITY)):
        decay = math.exp(-min(raw, f32(15)))
        if grid.rule == f32(RELU):
            alpha = ONE - decay
        elif grid.rule == f32(SOFTPLUS):
            alpha = slope = ONE / (ONE + decay)
        elif raw > previous_raw:
            outside = decay / (ONE + decay)
            was_outside = ONE / (ONE + math.exp(min(previous_raw, f32(15))))
            slope = max(was_outside - outside, ZERO)
            alpha = slope / was_outside
    return alpha, slope


def clearance_at(grid: Grid, point: Vector) -> Real:
    """The skip grid's distance, in bricks, from a point to the nearest occupied one. It is 1 outside the lattice."""
    x, y, z = point
    beyond = max(x + ONE - f32(grid.size_x), y + ONE - f32(grid.size_y), z + ONE - f32(grid.size_z))
    clearance = ONE
    if min(x, y, z) >= ZERO and beyond < ZERO:
        per_brick = f32(1 / BRICK)
        clearance = f32(grid.skip_grid[u32(x * per_brick), u32(y * per_brick), u32(z * per_brick)])
    return clearance


def march(grid: Grid, min_weight: Real, ray: Array, samples: Array) -> int:
    """Keep the samples that show, and leave the ray's transmittance and median depth. Returns how many were kept.

    Russian roulette keeps a sample lighter than `min_weight` by chance, in proportion to its weight, and it then weighs
    `min_weight`. So at most 1 / min_weight + 1 are kept however long the ray is, and no ray is cut short.
    """
    space = grid.space
    contraction = ray_contraction(space, ray)
    first, last = ray_bounds(grid, ray, contraction)
    origin = read(ray, Ray.ORIGIN)
    direction = read(ray, Ray.DIRECTION)
    foreground_end = contraction[1]
    linear_end = contraction[2]
    step = f32(STRIDE) * grid.voxel
    per_voxel = ONE / grid.voxel
    jitter = ray[Ray.JITTER]
    linear_steps_per_brick = f32(BRICK / STRIDE) / max(abs(direction[0]), abs(direction[1]), abs(direction[2]))
    tail_steps_per_brick = f32(BRICK / STRIDE) / MAX_TAIL_SPEED
    per_step = ONE / step

    index = f32(math.ceil(min(first, last) * per_step - jitter))
    roulette = ray[Ray.PHASE] * min_weight  # weight gathers here, and each `min_weight` of it keeps a sample
    transmittance = ONE
    depth = ZERO
    count = 0
    raw = f32(EMPTY)
    while transmittance > f32(MIN_TRANSMITTANCE) and first < last:
        arc_length = (index + jitter) * step
        if not arc_length < last:
            break
        t = distance_at(space, contraction, arc_length)
        point = (origin[0] + t * direction[0], origin[1] + t * direction[1], origin[2] + t * direction[2])
        x, y, z = warp(space, point, abs(arc_length) < foreground_end)
        point = ((x - grid.origin_x) * per_voxel, (y - grid.origin_y) * per_voxel, (z - grid.origin_z) * per_voxel)
        clearance = clearance_at(grid, point)
        index += ONE
        if clearance > ZERO:
            skipped = (clearance - ONE) * linear_steps_per_brick
            if abs(arc_length) + skipped * step > linear_end:
                skipped = (clearance - ONE) * tail_steps_per_brick
            if arc_length < foreground_end:  # a clearance says nothing of the other ball
                boundary = foreground_end if arc_length > -foreground_end else -foreground_end
                skipped = min(skipped, max((boundary - arc_length) * per_step - HALF, ZERO))
            index += f32(u32(skipped))
            raw = f32(EMPTY)
            continue
        previous_raw = raw
        raw = density_at(grid, point)
        alpha, slope = opacity(grid, previous_raw, raw)
        if alpha > ZERO:
            if grid.rule == f32(SDF):  # the stride ends here, so its colour is half a stride back
                back = f32(STRIDE / 2)
                arc_length = arc_length - HALF * step
                point = (point[0] - back * direction[0], point[1] - back * direction[1], point[2] - back * direction[2])
            weight = alpha * transmittance
            if transmittance >= HALF > transmittance - weight:
                median = arc_length + step * ((transmittance - HALF) / weight - HALF)
                depth = distance_at(space, contraction, min(median, last))
            roulette += min(weight, min_weight)
            if roulette >= min_weight:
                roulette -= min_weight
                sample = samples[count]
                write(sample, Sample.POINT, point)
                sample[Sample.ARC_LENGTH] = arc_length
                sample[Sample.WEIGHT] = max(weight, min_weight)
                sample[Sample.ALPHA] = alpha
                sample[Sample.TRANSMITTANCE] = transmittance - weight
                sample[Sample.MULTIPLICITY] = max(ONE, min_weight / weight)
                sample[Sample.THICKNESS_SLOPE] = slope
                count += 1
            transmittance -= weight
    ray[Ray.TRANSMITTANCE] = transmittance
    ray[Ray.DEPTH] = depth
    ray[Ray.SAMPLE_COUNT] = f32(count)
    return count
