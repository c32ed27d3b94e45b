"""The capture's light: a smooth environment, a small sun, and a flash at the camera.

Radiance is in the photos' units. The sun and the flash are given as the radiance of white paint that faces them.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry import Array
from .microfacets import ROUGHNESSES, lobe_weights

ROWS = 16  # of the environment, from the zenith down
COLUMNS = 2 * ROWS  # from +X, anticlockwise
MAP_ROWS = 256  # of the picture that is written


@dataclass
class Light:
    environment: Tensor  # colour, row, column
    sun: Tensor
    sun_direction: Tensor
    sun_radius: float  # radians
    flash: Tensor


def map_directions(rows: int) -> tuple[Tensor, Tensor]:
    """Of an equirectangular map's texels, with their solid angles."""
    angles = (torch.arange(2 * rows) + 0.5) * math.pi / rows
    polar, azimuth = torch.cartesian_prod(angles[:rows], angles).T
    directions = torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()])
    return directions, polar.sin() * (math.pi / rows) ** 2


def map_positions(directions: Tensor) -> tuple[Tensor, Tensor]:
    """Columns and rows, from 0 to 1."""
    x, y, z = directions
    return torch.atan2(y, x) / math.tau % 1, z.clamp(-1, 1).acos() / math.pi


@cache
def prefilters(device: torch.device) -> Tensor:
    directions, solid_angles = map_directions(ROWS)
    lobes = [lobe_weights(directions, directions, solid_angles, roughness**2) for roughness in ROUGHNESSES]
    return torch.cat(lobes).T.contiguous().to(device)


def prefiltered(environment: Tensor) -> Tensor:
    """A map for each roughness, one below another, each with a rim of one texel."""
    maps = (environment.flatten(1) @ prefilters(environment.device)).view(3, len(ROUGHNESSES), ROWS, COLUMNS)
    maps = torch.cat([maps[..., -1:], maps, maps[..., :1]], -1)
    maps = torch.cat([maps[..., :1, :], maps, maps[..., -1:, :]], -2)
    return maps.flatten(1, 2)


def map_taps(directions: Tensor, levels: Tensor | int) -> Tensor:
    """Where `prefiltered` has those directions, at those levels of roughness."""
    columns, rows = map_positions(directions)
    x = (columns * COLUMNS + 1) / (COLUMNS + 2)
    y = (rows * ROWS + 1 + levels * (ROWS + 2)) / (len(ROUGHNESSES) * (ROWS + 2))
    return 2 * torch.stack([x, y], -1) - 1


def sample_maps(maps: Tensor, taps: Tensor) -> Tensor:
    return functional.grid_sample(maps[None], taps[None], align_corners=False)[0]


def turned(vectors: Tensor, angles: Tensor) -> Tensor:
    """About Z."""
    x, y, z = vectors
    cosines, sines = angles.cos(), angles.sin()
    return torch.stack(torch.broadcast_tensors(x * cosines - y * sines, x * sines + y * cosines, z))


def light_map(light: Light) -> Array:
    """The environment and the sun, as one picture of radiance."""
    environment = functional.pad(light.environment.detach().cpu()[None], (1, 1, 0, 0), "circular")
    scale = MAP_ROWS // ROWS
    radiance = functional.interpolate(environment, scale_factor=scale, mode="bilinear")[0, ..., scale:-scale]
    directions, solid_angles = map_directions(MAP_ROWS)
    spread = max(light.sun_radius / 2, math.pi / MAP_ROWS)
    disc = ((light.sun_direction.detach().cpu() @ directions - 1) / spread**2).exp()
    sun = math.pi * light.sun.detach().cpu()[:, None] * disc / (disc @ solid_angles)
    return (radiance + sun.view_as(radiance)).permute(1, 2, 0).numpy()
