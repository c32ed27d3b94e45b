"""Compositing, and the gradient of each loss on a ray. `reference.py` states the losses themselves."""

import math

from ..tables import BETA_FLOOR, ONE, TWO, ZERO, Array, Grid, Objective, Ray, Real, Sample, Vector, f32
from .contraction import place_at, ray_contraction
from .lens import dot, read, write

TINY = f32(1e-12)


def visible_colour(sample: Array) -> Vector:
    red, green, blue = read(sample, Sample.COLOUR)
    return max(red, ZERO), max(green, ZERO), max(blue, ZERO)


def composite(ray: Array, samples: Array) -> None:
    """Blend the kept samples, scaled to stand for all the light that the ray lost."""
    kept, mass = int(ray[Ray.SAMPLE_COUNT]), ZERO
    for s in range(kept):
        mass += samples[s, Sample.WEIGHT]
    scale, red, green, blue = (ONE - ray[Ray.TRANSMITTANCE]) / (mass + TINY), ZERO, ZERO, ZERO
    for s in range(kept):
        weight = samples[s, Sample.WEIGHT] * scale
        samples[s, Sample.WEIGHT] = weight
        colour = visible_colour(samples[s])
        red, green, blue = red + weight * colour[0], green + weight * colour[1], blue + weight * colour[2]
    light, gain, back = ray[Ray.TRANSMITTANCE] if kept > 0 else ONE, read(ray, Ray.GAIN), read(ray, Ray.BACKDROP)
    write(
        ray,
        Ray.COLOUR,
        (gain[0] * red + light * back[0], gain[1] * green + light * back[1], gain[2] * blue + light * back[2]),
    )


def colour_error(ray: Array, channel: int, huber: Real) -> Real:
    error = ray[Ray.COLOUR + channel] - ray[Ray.TARGET + channel]
    return min(max(error, -huber), huber) + ray[Ray.COLOUR_GRADIENT + channel]


def sparsity_push(sample: Array) -> Real:
    """The Cauchy prior's gradient against a sample's optical thickness."""
    thickness = -math.log(max(ONE - sample[Sample.ALPHA], TINY))
    return sample[Sample.SHARE] * f32(4) * thickness / (ONE + TWO * thickness * thickness)


def differentiate(grid: Grid, objective: Objective, ray: Array, samples: Array) -> None:
    """Replace each sample's colour by the loss's gradient there, and fill in that of its raw density."""
    kept, light, huber, gain = int(ray[Ray.SAMPLE_COUNT]), ray[Ray.TRANSMITTANCE], objective.huber, read(ray, Ray.GAIN)
    error = (colour_error(ray, 0, huber), colour_error(ray, 1, huber), colour_error(ray, 2, huber))
    pull = (error[0] * gain[0], error[1] * gain[1], error[2] * gain[2])
    contraction, anchoring, sparse_depth = ray_contraction(grid.space, ray), ZERO, ZERO
    if ray[Ray.SPARSE_DEPTH] > ZERO:
        anchoring, sparse_depth = objective.sparse_depth, place_at(grid.space, contraction, ray[Ray.SPARSE_DEPTH])
    reach = objective.sparse_depth_scale * objective.sparse_depth_scale
    moment, solid, leaving = ZERO, ZERO, contraction[1]
    for s in range(kept):
        moment += samples[s, Sample.WEIGHT] * (samples[s, Sample.PLACE] - samples[0, Sample.PLACE])
        solid += samples[s, Sample.WEIGHT] if samples[s, Sample.PLACE] < leaving else ZERO
    beta = objective.beta * (ONE / (solid + f32(BETA_FLOOR)) - ONE / (ONE - solid + f32(BETA_FLOOR)))
    # A cost is what the loss gains per unit of weight. Opacity moves weight to a sample from all that is behind it.
    backdrop_cost = dot(error, read(ray, Ray.BACKDROP)) + anchoring + ray[Ray.TRANSMITTANCE_GRADIENT]
    backdrop_cost += objective.silhouette * (light - ray[Ray.MASK_TRANSMITTANCE])
    cost_behind, mass_behind, moment_behind = ZERO, ZERO, ZERO
    for s in range(kept - 1, -1, -1):
        sample = samples[s]
        weight, colour = sample[Sample.WEIGHT], visible_colour(sample)
        along, miss = sample[Sample.PLACE] - samples[0, Sample.PLACE], sample[Sample.PLACE] - sparse_depth
        spread = along * (ONE - light - TWO * mass_behind) - (moment - TWO * moment_behind)
        cost = dot(colour, pull) + objective.distortion * spread + anchoring * miss * miss / (miss * miss + reach)
        cost += beta if sample[Sample.PLACE] < leaving else ZERO
        surface_cost = cost_behind / mass_behind if mass_behind > ZERO else cost
        escaping = light / (sample[Sample.TRANSMITTANCE] + TINY)
        saved = surface_cost + escaping * (backdrop_cost - surface_cost)
        alpha = sample[Sample.ALPHA]
        push = weight / alpha * (ONE - alpha) * (cost - saved)
        if objective.sparsity > ZERO:
            push += objective.sparsity * sparsity_push(sample)
        sample[Sample.DENSITY_GRADIENT] = push * sample[Sample.SLOPE]
        for channel in range(3):
            sample[Sample.COLOUR + channel] = weight * pull[channel] if colour[channel] > ZERO else ZERO
        cost_behind, mass_behind = cost_behind + weight * cost, mass_behind + weight
        moment_behind += weight * along
