"""The renderer and its losses in plain PyTorch: slow, dense and differentiable. Tests hold the kernels to it."""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .sparse import origin_of, shape_of
from .tables import (
    APART,
    BETA_FLOOR,
    COLOUR_KNEE,
    DARK,
    DENSITY_KNEE,
    DIVIDE,
    EMPTY,
    FAINT,
    RELU,
    SDF,
    STRIDE,
    Grid,
    Objective,
    Ray,
    SdfRegulariser,
    Space,
    TvWeights,
    Voxel,
)


class Rendering(NamedTuple):
    colour: Tensor
    light: Tensor
    depth: Tensor
    weights: Tensor
    thickness: Tensor
    places: Tensor
    contraction: "Contraction"


def harmonics(direction: Tensor) -> Tensor:
    x, y, z = direction.unbind(-1)
    first, second = math.sqrt(3 / (4 * math.pi)), math.sqrt(15 / (4 * math.pi))
    zonal = second / math.sqrt(12) * (3 * z * z - 1)
    terms = [-first * y, first * z, -first * x, second * x * y, -second * y * z, zonal, -second * x * z]
    return torch.stack([*terms, second / 2 * (x * x - y * y)], -1)


class Contraction:
    """Converts between distance along rays and place, as `maths.space` describes."""

    def __init__(self, space: Space, origin: Tensor, direction: Tensor) -> None:
        self.shell, self.spread, self.zoom, self.depth = map(float, space)
        self.origin, self.direction = origin, direction
        self.middle = -(origin * direction).sum(-1, keepdim=True)
        self.chord = self.bend = self.last = torch.full_like(self.middle, 1e9)
        if self.shell:
            passing = (origin + self.middle * direction).norm(dim=-1, keepdim=True)
            self.chord, self.rim = ((radius**2 - passing**2).clamp(min=0).sqrt() for radius in (1, self.spread))
            self.bend = self.chord + (self.rim - self.chord) * self.zoom / self.spread
            self.scale = math.sqrt(2) * passing.clamp(min=self.spread)
            widest = (passing / self.spread).clamp(max=1) * (1 + self.shell)
            self.leg = self.zoom * (2 * widest**2 + 2 * self.shell**2).sqrt()
            self.last = self.bend + 0.999 * self.leg
        elif self.depth:
            ends = self.warp(self.points((origin.new_tensor([1, 1e12]) - origin[:, 2:]) / direction[:, 2:]), self.chord)
            self.leg = (ends[:, 1] - ends[:, 0]).norm(dim=-1, keepdim=True)
            self.last = 0.999 * self.leg

    def points(self, distance: Tensor) -> Tensor:
        return self.origin[:, None] + distance[..., None] * self.direction[:, None]

    def distance(self, place: Tensor) -> Tensor:
        if self.depth:
            return (1 / (1 - (place / self.leg).clamp(max=0.9999)) - self.origin[:, 2:]) / self.direction[:, 2:]
        along = place.abs().minimum(self.chord)
        if self.shell:
            share = ((place.abs() - self.bend) / self.leg).clamp(0, 0.9999)
            even = (place.abs().minimum(self.bend) - along) * self.spread / self.zoom
            along = along + even + self.scale * share / (1 - share**2)
        return self.middle + place.sign() * along

    def place(self, distance: Tensor) -> Tensor:
        if self.depth:
            return self.leg * (1 - 1 / self.points(distance)[..., 2].clamp(min=1))
        along = distance - self.middle
        place = along.abs().minimum(self.chord)
        if self.shell:
            share = (torch.atan(2 * (along.abs() - self.rim).clamp(min=0) / self.scale) / 2).tan()
            place = place + (along.abs().minimum(self.rim) - place) * self.zoom / self.spread + self.leg * share
        return along.sign() * place

    def warp(self, points: Tensor, place: Tensor) -> Tensor:
        if self.depth:
            return torch.cat([self.zoom * points[..., :2], self.depth * (points[..., 2:] - 1)], -1) / points[..., 2:]
        if not self.shell:
            return points
        radius = (points.norm(dim=-1, keepdim=True) / self.spread).clamp(min=1)
        folded = self.zoom / self.spread * points / radius * (1 + self.shell * (1 - 1 / radius))
        centre = points.new_tensor([APART + self.zoom * (1 + self.shell), 0, 0])
        return points.where((place.abs() < self.chord)[..., None], folded + centre)


