"""Multi-view stereo on a surface: the normal equations that make a patch look the same in all of its views.

Views are compared by zero-mean normalised cross-correlation (ZNCC), so exposure and broad shading drop out. Each is
weighted by its correlation with the consensus of the others, which discounts blur, occlusion and moving light, and
leaves plain paint with no pull at all. The equations are Gauss-Newton's, for the heights and the views' shifts.
"""

import math

from ..tables import (
    ONE,
    ZERO,
    Array,
    Camera,
    Consensus,
    Index,
    Observation,
    PatchBatch,
    Patches,
    Real,
    Tap,
    Vector,
    Views,
    f32,
    i64,
    u32,
)
from .lens import project
from .sampling import sample_spline
from .vectors import dot, read

TINY = f32(1e-9)
DIFFERENCE_STEP = f32(1e-3)  # of the distance, over which a projection is differentiated
BLUR = f32(0.3)  # half the variance of a picture's blur, in pixels squared
NOISE = f32(0.006)  # in log brightness: a patch with less contrast counts as plain
MIN_UNEXPLAINED = f32(0.03)  # share of a patch's variance that no match is trusted to explain
OUTLIER_SCALE = f32(2.5)  # times its view's residual variance: the squared residual at which a tap counts for half
HIGHLIGHT_SCALE = f32(0.7)  # log brightness over its patch's mean at which a tap counts for half


def displaced(patches: Patches, vertex: Index) -> Vector:
    point = read(patches.points[vertex], 0)
    direction = read(patches.directions[vertex], 0)
    height = patches.heights[vertex]
    return point[0] + height * direction[0], point[1] + height * direction[1], point[2] + height * direction[2]


def linearise(camera: Array, centre: Vector) -> tuple[Vector, Vector, Vector]:
    """A point's projection, as `project` gives it; and the derivatives of u and of v. A patch is small."""
    u, v, distance = project(camera, centre)
    step = DIFFERENCE_STEP * distance + TINY
    u_x, v_x, _ = project(camera, (centre[0] + step, centre[1], centre[2]))
    u_y, v_y, _ = project(camera, (centre[0], centre[1] + step, centre[2]))
    u_z, v_z, _ = project(camera, (centre[0], centre[1], centre[2] + step))
    u_slopes = ((u_x - u) / step, (u_y - u) / step, (u_z - u) / step)
    v_slopes = ((v_x - v) / step, (v_y - v) / step, (v_z - v) / step)
    return (u, v, distance), u_slopes, v_slopes


def foreshortening(normal: Vector, u_slopes: Vector, v_slopes: Vector) -> tuple[Real, Real]:
    """The way that a patch tilts in the picture. Its blur spreads further over the surface that way, which so much
    sharpening undoes. The length grows as the sine of the tilt.
    """
    scale = math.sqrt(BLUR / (dot(normal, normal) * dot(u_slopes, u_slopes) + TINY))
    return scale * dot(u_slopes, normal), scale * dot(v_slopes, normal)


def sample_view(
    patches: Patches, views: Views, taps: Array, observation: Array, slot: Index, span: tuple[Index, Index, Index]
) -> None:
    """Fill a slot's taps. `span` is the patch's first vertex, and its first and last columns in the scratch tables."""
    first_vertex, first, last = span
    view = i64(observation[Observation.VIEW])
    camera = views.cameras[view]
    centre = displaced(patches, first_vertex)
    projection, u_slopes, v_slopes = linearise(camera, centre)
    centre_u = projection[0] + observation[Observation.WARP]
    centre_v = projection[1] + observation[Observation.WARP + 1]
    observation[Observation.POSITION] = centre_u
    observation[Observation.POSITION + 1] = centre_v
    right = camera[Camera.WIDTH] - f32(1.01)
    bottom = camera[Camera.HEIGHT] - f32(1.01)
    start = views.starts[view]
    width = i64(camera[Camera.WIDTH])
    tilt = foreshortening(read(patches.directions[first_vertex], 0), u_slopes, v_slopes)
    for column in range(first, last):
        j = u32(column)
        vertex = u32(first_vertex + column - first)
        point = displaced(patches, vertex)
        offset = (point[0] - centre[0], point[1] - centre[1], point[2] - centre[2])
        u = centre_u + dot(u_slopes, offset)
        v = centre_v + dot(v_slopes, offset)
        value, gradient_u, gradient_v, weight = ZERO, ZERO, ZERO, ZERO
        if projection[2] > ZERO and min(u, v) >= ONE and u < right and v < bottom:
            value, gradient_u, gradient_v, weight = sample_spline(views.pixels, start, width, u, v, tilt)
        direction = read(patches.directions[vertex], 0)
        taps[Tap.VALUE, slot, j] = value
        taps[Tap.GRADIENT_U, slot, j] = gradient_u
        taps[Tap.GRADIENT_V, slot, j] = gradient_v
        taps[Tap.SLOPE, slot, j] = gradient_u * dot(u_slopes, direction) + gradient_v * dot(v_slopes, direction)
        taps[Tap.WEIGHT, slot, j] = weight


