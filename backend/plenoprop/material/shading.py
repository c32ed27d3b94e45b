"""How each sample looks in each of its views under a light, as `base colour * gain + offset`."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..geometry import fibonacci_sphere
from . import microfacets
from .light import Light, map_directions, map_positions, map_taps, prefiltered, sample_maps, turned
from .like_paint import draw_partners
from .microfacets import DIELECTRIC_F0, ROUGHNESSES, TABLE_COSINES, dot, normalised
from .samples import Samples
from .sightings import Sightings
from .transport import DIRECTIONS, Transport

PLAIN = len(ROUGHNESSES) - 1
AMBIENT_LEVEL = 2  # of the prefiltered maps: about as wide as one of the transport's directions
LOOK_UP_ROWS = 48
NORMAL_NOISE = 0.03  # as GGX's alpha: a highlight can be placed no better than the normals are known
PENUMBRA_RAYS = 5


@cache
def nearest_directions(device: torch.device) -> Tensor:
    """For each texel of a map, the nearest of the transport's."""
    directions = torch.from_numpy(fibonacci_sphere(DIRECTIONS)).float()
    return (directions @ map_directions(LOOK_UP_ROWS)[0]).argmax(0).view(LOOK_UP_ROWS, -1).to(device)


@dataclass
class Lobes:
    """All of the specular term that the light does not change."""

    alpha: Tensor
    taps: Tensor
    open: Tensor
    nearby: Tensor
    scale: Tensor
    bias: Tensor


@dataclass
class Shading:
    diffuse: Tensor  # the radiance of white, Lambertian paint
    scaled: Tensor  # the specular radiance for each unit of F0
    biased: Tensor  # and what it has at any F0
    reflectance: Tensor  # a dielectric's, in all: the light that does not reach its paint

    def gain_and_offset(self, metal: Tensor | float) -> tuple[Tensor, Tensor]:
        gain = self.diffuse * ((1 - metal) * (1 - self.reflectance)) + metal * self.scaled
        return gain, self.biased + (1 - metal) * DIELECTRIC_F0 * self.scaled


