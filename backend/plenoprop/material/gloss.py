"""Roughness and metalness, from how a spot changes with the view, pooled over like paint.

Each level of roughness is tried as a dielectric and as a metal. A dielectric's is its posterior mean. Metal is where a
spot changes more than any dielectric explains, and a metal explains it as well.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from . import paint
from .light import Light
from .like_paint import LikePaint
from .microfacets import ROUGHNESSES, dot, normalised
from .paint import DARK
from .shading import PLAIN, Scene
from .sightings import Sightings

# The noise of a sighting.
SENSOR_NOISE = 0.004  # of radiance
MISALIGNMENT = 0.4  # sample spacings
LIGHTNESS_NOISE = 0.05  # of the radiance
HUE_NOISE = 0.02
SPECULAR_NOISE = 0.2  # of the specular radiance, since neither the normals nor the light are exact
FREEDOM = 4  # of Student's distribution

TEMPERATURE = 0.03  # of the mean cost of a sighting
GLOSS_COST = 0.05  # for each sighting, of any roughness but plain paint's
METAL_LEVELS = (2, 3, 4)  # a smoother one cannot be predicted, and a rougher is like plain paint
TELLING_LEVEL = 3  # of those: the one whose colour and predictions are judged
METAL_HUE_MARGIN = 0.1  # in log reflectance
MOST_UNEXPLAINED = 0.5  # in log variation: past this, more says nothing for metal
METAL_REFLECTANCES = 0.25, 1.2  # in the brightest channel, with room for the light's level being out
METAL_VARIATION = 0.11  # from which a tie between the two goes to metal
METAL_SOFTNESS = 0.06  # of that decision, in log variation
GLINT_SHARPENING = 0.45  # of the fitted roughness
GLINT_VARIATION = 0.12  # that is left unexplained, at which that is taken off in full
COHESION = 1.5  # of the odds, for all the like paint being metal
MIN_COMPANY = 0.3  # the share of it at which that adds nothing
COHESION_ROUNDS = 5
LOCAL_ROUNDS = 5
ROUGHNESS_LOCAL_SHARE = 0.25  # of the evidence, against that of like paint anywhere
METAL_LOCAL_SHARE = 0.7


@dataclass
class Gloss:
    fitted_roughness: Tensor  # of the lobe that matches the photos on this mesh
    metal: Tensor
    glints: Tensor  # from 0 to 1: how far the reflections are beyond prediction

    @property
    def levels(self) -> Tensor:
        return (self.fitted_roughness - self.metal.new_tensor(ROUGHNESSES)[:, None]).abs().argmin(0)

    @property
    def roughness(self) -> Tensor:
        """A smooth surface whose normals are not known fits as a rough one, but glints."""
        return self.fitted_roughness * (1 - GLINT_SHARPENING * self.glints)


def dielectric_cost(sightings: Sightings, rendered: Tensor, specular: Tensor) -> Tensor:
    """Each sample's negative log-likelihood. Errors along its colour and across it have their own variances."""
    excess = paint.bounded(sightings, rendered) - sightings.radiance
    rendered = rendered - excess
    spread = SPECULAR_NOISE * (specular - excess).clamp(min=0)
    errors = sightings.radiance - rendered
    axis = normalised(rendered + DARK)
    along = dot(errors, axis).square()
    across = dot(errors, errors) - along

    noise = SENSOR_NOISE**2 + (MISALIGNMENT * sightings.contrast).square()
    power = dot(rendered, rendered)
    spread_along = dot(spread, axis).square()
    along_variance = noise + LIGHTNESS_NOISE**2 * power + spread_along
    across_variance = noise / 3 + HUE_NOISE**2 * power + 1.04 * dot(spread, spread) - spread_along

    distance = along / along_variance + across / across_variance
    costs = (FREEDOM + 3) / 2 * (distance / FREEDOM).log1p() + along_variance.log() / 2 + across_variance.log()
    return sightings.mean(costs)


@dataclass
class Trials:
    """Each sample's means over its sightings. The first three have a row for each level of roughness."""

    costs: Tensor  # as a dielectric, against plain paint
    dielectric_variations: Tensor
    metal_variations: Tensor
    plain_colours: Tensor
    metal_colours: Tensor  # logarithms
    moments: Tensor  # of what a dielectric leaves and what a metal predicts of that: both squares, and the product
    contrast: Tensor  # against the radiance
    sheen_share: Tensor  # of a dielectric's radiance


def centred_logs(sightings: Sightings, radiance: Tensor, reference: Tensor) -> Tensor:
    logs = ((radiance.mean(0) + DARK) / (reference.mean(0) + DARK)).log().clamp(-1, 1)
    return logs - sightings.mean(logs)