def weighted_moments(taps: Array, slot: Index, first: Index, last: Index) -> tuple[Real, Real]:
    """The mean and the variance of a slot's values."""
    weight_sum = TINY
    value_sum = ZERO
    for column in range(first, last):
        weight_sum += taps[Tap.WEIGHT, slot, u32(column)]
        value_sum += taps[Tap.WEIGHT, slot, u32(column)] * taps[Tap.VALUE, slot, u32(column)]
    mean = value_sum / weight_sum
    square_sum = ZERO
    for column in range(first, last):
        deviation = taps[Tap.VALUE, slot, u32(column)] - mean
        square_sum += taps[Tap.WEIGHT, slot, u32(column)] * deviation * deviation
    return mean, square_sum / weight_sum


def normalise(taps: Array, slot: Index, first: Index, last: Index) -> None:
    """To a zero mean and a unit variance. Taps that are far brighter than the rest lose weight, as highlights."""
    mean, variance = weighted_moments(taps, slot, first, last)
    scale = ONE / math.sqrt(variance + NOISE * NOISE)
    for column in range(first, last):
        j = u32(column)
        deviation = taps[Tap.VALUE, slot, j] - mean
        highlight = max(deviation, ZERO) / HIGHLIGHT_SCALE
        taps[Tap.WEIGHT, slot, j] /= ONE + highlight * highlight
        taps[Tap.VALUE, slot, j] = deviation * scale
        taps[Tap.GRADIENT_U, slot, j] *= scale
        taps[Tap.GRADIENT_V, slot, j] *= scale
        taps[Tap.SLOPE, slot, j] *= scale


def gather_consensus(batch: PatchBatch, observations: Array, slots: Index, first: Index, last: Index) -> None:
    """Sum each vertex's taps, by their weights and their views'."""
    taps = batch.taps
    sums = batch.consensus
    for column in range(first, last):
        sums[Consensus.WEIGHT, u32(column)] = TINY
        sums[Consensus.VALUE, u32(column)] = ZERO
        sums[Consensus.SLOPE, u32(column)] = ZERO
    for slot in range(slots):
        view_weight = observations[slot, Observation.WEIGHT]
        for column in range(first, last):
            j = u32(column)
            weight = view_weight * taps[Tap.WEIGHT, slot, j]
            sums[Consensus.WEIGHT, j] += weight
            sums[Consensus.VALUE, j] += weight * taps[Tap.VALUE, slot, j]
            sums[Consensus.SLOPE, j] += weight * taps[Tap.SLOPE, slot, j]


