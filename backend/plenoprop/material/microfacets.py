"""glTF's specular term: GGX, with height-correlated Smith masking and Schlick's Fresnel (Heitz, 2014).

Under an environment it is taken by the split sum (Karis, 2013). A reflectance is F0 * scale + bias.
"""

import math
from functools import cache

import torch
from torch import Tensor

DIELECTRIC_F0 = 0.04
ROUGHNESSES = (0.12, 0.24, 0.36, 0.5, 0.66, 0.85)  # that are told apart. The last is plain paint's
TABLE_COSINES = 64
TABLE_DRAWS = 32  # along each side of a square


def dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(0)


def normalised(vectors: Tensor) -> Tensor:
    return vectors * (dot(vectors, vectors) + 1e-12).rsqrt()


def distribution(half_cosine: Tensor, alpha: Tensor | float) -> Tensor:
    return alpha**2 / (math.pi * (half_cosine.square() * (alpha**2 - 1) + 1).square())


def masking(light_cosine: Tensor, view_cosine: Tensor, alpha: Tensor | float) -> Tensor:
    """Over four times the two cosines, by Hammon's (2017) approximation."""
    return 0.5 / (2 * light_cosine * view_cosine * (1 - alpha) + (light_cosine + view_cosine) * alpha + 1e-5)


def schlick(cosine: Tensor) -> Tensor:
    return (1 - cosine).clamp(0, 1) ** 5


def dominant_direction(normals: Tensor, mirrored: Tensor, alpha: Tensor) -> Tensor:
    """A rough lobe leans from the mirror direction towards the normal (Lagarde and de Rousiers, 2014)."""
    share = (1 - alpha) * ((1 - alpha).sqrt() + alpha)
    return normalised(normals + share * (mirrored - normals))


def lobe_weights(centres: Tensor, directions: Tensor, solid_angles: Tensor | float, alpha: float) -> Tensor:
    """For each centre, the share of its lobe that lies in each direction."""
    cosines = (centres.T @ directions).clamp(0, 1)
    weights = distribution(((1 + cosines) / 2).sqrt(), alpha) * cosines * solid_angles
    return weights / weights.sum(1, keepdim=True)


@cache
def reflectance_table() -> Tensor:
    """Scale and bias, by roughness and by the view's cosine: the lobe's integral, by importance sampling."""
    draws = (torch.arange(TABLE_DRAWS) + 0.5) / TABLE_DRAWS
    radial, turn = torch.cartesian_prod(draws, draws).T
    alpha = torch.tensor(ROUGHNESSES)[:, None, None].square()
    view_cosine = ((torch.arange(TABLE_COSINES) + 0.5) / TABLE_COSINES)[:, None]
    half_cosine = ((1 - radial) / (1 + (alpha**2 - 1) * radial)).sqrt()
    half_x = (1 - half_cosine**2).sqrt() * torch.cos(math.pi * turn)
    incidence = (half_x * (1 - view_cosine**2).sqrt() + half_cosine * view_cosine).clamp(min=0)
    light_cosine = (2 * incidence * half_cosine - view_cosine).clamp(min=0)
    reflected = 4 * masking(light_cosine, view_cosine, alpha) * light_cosine * incidence / half_cosine
    grazing = schlick(incidence)
    return torch.stack([(reflected * (1 - grazing)).mean(-1), (reflected * grazing).mean(-1)])
