"""Renders each sample with each finish, and measures how well that matches its sightings."""

from dataclasses import dataclass

import torch
from torch import Tensor

from . import paint
from .light import Light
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
SPECULAR_HUE_NOISE = 0.2  # of that noise
FREEDOM = 4  # of Student's distribution

METAL_LEVELS = (2, 3, 4)  # a smoother one cannot be predicted, and a rougher is like plain paint
TELLING_LEVEL = 3  # of those: the one whose colour and predictions are judged
METAL_REFLECTANCES = 0.25, 1.2  # in the brightest channel, with room for the light's level being out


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
    across_variance = (
        noise / 3 + HUE_NOISE**2 * power + (1 + SPECULAR_HUE_NOISE**2) * dot(spread, spread) - spread_along
    )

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
            left = centred_logs(sightings, sightings.radiance, as_dielectric)
            predicted = centred_logs(sightings, as_metal, as_dielectric)
            sheen_share = sightings.mean(sheen.mean(0) / (as_dielectric.mean(0) + 1e-6))
            moments = torch.stack([sightings.mean(pair) for pair in (left**2, predicted**2, left * predicted)])
            metal_colours = (reflectance[:, 0] + DARK).log()
    contrast = sightings.contrast / (sightings.mean(as_dielectric.square().sum(0).sqrt()) + DARK)
    return Trials(
        costs=torch.stack(costs) - costs[PLAIN],
        dielectric_variations=torch.stack(dielectric_variations),
        metal_variations=torch.stack(metal_variations),
        plain_colours=colours[:, 0],
        metal_colours=metal_colours,
        moments=moments,
        contrast=contrast[None],
        sheen_share=sheen_share[None],
    )