def try_finishes(scene: Scene, sightings: Sightings, light: Light) -> Trials:
    """`sightings` are the scene's, at their fitted exposures."""
    sunlit = scene.sunlit(light)
    costs = []
    dielectric_variations = []
    metal_variations = []
    for level in range(len(ROUGHNESSES)):
        shading = scene.shade(light, scene.lobes(torch.full_like(sightings.views[0], level)), sunlit)
        gain, sheen = shading.gain_and_offset(0.0)
        colours = paint.base_colour(sightings, gain, sheen)
        as_dielectric = colours * gain + sheen
        costs.append(dielectric_cost(sightings, as_dielectric, sheen))
        dielectric_variations.append(paint.variation(sightings, as_dielectric))
        if level in METAL_LEVELS:
            gain, offset = shading.gain_and_offset(1.0)
            reflectance = paint.base_colour(sightings, gain, offset)
            brightest = reflectance.amax(0) + 1e-6
            as_metal = reflectance * (brightest.clamp(*METAL_REFLECTANCES) / brightest) * gain + offset
            metal_variations.append(paint.variation(sightings, as_metal))
        if level == TELLING_LEVEL:
            left, predicted = (
                centred_logs(sightings, values, as_dielectric) for values in (sightings.radiance, as_metal)
            )
            sheen_share = sightings.mean(sheen.mean(0) / (as_dielectric.mean(0) + 1e-6))
            moments = torch.stack([sightings.mean(pair) for pair in (left**2, predicted**2, left * predicted)])
            metal_colours = (reflectance[:, 0] + DARK).log()
    contrast = sightings.contrast / (sightings.mean(as_dielectric.square().sum(0).sqrt()) + DARK)
    variations = torch.stack(dielectric_variations), torch.stack(metal_variations)
    return Trials(
        torch.stack(costs) - costs[PLAIN],
        *variations,
        colours[:, 0],
        metal_colours,
        moments,
        contrast[None],
        sheen_share[None],
    )


def unlike_metal(log_colours: Tensor) -> Tensor:
    """How far a colour is from those of bare metals, which are bright, and run from grey through brass to copper."""
    red, green, blue = log_colours
    too_blue = (blue - red - METAL_HUE_MARGIN).clamp(min=0)
    too_green = (green - torch.maximum(red, blue) - METAL_HUE_MARGIN).clamp(min=0)
    too_dark = (math.log(METAL_REFLECTANCES[0]) - log_colours.amax(0)).clamp(min=0)
    return too_blue + 2 * too_green + too_dark


def metal_odds(pooled: Trials) -> Tensor:
    """A wrong shape also makes a spot change, but by its neighbours' contrast, and not as the light predicts."""
    variation = pooled.dielectric_variations.amin(0) + 1e-3
    unexplained = (variation / METAL_VARIATION).log().clamp(max=MOST_UNEXPLAINED)
    advantage = (variation / (pooled.metal_variations.amin(0) + 1e-3)).log()
    left, predicted, product = pooled.moments
    correlation = product / (left * predicted + 1e-9).sqrt()
    busy = (pooled.contrast[0] / variation).clamp(min=1).log()
    return unexplained + advantage + correlation - busy / 2 - unlike_metal(pooled.metal_colours)


def infer_gloss(scene: Scene, sightings: Sightings, light: Light) -> Gloss:
    """Where few photos see a paint, the prior leaves it a plain non-metal."""
    trials = try_finishes(scene, sightings, light)
    variation = trials.dielectric_variations.amin(0)
    finish = variation.clamp(max=2 * METAL_VARIATION) / METAL_VARIATION
    like_paint = LikePaint(trials.plain_colours, 2 * variation, finish, scene.partners, scene.support)
    roughnesses = variation.new_tensor(ROUGHNESSES)

    def pool(values: Tensor, local_share: float) -> Tensor:
        """With one sighting's worth of zeros."""
        sums = torch.cat([values * scene.support, scene.support[None]])
        sums = like_paint.anywhere(sums).lerp(like_paint.nearby(sums, LOCAL_ROUNDS), local_share)
        return sums[:-1] / (sums[-1] + 1)

    costs = pool(trials.costs, ROUGHNESS_LOCAL_SHARE) + GLOSS_COST * (roughnesses < roughnesses[PLAIN])[:, None]
    dielectric_roughness = roughnesses @ (costs / -TEMPERATURE).softmax(0)

    pooled = Trials(*(pool(values, METAL_LOCAL_SHARE) for values in vars(trials).values()))
    odds = metal_odds(pooled) - 1 / (1 + like_paint.nearby(scene.support[None], 1)[0])
    metal = (odds / METAL_SOFTNESS).sigmoid()
    like_colour = LikePaint(trials.plain_colours, variation, 0 * finish, scene.partners, scene.support)
    for _ in range(COHESION_ROUNDS):
        company = torch.maximum(like_paint.nearby(metal[None], 2 * LOCAL_ROUNDS), like_colour.anywhere(metal[None]))[0]
        metal = ((odds + COHESION * (company - MIN_COMPANY)) / METAL_SOFTNESS).sigmoid()
    metal_shares = ((pooled.metal_variations + 1e-3).log() / -METAL_SOFTNESS).softmax(0)
    fitted_roughness = dielectric_roughness.lerp(roughnesses[list(METAL_LEVELS)] @ metal_shares, metal)
    unexplained = (pooled.dielectric_variations.amin(0) / GLINT_VARIATION).square().clamp(max=1)
    return Gloss(fitted_roughness, metal, torch.maximum(metal, unexplained * pooled.sheen_share[0]))
