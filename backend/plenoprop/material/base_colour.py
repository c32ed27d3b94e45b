"""Each sample's base colour. Where its shading is in doubt, it is drawn towards that of like paint.

That is at the edge of the sun's shadows, and wherever reflections are not well predicted.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from . import paint
from .gloss import Gloss
from .light import Light
from .like_paint import NEIGHBOURS, LikePaint
from .microfacets import dot
from .paint import DARK
from .shading import Scene
from .sightings import Sightings

PAINT_SIGMA = 0.15  # how much one paint's log reflectance varies from place to place
VARIATION_DOUBT = 1.5  # the error in a colour, for each unit of variation that its finish leaves
NORMAL_ERROR = 0.08  # radians
LEAST_PAINT = 0.4  # of what is seen. Tone curves crush the darks, so taking all their sheen would leave false hues
METAL_CONTRAST = 4.0  # how unlike a metal and a dielectric of one colour are, in standard deviations
NEARBY_ROUNDS = 12
NEARBY_PRIOR = 0.05  # the weight of like paint anywhere, against fully trusted paint nearby
FRONTAL_POWER = 6  # of a view's cosine: about its weight in the baked texture


@dataclass
class Paints:
    colours: Tensor
    shadow_doubt: Tensor  # how much the log shading may change within a sample, at a shadow's edge
    slopes: Tensor  # of the baked texture's log shading, against the normal


def frontal_mean(scene: Scene, values: Tensor) -> Tensor:
    weights = scene.sightings.weights * scene.view_cosines**FRONTAL_POWER
    return (values * weights).sum(-2) / (weights.sum(0) + 1e-12)


def shading_slopes(scene: Scene, light: Light, sunlit: Tensor, diffuse: Tensor) -> Tensor:
    sun_directions = scene.sun_directions(light)
    sun = sun_directions * (light.sun.mean() * sunlit * (dot(sun_directions, scene.normals) > 0))
    flash = scene.sightings.to_camera * light.flash.mean()
    return frontal_mean(scene, scene.ambient_gradient(light) + sun + flash) / (frontal_mean(scene, diffuse) + DARK)


def shadow_doubt(scene: Scene, light: Light, sunlit: Tensor, diffuse: Tensor) -> Tensor:
    """The range of the log shading, if the shadows of a sample's neighbours were its own."""
    sunlight = light.sun.mean() * dot(scene.sun_directions(light), scene.normals).clamp(min=0)
    ambient = frontal_mean(scene, diffuse - sunlight * sunlit) + DARK
    shares = frontal_mean(scene, sunlit)
    ring = torch.cat([shares[None], shares[scene.partners[:NEIGHBOURS]]])
    brightest, darkest = (ambient + frontal_mean(scene, sunlight) * share for share in (ring.amax(0), ring.amin(0)))
    return (brightest / darkest).log()


def solve_paints(scene: Scene, sightings: Sightings, light: Light, gloss: Gloss) -> Paints:
    sunlit = scene.sunlit(light)
    shading = scene.shade(light, scene.lobes(gloss.levels), sunlit)
    gain, offset = shading.gain_and_offset(gloss.metal)
    colours = paint.base_colour(sightings, gain, offset)
    variation = paint.variation(sightings, colours * gain + offset)

    with_sheen = paint.base_colour(sightings, shading.diffuse, 0 * offset)
    colours = torch.maximum(colours, LEAST_PAINT * (1 - gloss.metal) * with_sheen)

    diffuse = shading.diffuse.mean(0)
    slopes = shading_slopes(scene, light, sunlit, diffuse)
    tangent_slopes = slopes - scene.normals[:, 0] * dot(slopes, scene.normals[:, 0])
    edge_doubt = shadow_doubt(scene, light, sunlit, diffuse)
    doubt = (VARIATION_DOUBT * variation * gloss.metal).square() + (edge_doubt / 2).square()
    doubt += NORMAL_ERROR**2 * dot(tangent_slopes, tangent_slopes) + PAINT_SIGMA**2 / (1 + scene.support).square()
    trust = PAINT_SIGMA**2 / (PAINT_SIGMA**2 + doubt)

    like_paint = LikePaint(colours[:, 0], doubt.sqrt(), METAL_CONTRAST * gloss.metal, scene.partners, trust)
    logs = (colours[:, 0] + DARK).log()
    sums = torch.cat([logs * trust.square(), trust[None].square()])
    anywhere = like_paint.anywhere(sums)
    sums = like_paint.nearby(sums, NEARBY_ROUNDS) + NEARBY_PRIOR * anywhere / (anywhere[-1] + 1e-9)
    expected = sums[:-1] / (sums[-1] + 1e-9)
    colours = (expected.lerp(logs, trust).exp() - DARK).clamp(min=0)
    return Paints(colours, edge_doubt, tangent_slopes * (1 - gloss.metal))
