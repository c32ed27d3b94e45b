"""Roughness and metalness, from how a spot changes with the view, pooled over like paint.

Each level of roughness is tried as a dielectric and as a metal. A dielectric's is its posterior mean. Metal is where a
spot changes more than any dielectric explains, and a metal explains it as well.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .light import Light
from .like_paint import LikePaint
from .microfacets import ROUGHNESSES
from .shading import PLAIN, Scene
from .sightings import Sightings
from .trials import METAL_LEVELS, METAL_REFLECTANCES, Trials, try_finishes

TEMPERATURE = 0.03  # of the mean cost of a sighting
GLOSS_COST = 0.05  # for each sighting, of any roughness but plain paint's
METAL_HUE_MARGIN = 0.1  # in log reflectance
MOST_UNEXPLAINED = 0.5  # in log variation: past this, more says nothing for metal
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


def cohesive_metal(odds: Tensor, like_paint: LikePaint, like_colour: LikePaint) -> Tensor:
    """By mean-field iteration, which closes holes in a metal and drops lone specks."""
    metal = (odds[None] / METAL_SOFTNESS).sigmoid()
    for _ in range(COHESION_ROUNDS):
        company = torch.maximum(like_paint.nearby(metal, 2 * LOCAL_ROUNDS), like_colour.anywhere(metal))
        metal = ((odds + COHESION * (company - MIN_COMPANY)) / METAL_SOFTNESS).sigmoid()
    return metal[0]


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
    scarcity = 1 / (1 + like_paint.nearby(scene.support[None], 1)[0])
    like_colour = LikePaint(trials.plain_colours, variation, 0 * finish, scene.partners, scene.support)
    metal = cohesive_metal(metal_odds(pooled) - scarcity, like_paint, like_colour)

    metal_shares = ((pooled.metal_variations + 1e-3).log() / -METAL_SOFTNESS).softmax(0)
    fitted_roughness = dielectric_roughness.lerp(roughnesses[list(METAL_LEVELS)] @ metal_shares, metal)
    unexplained = (pooled.dielectric_variations.amin(0) / GLINT_VARIATION).square().clamp(max=1)
    return Gloss(fitted_roughness, metal, torch.maximum(metal, unexplained * pooled.sheen_share[0]))