class Scene:
    """Some samples with their sightings. `turns` has the light's angle about Z in each view, if it is not still."""

    def __init__(
        self, samples: Samples, rows: Tensor, sightings: Sightings, transport: Transport, turns: Tensor | None
    ) -> None:
        self.samples = samples
        self.rows = rows.cpu().numpy()
        self.sightings = sightings.at(rows)
        self.transport = transport.at(rows)
        self.turns = turns
        self.support = self.sightings.weights.sum(0)
        partners = draw_partners(samples.points[self.rows], samples.normals[self.rows], samples.spacing)
        self.partners = torch.from_numpy(partners).to(rows.device)
        self.normals = torch.from_numpy(samples.normals[self.rows].T.copy()).to(rows.device)[:, None]
        self.view_cosines = dot(self.normals, self.sightings.to_camera).clamp(0.02, 0.999)
        self.mirrored = 2 * self.view_cosines * self.normals - self.sightings.to_camera
        self.slot_turns = torch.zeros(1, 1, device=rows.device) if turns is None else turns[self.sightings.views]
        view_turns = self.slot_turns if turns is None else turns[:, None]
        self.ambient_taps = map_taps(turned(transport.directions[:, None], -view_turns), AMBIENT_LEVEL)
        self.transfer = self.transport.cosines * self.transport.open
        self.bounce = (self.transport.cosines * self.transport.nearby).sum(1, keepdim=True)

    def lobes(self, levels: Tensor) -> Lobes:
        """For each sample's level of roughness."""
        alpha = torch.tensor(ROUGHNESSES, device=levels.device)[levels].square()
        directions = microfacets.dominant_direction(self.normals, self.mirrored, alpha)
        columns, rows = (2 * LOOK_UP_ROWS * (1 - 1e-6) * position for position in map_positions(directions))
        nearest = nearest_directions(levels.device)[(rows / 2).long(), columns.long()]
        gathered = torch.empty(4, *nearest.shape, device=levels.device)
        for level in levels.unique().tolist():
            chosen = levels == level
            transport = self.transport if chosen.all() else self.transport.at(chosen)
            lobes = transport.through_lobes(level, self.normals[:, 0, chosen])
            gathered[..., chosen] = lobes.gather(1, nearest[:, chosen].expand(4, -1, -1))
        table = microfacets.reflectance_table().to(levels.device)
        scale, bias = table[:, levels, (self.view_cosines * TABLE_COSINES).long()]
        taps = map_taps(turned(directions, -self.slot_turns), levels)
        return Lobes(alpha, taps, gathered[0], gathered[1:], scale, bias)

    def sun_directions(self, light: Light) -> Tensor:
        return turned(light.sun_direction[:, None, None], self.slot_turns)

    def sunlit(self, light: Light) -> Tensor:
        """The share of the sun that the prop itself does not hide. It is 1 where a sample faces away."""
        centres = self.sun_directions(light).detach().expand(3, -1, len(self.rows))
        wanted = dot(centres, self.normals) > 0
        if self.turns is not None:
            wanted &= self.sightings.weights > 0
        rows = self.rows[wanted.nonzero()[:, 1].cpu().numpy()]
        directions = centres[:, wanted].T.cpu().numpy()
        offsets = fibonacci_sphere(PENUMBRA_RAYS) if self.turns is None else np.zeros((1, 3))
        origins = self.samples.origins[rows]
        rays = [(directions + light.sun_radius * offset).astype(np.float32) for offset in offsets]
        shares = np.mean([self.samples.caster.misses(origins, ray) for ray in rays], 0, np.float32)
        return torch.ones(wanted.shape, device=wanted.device).masked_scatter(
            wanted, torch.from_numpy(shares).to(wanted.device)
        )

    def ambient(self, maps: Tensor) -> Tensor:
        """The diffuse radiance that the environment and the surroundings give."""
        by_view = sample_maps(maps, self.ambient_taps) @ self.transfer
        if self.turns is not None:
            by_view = by_view.gather(1, self.sightings.views.expand(3, -1, -1))
        return by_view + self.bounce

    def ambient_gradient(self, light: Light) -> Tensor:
        """Of that radiance, in grey, against the normal."""
        transport = self.transport
        radiance = sample_maps(prefiltered(light.environment), self.ambient_taps).mean(0)
        by_view = (transport.directions[:, None] * radiance) @ transport.open
        if self.turns is not None:
            by_view = by_view.gather(1, self.sightings.views.expand(3, -1, -1))
        return (by_view + (transport.directions @ transport.nearby.mean(0))[:, None]) * (4 / DIRECTIONS)

    def highlight(self, directions: Tensor, cosines: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """A small light's lobe, for each unit of its diffuse radiance; and Fresnel's share of that."""
        halves = normalised(directions + self.sightings.to_camera)
        lobe = microfacets.distribution(dot(halves, self.normals), alpha)
        lobe = torch.pi * lobe * microfacets.masking(cosines, self.view_cosines, alpha)
        return lobe, microfacets.schlick(dot(halves, self.sightings.to_camera))

    def shade(self, light: Light, lobes: Lobes, sunlit: Tensor) -> Shading:
        maps = prefiltered(light.environment)
        reflected = lobes.open * sample_maps(maps, lobes.taps) + lobes.nearby
        alpha = (lobes.alpha.square() + NORMAL_NOISE**2 + (light.sun_radius / 2) ** 2).sqrt().clamp(max=1)

        directions = self.sun_directions(light)
        cosines = dot(directions, self.normals).clamp(min=0)
        sunlight = light.sun[:, None, None] * (cosines * sunlit)
        sun_lobe, grazing = self.highlight(directions, cosines, alpha)

        flashlight = light.flash[:, None, None] * self.view_cosines
        flash_lobe = torch.pi * microfacets.distribution(self.view_cosines, alpha)
        flash_lobe = flash_lobe * microfacets.masking(self.view_cosines, self.view_cosines, alpha)
        return Shading(
            diffuse=self.ambient(maps) + sunlight + flashlight,
            scaled=reflected * lobes.scale + sunlight * (sun_lobe * (1 - grazing)) + flashlight * flash_lobe,
            biased=reflected * lobes.bias + sunlight * (sun_lobe * grazing),
            reflectance=DIELECTRIC_F0 * lobes.scale + lobes.bias,
        )