def interpolate(grid: Grid, points: Tensor) -> tuple[Tensor, Tensor]:
    """Raw density and harmonics at points in lattice coordinates."""
    size = points.new_tensor(shape_of(grid))
    inside = ((points >= 0) & (points < size - 1)).all(-1)
    points = points * inside[..., None]
    raw, colours = points.new_zeros(()), points.new_zeros(())
    for offset in itertools.product((0, 1), repeat=3):
        corner = points.floor() + points.new_tensor(offset)
        weight = (1 - (points - corner).abs()).prod(-1)
        at = ((corner[..., 0] * size[1] + corner[..., 1]) * size[2] + corner[..., 2]).long()
        raw, colours = raw + weight * grid.density[at], colours + weight[..., None] * grid.colours[grid.links[at]]
    return raw.where(inside, 2 * FAINT), colours


def render(grid: Grid, rays: Tensor) -> Rendering:
    origin, direction, backdrop, gain = (
        rays[:, at : at + 3] for at in (Ray.ORIGIN, Ray.DIRECTION, Ray.BACKDROP, Ray.GAIN)
    )
    contraction, step = Contraction(grid.space, origin, direction), STRIDE * float(grid.voxel)
    count = sum(shape_of(grid)) + int(2 / step)
    places = (torch.arange(-count, count, device=rays.device) + rays[:, Ray.JITTER, None]) * step
    warped = contraction.warp(contraction.points(contraction.distance(places)), places)
    raw, table = interpolate(grid, (warped - origin_of(grid)) / float(grid.voxel))

    last = contraction.last
    walked = (places >= contraction.place(rays[:, Ray.NEAR, None])) & (places < last) & (raw > FAINT)
    density = raw.relu() if grid.rule == RELU else softplus(raw)
    if grid.rule == SDF:  # a stride's thickness is softplus's rise over it, and only a shift has a gradient
        before = raw.detach().where(places >= contraction.place(rays[:, Ray.NEAR, None]), EMPTY).roll(1, 1)
        places = places - step / 2
        middle, table = interpolate(
            grid, (contraction.points(contraction.distance(places)) - origin_of(grid)) / float(grid.voxel)
        )
        shift = middle - middle.detach()
        density = (softplus(raw.detach() + shift) - softplus(before + shift)).relu()
    density = density * walked
    density = density * ((density - density.cumsum(1)).exp() > DARK)
    before, after = (density - density.cumsum(1)).exp(), (-density.cumsum(1)).exp()
    weights, light = before - after, after[:, -1]

    view = (table[..., : Voxel.SH_DC].unflatten(-1, (3, 8)) * harmonics(direction)[:, None, None]).sum(-1)
    colours = (view + table[..., Voxel.SH_DC : Voxel.SH_DC + 3] / math.sqrt(4 * math.pi) + 0.5).clamp(min=0)
    colour = gain * (weights[..., None] * colours).sum(1) + light[:, None] * backdrop

    halfway = contraction.distance((places + step * ((before - 0.5) / weights.clamp(min=1e-12) - 0.5)).minimum(last))
    depth = halfway.where((before >= 0.5) & (after < 0.5), 0).sum(1)
    return Rendering(colour, light, depth, weights, density, places, contraction)


