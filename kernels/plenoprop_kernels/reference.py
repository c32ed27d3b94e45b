"""The renderer and its losses in plain PyTorch: slow, dense and differentiable. Tests hold the kernels to it."""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from .layout import DARK, FAINT, STRIDE, Grid, Objective, Ray, Voxel


class Rendering(NamedTuple):
    colour: Tensor
    light: Tensor
    depth: Tensor
    weights: Tensor
    places: Tensor
    anchor_places: Tensor


def harmonics(direction: Tensor) -> Tensor:
    x, y, z = direction.unbind(-1)
    first, second = math.sqrt(3 / (4 * math.pi)), math.sqrt(15 / (4 * math.pi))
    zonal = second / math.sqrt(12) * (3 * z * z - 1)
    terms = [-first * y, first * z, -first * x, second * x * y, -second * y * z, zonal, -second * x * z]
    return torch.stack([*terms, second / 2 * (x * x - y * y)], -1)


class Course:
    """Converts between distance along rays and place, as `maths.space` describes."""

    def __init__(self, shell: float, origin: Tensor, direction: Tensor) -> None:
        self.middle = -(origin * direction).sum(-1, keepdim=True)
        passing = (origin + self.middle * direction).norm(dim=-1, keepdim=True)
        self.chord = (1 - passing**2).clamp(min=0).sqrt() if shell else torch.full_like(passing, 1e9)
        self.scale = math.sqrt(2) * passing.clamp(min=1)
        self.leg = (2 * (passing.clamp(max=1) * (1 + shell)) ** 2 + 2 * shell**2).sqrt()

    def distance(self, place: Tensor) -> Tensor:
        share = ((place.abs() - self.chord) / self.leg).clamp(0, 0.9999)
        return self.middle + place.sign() * (place.abs().minimum(self.chord) + self.scale * share / (1 - share**2))

    def place(self, distance: Tensor) -> Tensor:
        along = distance - self.middle
        share = (torch.atan(2 * (along.abs() - self.chord).clamp(min=0) / self.scale) / 2).tan()
        return along.sign() * (along.abs().minimum(self.chord) + self.leg * share)


def interpolate(grid: Grid, points: Tensor) -> tuple[Tensor, Tensor]:
    """Raw density and harmonics at points in lattice coordinates."""
    size = points.new_tensor([int(grid.size_x), int(grid.size_y), int(grid.size_z)])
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
    shell, voxel = float(grid.shell), float(grid.voxel)
    course, step = Course(shell, origin, direction), STRIDE * voxel
    count = int(grid.size_x) + int(grid.size_y) + int(grid.size_z) + int(2 / step)
    places = (torch.arange(-count, count, device=rays.device) + rays[:, Ray.JITTER, None]) * step
    distances = course.distance(places)
    points = origin[:, None] + distances[..., None] * direction[:, None]
    if shell:
        radius = points.norm(dim=-1, keepdim=True).clamp(min=1)
        points = points / radius * (1 + shell * (1 - 1 / radius))
    low = points.new_tensor([float(grid.origin_x), float(grid.origin_y), float(grid.origin_z)])
    raw, table = interpolate(grid, (points - low) / voxel)

    last = course.chord + 0.999 * course.leg
    walked = (distances >= rays[:, Ray.NEAR, None]) & (places.abs() < last) & (raw > FAINT)
    density = torch.nn.functional.softplus(raw) * walked
    density = density * ((density - density.cumsum(1)).exp() > DARK)
    before, after = (density - density.cumsum(1)).exp(), (-density.cumsum(1)).exp()
    weights, light = before - after, after[:, -1]

    view = (table[..., : Voxel.BASE].unflatten(-1, (3, 8)) * harmonics(direction)[:, None, None]).sum(-1)
    colours = (view + table[..., Voxel.BASE : Voxel.BASE + 3] / math.sqrt(4 * math.pi) + 0.5).clamp(min=0)
    colour = gain * (weights[..., None] * colours).sum(1) + light[:, None] * backdrop

    halfway = course.distance((places + step * ((before - 0.5) / weights.clamp(min=1e-12) - 0.5)).minimum(last))
    depth = halfway.where((before >= 0.5) & (after < 0.5), 0).sum(1)
    return Rendering(colour, light, depth, weights, places, course.place(rays[:, Ray.ANCHOR, None]))


def loss(seen: Rendering, rays: Tensor, objective: Objective) -> Tensor:
    wanted, weights = rays[:, Ray.WANTED : Ray.WANTED + 3], seen.weights
    colour = torch.nn.functional.huber_loss(seen.colour, wanted, reduction="sum", delta=float(objective.huber))
    apart = (seen.places[0, :, None] - seen.places[0, None, :]).abs()
    distortion = ((weights @ apart) * weights).sum() / 2
    miss = (seen.places - seen.anchor_places) ** 2
    astray = (weights * miss / (miss + float(objective.anchor_reach) ** 2)).sum(1) + seen.light
    anchor = astray[rays[:, Ray.ANCHOR] > 0].sum()
    return colour + float(objective.distortion) * distortion + float(objective.anchor) * anchor
