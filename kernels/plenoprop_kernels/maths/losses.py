"""Compositing, and the gradient of each loss on a ray. `reference.py` states the losses themselves."""

import math

from ..layout import BETA_FLOOR, ONE, TWO, ZERO, Array, Grid, Objective, Ray, Real, Sample, Vector, f32
from .lens import dot, read, write
from .space import place_at, plot_course

TINY = f32(1e-12)


def visible_colour(sample: Array) -> Vector:
    red, green, blue = read(sample, Sample.COLOUR)
    return max(red, ZERO), max(green, ZERO), max(blue, ZERO)


def composite(ray: Array, samples: Array) -> None:
    """Blend the kept samples, scaled to stand for all the light that the ray lost."""
    kept, mass = int(ray[Ray.KEPT]), ZERO
    for s in range(kept):
        mass += samples[s, Sample.WEIGHT]
    scale, red, green, blue = (ONE - ray[Ray.LIGHT]) / (mass + TINY), ZERO, ZERO, ZERO
    for s in range(kept):
        weight = samples[s, Sample.WEIGHT] * scale
        samples[s, Sample.WEIGHT] = weight
        colour = visible_colour(samples[s])
        red, green, blue = red + weight * colour[0], green + weight * colour[1], blue + weight * colour[2]
    light, gain, back = ray[Ray.LIGHT] if kept > 0 else ONE, read(ray, Ray.GAIN), read(ray, Ray.BACKDROP)
    write(
        ray,
        Ray.COLOUR,
        (gain[0] * red + light * back[0], gain[1] * green + light * back[1], gain[2] * blue + light * back[2]),
    )


def colour_error(ray: Array, channel: int, huber: Real) -> Real:
    error = ray[Ray.COLOUR + channel] - ray[Ray.WANTED + channel]
    return min(max(error, -huber), huber) + ray[Ray.COLOUR_PULL + channel]


def sparsity_push(sample: Array) -> Real:
    """The Cauchy prior's gradient against a sample's optical thickness."""
    thickness = -math.log(max(ONE - sample[Sample.ALPHA], TINY))
    return sample[Sample.SHARE] * f32(4) * thickness / (ONE + TWO * thickness * thickness)


def differentiate(grid: Grid, objective: Objective, ray: Array, samples: Array) -> None:
    """Replace each sample's colour by the loss's gradient there, and fill in that of its raw density."""
    kept, light, huber, gain = int(ray[Ray.KEPT]), ray[Ray.LIGHT], objective.huber, read(ray, Ray.GAIN)
    error = (colour_error(ray, 0, huber), colour_error(ray, 1, huber), colour_error(ray, 2, huber))
    pull = (error[0] * gain[0], error[1] * gain[1], error[2] * gain[2])
    course, anchoring, anchor = plot_course(grid.space, ray), ZERO, ZERO
    if ray[Ray.ANCHOR] > ZERO:
        anchoring, anchor = objective.anchor, place_at(grid.space, course, ray[Ray.ANCHOR])
    reach = objective.anchor_reach * objective.anchor_reach
    moment, solid, leaving = ZERO, ZERO, course[1]
    for s in range(kept):
        moment += samples[s, Sample.WEIGHT] * (samples[s, Sample.PLACE] - samples[0, Sample.PLACE])
        solid += samples[s, Sample.WEIGHT] if samples[s, Sample.PLACE] < leaving else ZERO
    beta = objective.beta * (ONE / (solid + f32(BETA_FLOOR)) - ONE / (ONE - solid + f32(BETA_FLOOR)))
    # A cost is what the loss gains per unit of weight. Opacity moves weight to a sample from all that is behind it.
    backdrop_cost = dot(error, read(ray, Ray.BACKDROP)) + anchoring + ray[Ray.LIGHT_PULL]
    backdrop_cost += objective.outline * (light - ray[Ray.CLEAR])
    cost_behind, mass_behind, moment_behind = ZERO, ZERO, ZERO
    for s in range(kept - 1, -1, -1):
        sample = samples[s]
        weight, colour = sample[Sample.WEIGHT], visible_colour(sample)
        along, miss = sample[Sample.PLACE] - samples[0, Sample.PLACE], sample[Sample.PLACE] - anchor
        spread = along * (ONE - light - TWO * mass_behind) - (moment - TWO * moment_behind)
        cost = dot(colour, pull) + objective.distortion * spread + anchoring * miss * miss / (miss * miss + reach)
        cost += beta if sample[Sample.PLACE] < leaving else ZERO
        surface_cost = cost_behind / mass_behind if mass_behind > ZERO else cost
        escaping = light / (sample[Sample.LIGHT] + TINY)
        saved = surface_cost + escaping * (backdrop_cost - surface_cost)
        alpha = sample[Sample.ALPHA]
        push = weight / alpha * (ONE - alpha) * (cost - saved)
        if objective.sparsity > ZERO:
            push += objective.sparsity * sparsity_push(sample)
        sample[Sample.PUSH] = push * sample[Sample.SLOPE]
        for channel in range(3):
            sample[Sample.COLOUR + channel] = weight * pull[channel] if colour[channel] > ZERO else ZERO
        cost_behind, mass_behind = cost_behind + weight * cost, mass_behind + weight
        moment_behind += weight * along