def loss(seen: Rendering, rays: Tensor, objective: Objective) -> Tensor:
    wanted, weights = rays[:, Ray.TARGET : Ray.TARGET + 3], seen.weights
    error = (seen.colour - wanted).abs()
    squared = error.clamp(max=float(objective.huber))
    colour = (squared * (error - squared / 2)).sum()
    apart = (seen.places[0, :, None] - seen.places[0, None, :]).abs()
    distortion = ((weights @ apart) * weights).sum() / 2
    miss = (seen.places - seen.contraction.place(rays[:, Ray.SPARSE_DEPTH, None])) ** 2
    astray = (weights * miss / (miss + float(objective.sparse_depth_scale) ** 2)).sum(1) + seen.light
    sparse_depth = astray[rays[:, Ray.SPARSE_DEPTH] > 0].sum()
    sparsity = (1 + 2 * seen.thickness**2).log().sum()
    solid = (weights * (seen.places < seen.contraction.chord)).sum(1)
    beta = ((solid + BETA_FLOOR).log() + (1 - solid + BETA_FLOOR).log()).sum()
    priors = {"distortion": distortion, "sparse_depth": sparse_depth, "sparsity": sparsity, "beta": beta}
    priors["silhouette"] = ((seen.light - rays[:, Ray.MASK_TRANSMITTANCE]) ** 2).sum() / 2
    return colour + sum(float(getattr(objective, name)) * term for name, term in priors.items())


def total_variation(grid: Grid, tv_weights: TvWeights) -> Tensor:
    """Over every pair of occupied neighbours."""
    links, density = grid.links.view(shape_of(grid)), grid.density.view(shape_of(grid))
    x = origin_of(grid)[0] + float(grid.voxel) * torch.arange(len(links), device=links.device)
    background = ((x > DIVIDE) & bool(grid.space.shell))[:, None, None].expand_as(links)
    total = density.new_zeros(())
    for axis in range(3):
        rows, raw, outer = (values.movedim(axis, 0) for values in (links, density, background))
        pairs = (rows[1:] > 0) & (rows[:-1] > 0)
        rise = ((raw[1:] - raw[:-1])[pairs] ** 2 + DENSITY_KNEE**2).sqrt()
        change = grid.colours[rows[1:][pairs]] - grid.colours[rows[:-1][pairs]]
        contrast = (change.square().sum(1) + COLOUR_KNEE**2).sqrt()
        inner = float(tv_weights.density) * rise + float(tv_weights.colour) * contrast
        beyond = float(tv_weights.background_density) * rise + float(tv_weights.background_colour) * contrast
        total = total + beyond.where(outer[1:][pairs], inner).sum()
    return total


def shape_push(grid: Grid, regulariser: SdfRegulariser) -> Tensor:
    """What the priors ask of each voxel near the surface of a signed distance, as a gradient.

    The eikonal term holds its slope at 1. Curvature spreads from voxel to voxel as heat does, and only so fast across
    a crease: unlike a penalty on curvature, that leaves balls and tubes as thick as they are.
    """
    distance = (grid.density.view(shape_of(grid)) / -float(regulariser.sharpness)).requires_grad_()
    near = (grid.links.view(shape_of(grid)) > 0) & (distance.abs() < float(regulariser.reach))
    near &= torch.arange(near.shape[2], device=near.device) >= float(regulariser.ground)
    before, after = (torch.stack([distance.roll(way, axis) for axis in range(3)]) for way in (1, -1))
    (eikonal,) = torch.autograd.grad((((after - before)[:, near].norm(dim=0) / 2 - 1) ** 2).sum() / 2, distance)
    bend, crease = ((before + after).sum(0) - 6 * distance).detach(), float(regulariser.crease)
    sides = itertools.product((1, -1), range(3))
    spill = sum((bend.roll(*side) - bend).clamp(-crease, crease) * near.roll(*side) for side in sides)
    return (float(regulariser.eikonal) * eikonal + float(regulariser.smoothness) * spill) * near
