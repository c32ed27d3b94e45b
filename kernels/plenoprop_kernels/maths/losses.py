"""Alpha compositing, and the gradient of each loss on a ray. `reference.py` states the losses themselves.

The sparsity and beta priors are those of Plenoxels (Fridovich-Keil, Yu et al. 2022), and the distortion loss is
Mip-NeRF 360's (Barron et al. 2022), in linear time by running sums.
"""

import math

from ..tables import BETA_FLOOR, ONE, TWO, ZERO, Array, Grid, Objective, Ray, Real, Sample, Vector, f32
from .contraction import arc_length_at, ray_contraction
from .vectors import dot, read, write

TINY = f32(1e-12)


def clamped_colour(sample: Array) -> Vector:
    red, green, blue = read(sample, Sample.COLOUR)
    return max(red, ZERO), max(green, ZERO), max(blue, ZERO)


def composite(ray: Array, samples: Array) -> None:
    """Blend the kept samples, with their weights scaled to sum to the ray's opacity."""
    count = int(ray[Ray.SAMPLE_COUNT])
    total_weight = ZERO
    for s in range(count):
        total_weight += samples[s, Sample.WEIGHT]
    scale = (ONE - ray[Ray.TRANSMITTANCE]) / (total_weight + TINY)
    red, green, blue = ZERO, ZERO, ZERO
    for s in range(count):
        weight = samples[s, Sample.WEIGHT] * scale
        samples[s, Sample.WEIGHT] = weight
        colour = clamped_colour(samples[s])
        red += weight * colour[0]
        green += weight * colour[1]
        blue += weight * colour[2]
    transmittance = ray[Ray.TRANSMITTANCE] if count > 0 else ONE
    gain = read(ray, Ray.GAIN)
    backdrop = read(ray, Ray.BACKDROP)
    blended = (
        gain[0] * red + transmittance * backdrop[0],
        gain[1] * green + transmittance * backdrop[1],
        gain[2] * blue + transmittance * backdrop[2],
    )
    write(ray, Ray.COLOUR, blended)


def colour_gradient(ray: Array, channel: int, huber: Real) -> Real:
    """The Huber loss's gradient against a channel of the ray's colour, plus that which the caller gave."""
    error = ray[Ray.COLOUR + channel] - ray[Ray.TARGET + channel]
    return min(max(error, -huber), huber) + ray[Ray.COLOUR_GRADIENT + channel]


def sparsity_gradient(sample: Array) -> Real:
    """The Cauchy prior's gradient against a sample's optical thickness."""
    thickness = -math.log(max(ONE - sample[Sample.ALPHA], TINY))
    return sample[Sample.MULTIPLICITY] * f32(4) * thickness / (ONE + TWO * thickness * thickness)


def backward(grid: Grid, objective: Objective, ray: Array, samples: Array) -> None:
    """Replace each sample's colour by the loss's gradient there, and fill in that of its raw density.

    `d_x` is the loss's gradient against x. A cost is what the loss gains per unit of weight: opacity moves weight to a
    sample from all that is behind it.
    """
    count = int(ray[Ray.SAMPLE_COUNT])
    transmittance = ray[Ray.TRANSMITTANCE]
    huber = objective.huber
    gain = read(ray, Ray.GAIN)
    d_colour = (colour_gradient(ray, 0, huber), colour_gradient(ray, 1, huber), colour_gradient(ray, 2, huber))
    d_radiance = (d_colour[0] * gain[0], d_colour[1] * gain[1], d_colour[2] * gain[2])

    contraction = ray_contraction(grid.space, ray)
    depth_weight = ZERO
    known_arc_length = ZERO
    if ray[Ray.SPARSE_DEPTH] > ZERO:
        depth_weight = objective.sparse_depth
        known_arc_length = arc_length_at(grid.space, contraction, ray[Ray.SPARSE_DEPTH])
    depth_scale_squared = objective.sparse_depth_scale * objective.sparse_depth_scale

    moment = ZERO  # of the weights, about the first sample
    foreground_alpha = ZERO
    foreground_end = contraction[1]
    for s in range(count):
        moment += samples[s, Sample.WEIGHT] * (samples[s, Sample.ARC_LENGTH] - samples[0, Sample.ARC_LENGTH])
        foreground_alpha += samples[s, Sample.WEIGHT] if samples[s, Sample.ARC_LENGTH] < foreground_end else ZERO
    beta_cost = objective.beta * (
        ONE / (foreground_alpha + f32(BETA_FLOOR)) - ONE / (ONE - foreground_alpha + f32(BETA_FLOOR))
    )
    backdrop_cost = dot(d_colour, read(ray, Ray.BACKDROP)) + depth_weight + ray[Ray.TRANSMITTANCE_GRADIENT]
    backdrop_cost += objective.silhouette * (transmittance - ray[Ray.MASK_TRANSMITTANCE])

    cost_behind = ZERO
    weight_behind = ZERO
    moment_behind = ZERO
    for s in range(count - 1, -1, -1):
        sample = samples[s]
        weight = sample[Sample.WEIGHT]
        colour = clamped_colour(sample)
        along = sample[Sample.ARC_LENGTH] - samples[0, Sample.ARC_LENGTH]
        miss = sample[Sample.ARC_LENGTH] - known_arc_length
        distortion = along * (ONE - transmittance - TWO * weight_behind) - (moment - TWO * moment_behind)
        cost = dot(colour, d_radiance) + objective.distortion * distortion
        cost += depth_weight * miss * miss / (miss * miss + depth_scale_squared)
        cost += beta_cost if sample[Sample.ARC_LENGTH] < foreground_end else ZERO

        mean_cost_behind = cost_behind / weight_behind if weight_behind > ZERO else cost
        backdrop_share = transmittance / (sample[Sample.TRANSMITTANCE] + TINY)
        occluded_cost = mean_cost_behind + backdrop_share * (backdrop_cost - mean_cost_behind)
        alpha = sample[Sample.ALPHA]
        d_thickness = weight / alpha * (ONE - alpha) * (cost - occluded_cost)
        if objective.sparsity > ZERO:
            d_thickness += objective.sparsity * sparsity_gradient(sample)
        sample[Sample.DENSITY_GRADIENT] = d_thickness * sample[Sample.THICKNESS_SLOPE]
        for channel in range(3):
            sample[Sample.COLOUR + channel] = weight * d_radiance[channel] if colour[channel] > ZERO else ZERO

        cost_behind += weight * cost
        weight_behind += weight
        moment_behind += weight * along
