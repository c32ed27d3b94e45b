"""A sample's base colour under a given shading, by robust least squares."""

import torch
from torch import Tensor

from .sightings import Sightings

DARK = 0.015  # radiance, or reflectance, that is added before a ratio is taken, so that noise in the dark is ignored
TYPICAL_COLOUR = 0.2
REWEIGHTINGS = 2
OUTLIER = 0.2  # the relative error at which a sighting counts for half


def bounded(sightings: Sightings, rendered: Tensor) -> Tensor:
    """The radiance, of which a clipped value agrees with any that is brighter."""
    return torch.where(sightings.clipped, torch.maximum(sightings.radiance, rendered), sightings.radiance)


def least_squares(radiance: Tensor, weights: Tensor, gain: Tensor, offset: Tensor) -> Tensor:
    weighted_gain = weights * gain
    products = (weighted_gain * (radiance - offset)).sum(1, keepdim=True)
    return (products / ((weighted_gain * gain).sum(1, keepdim=True) + 1e-9)).clamp(min=0)


@torch.no_grad()
def reweighted(sightings: Sightings, gain: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """The radiance and the weights with which least squares minimises Cauchy's loss."""
    target = sightings.radiance
    weights = sightings.weights / (target.mean(0) + TYPICAL_COLOUR * gain.mean(0) + DARK)
    for _ in range(REWEIGHTINGS):
        rendered = least_squares(target, weights, gain, offset) * gain + offset
        target = bounded(sightings, rendered)
        spread = (OUTLIER * (rendered.mean(0) + DARK)).square()
        weights = sightings.weights / (spread + (target - rendered).square().mean(0))
    return target, weights


def base_colour(sightings: Sightings, gain: Tensor, offset: Tensor) -> Tensor:
    return least_squares(*reweighted(sightings, gain, offset), gain, offset)


def variation(sightings: Sightings, rendered: Tensor) -> Tensor:
    """The mean relative error of each sample, at most 1."""
    errors = ((bounded(sightings, rendered).amax(0) + DARK) / (rendered.amax(0) + DARK)).log().abs().clamp(max=1)
    return sightings.mean(errors)


def photographed_colour(sightings: Sightings) -> Tensor:
    """As if the light were even and the paint matte."""
    gain = torch.ones_like(sightings.radiance)
    return base_colour(sightings, gain, 0 * gain)