def correlate(batch: PatchBatch, observation: Array, slot: Index, first: Index, last: Index) -> Real:
    """A view's correlation with the consensus of the others. Each tap then loses weight by its residual (Cauchy)."""
    taps = batch.taps
    sums = batch.consensus
    view_weight = observation[Observation.WEIGHT]
    product_sum = ZERO
    others_square_sum = TINY
    residual_sum = ZERO
    for column in range(first, last):
        j = u32(column)
        value = taps[Tap.VALUE, slot, j]
        weight = view_weight * taps[Tap.WEIGHT, slot, j]
        others_weight = max(sums[Consensus.WEIGHT, j] - weight, f32(1e-3))
        others = (sums[Consensus.VALUE, j] - weight * value) / others_weight
        residual = value - sums[Consensus.VALUE, j] / sums[Consensus.WEIGHT, j]
        present = ONE if taps[Tap.WEIGHT, slot, j] > ZERO else ZERO
        product_sum += present * value * others
        others_square_sum += others * others
        residual_sum += present * residual * residual
    count = f32(last - first)
    outlier = OUTLIER_SCALE * (residual_sum / count + MIN_UNEXPLAINED)
    for column in range(first, last):
        j = u32(column)
        residual = taps[Tap.VALUE, slot, j] - sums[Consensus.VALUE, j] / sums[Consensus.WEIGHT, j]
        taps[Tap.WEIGHT, slot, j] = taps[Tap.WEIGHT, slot, j] * outlier / (outlier + residual * residual)
    return product_sum / math.sqrt(count * (others_square_sum + f32(0.01) * count))


def add_equations(
    patches: Patches, batch: PatchBatch, observation: Array, slot: Index, span: tuple[Index, Index, Index]
) -> None:
    """One view's part in the heights' normal equations, and those of its shift."""
    first_vertex, first, last = span
    taps = batch.taps
    sums = batch.consensus
    view_weight = observation[Observation.WEIGHT]
    uu, uv, vv = ZERO, ZERO, ZERO
    pull_u, pull_v = ZERO, ZERO
    for column in range(first, last):
        j = u32(column)
        vertex = u32(first_vertex + column - first)
        weight = view_weight * taps[Tap.WEIGHT, slot, j]
        inverse_weight = ONE / sums[Consensus.WEIGHT, j]
        residual = taps[Tap.VALUE, slot, j] - sums[Consensus.VALUE, j] * inverse_weight
        slope = taps[Tap.SLOPE, slot, j] - sums[Consensus.SLOPE, j] * inverse_weight
        patches.hessian[vertex] += weight * slope * slope
        patches.gradient[vertex] += weight * slope * residual
        gradient_u = taps[Tap.GRADIENT_U, slot, j]
        gradient_v = taps[Tap.GRADIENT_V, slot, j]
        uu += weight * gradient_u * gradient_u
        uv += weight * gradient_u * gradient_v
        vv += weight * gradient_v * gradient_v
        pull_u += weight * gradient_u * residual
        pull_v += weight * gradient_v * residual
    observation[Observation.SHIFT_HESSIAN] = uu
    observation[Observation.SHIFT_HESSIAN + 1] = uv
    observation[Observation.SHIFT_HESSIAN + 2] = vv
    observation[Observation.SHIFT_GRADIENT] = pull_u
    observation[Observation.SHIFT_GRADIENT + 1] = pull_v


def match_patch(i: Index, patches: Patches, table: Array, views: Views, batch: PatchBatch) -> None:
    """Compare one patch of a batch between its views. `table` has an Observation for each patch and slot."""
    patch = batch.first_patch + i
    observations = table[patch]
    first_vertex = i64(patches.starts[patch])
    first = first_vertex - i64(patches.starts[batch.first_patch])
    last = first + i64(patches.starts[patch + 1]) - first_vertex
    span = (first_vertex, first, last)

    slots = 0
    while slots < observations.shape[0] and observations[slots, Observation.VIEW] >= ZERO:
        sample_view(patches, views, batch.taps, observations[slots], slots, span)
        normalise(batch.taps, slots, first, last)
        observations[slots, Observation.WEIGHT] = observations[slots, Observation.PRIOR]
        slots += 1

    gather_consensus(batch, observations, slots, first, last)
    for slot in range(slots):
        correlation = correlate(batch, observations[slot], slot, first, last)
        explained = min(max(correlation, ZERO) * correlation, ONE)
        confidence = explained * explained * explained / (ONE - explained + MIN_UNEXPLAINED)
        observations[slot, Observation.CORRELATION] = correlation
        observations[slot, Observation.WEIGHT] *= confidence

    gather_consensus(batch, observations, slots, first, last)
    for slot in range(slots):
        add_equations(patches, batch, observations[slot], slot, span)
    for column in range(first, last):
        pattern = batch.consensus[Consensus.VALUE, u32(column)] / batch.consensus[Consensus.WEIGHT, u32(column)]
        patches.pattern[u32(first_vertex + column - first)] = pattern
