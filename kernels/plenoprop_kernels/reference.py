"""The renderer and its losses in plain PyTorch: slow, dense and differentiable. Tests hold the kernels to it.

The field and its priors are those of Plenoxels (Fridovich-Keil, Yu et al. 2022), the distortion loss is
Mip-NeRF 360's (Barron et al. 2022), and a signed distance is rendered as in NeuS (Wang et al. 2021).
"""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .sparse import origin_of, shape_of
from .tables import (
    BACKGROUND_MIN_X,
    BACKGROUND_OFFSET,
    BETA_FLOOR,
    EMPTY,
    MIN_RAW_DENSITY,
    MIN_TRANSMITTANCE,
    RELU,
    SDF,
    STRIDE,
    TV_COLOUR_EPSILON,
    TV_DENSITY_EPSILON,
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
    transmittance: Tensor
    depth: Tensor
    weights: Tensor  # per ray and sample, as are the next two
    thickness: Tensor  # optical
    arc_lengths: Tensor
    contraction: "Contraction"


def harmonics(direction: Tensor) -> Tensor:
    """The real spherical harmonics of degrees 1 and 2."""
    x, y, z = direction.unbind(-1)
    first = math.sqrt(3 / (4 * math.pi))
    second = math.sqrt(15 / (4 * math.pi))
    zonal = second / math.sqrt(12) * (3 * z * z - 1)
    sectoral = second / 2 * (x * x - y * y)
    degree_1 = [-first * y, first * z, -first * x]
    degree_2 = [second * x * y, -second * y * z, zonal, -second * x * z, sectoral]
    return torch.stack(degree_1 + degree_2, -1)


class Contraction:
    """Converts between distance along rays and arc length, as `maths.contraction` describes and in its names."""

    def __init__(self, space: Space, origin: Tensor, direction: Tensor) -> None:
        self.shell, self.spread, self.zoom, self.depth = map(float, space)
        self.origin = origin
        self.direction = direction
        self.offset = -(origin * direction).sum(-1, keepdim=True)
        self.foreground_end = self.linear_end = self.last = torch.full_like(self.offset, 1e9)
        if self.shell:
            closest = (origin + self.offset * direction).norm(dim=-1, keepdim=True)
            self.foreground_end = (1 - closest**2).clamp(min=0).sqrt()
            self.linear_end_distance = (self.spread**2 - closest**2).clamp(min=0).sqrt()  # from the closest point
            linear_length = (self.linear_end_distance - self.foreground_end) * self.zoom / self.spread
            self.linear_end = self.foreground_end + linear_length
            self.tail_scale = math.sqrt(2) * closest.clamp(min=self.spread)
            widest = (closest / self.spread).clamp(max=1) * (1 + self.shell)
            self.tail_length = self.zoom * (2 * widest**2 + 2 * self.shell**2).sqrt()
            self.last = self.linear_end + 0.999 * self.tail_length
        elif self.depth:
            near_and_far = (origin.new_tensor([1, 1e12]) - origin[:, 2:]) / direction[:, 2:]
            ends = self.warp(self.points(near_and_far), self.foreground_end)
            self.tail_length = (ends[:, 1] - ends[:, 0]).norm(dim=-1, keepdim=True)
            self.last = 0.999 * self.tail_length

    def points(self, distance: Tensor) -> Tensor:
        return self.origin[:, None] + distance[..., None] * self.direction[:, None]

    def distance(self, arc_length: Tensor) -> Tensor:
        if self.depth:
            z = 1 / (1 - (arc_length / self.tail_length).clamp(max=0.9999))
            return (z - self.origin[:, 2:]) / self.direction[:, 2:]
        along = arc_length.abs().minimum(self.foreground_end)
        if self.shell:
            share = ((arc_length.abs() - self.linear_end) / self.tail_length).clamp(0, 0.9999)
            linear = (arc_length.abs().minimum(self.linear_end) - along) * self.spread / self.zoom
            along = along + linear + self.tail_scale * share / (1 - share**2)
        return self.offset + arc_length.sign() * along

    def arc_length(self, distance: Tensor) -> Tensor:
        if self.depth:
            return self.tail_length * (1 - 1 / self.points(distance)[..., 2].clamp(min=1))
        along = distance - self.offset
        arc_length = along.abs().minimum(self.foreground_end)
        if self.shell:
            beyond = (along.abs() - self.linear_end_distance).clamp(min=0)
            share = (torch.atan(2 * beyond / self.tail_scale) / 2).tan()
            linear = (along.abs().minimum(self.linear_end_distance) - arc_length) * self.zoom / self.spread
            arc_length = arc_length + linear + self.tail_length * share
        return along.sign() * arc_length

    def warp(self, points: Tensor, arc_length: Tensor) -> Tensor:
        if self.depth:
            return torch.cat([self.zoom * points[..., :2], self.depth * (points[..., 2:] - 1)], -1) / points[..., 2:]
        if not self.shell:
            return points
        radius = (points.norm(dim=-1, keepdim=True) / self.spread).clamp(min=1)
        contracted = self.zoom / self.spread * points / radius * (1 + self.shell * (1 - 1 / radius))
        centre = points.new_tensor([BACKGROUND_OFFSET + self.zoom * (1 + self.shell), 0, 0])
        in_foreground = arc_length.abs() < self.foreground_end
        return points.where(in_foreground[..., None], contracted + centre)


def interpolate(grid: Grid, points: Tensor) -> tuple[Tensor, Tensor]:
    """Raw density and harmonics, trilinearly, at points in lattice coordinates."""
    size = points.new_tensor(shape_of(grid))
    inside = ((points >= 0) & (points < size - 1)).all(-1)
    points = points * inside[..., None]
    raw = points.new_zeros(())
    coefficients = points.new_zeros(())
    for offset in itertools.product((0, 1), repeat=3):
        corner = points.floor() + points.new_tensor(offset)
        weight = (1 - (points - corner).abs()).prod(-1)
        cell = ((corner[..., 0] * size[1] + corner[..., 1]) * size[2] + corner[..., 2]).long()
        raw = raw + weight * grid.density[cell]
        coefficients = coefficients + weight[..., None] * grid.colours[grid.links[cell]]
    return raw.where(inside, 2 * MIN_RAW_DENSITY), coefficients


def render(grid: Grid, rays: Tensor) -> Rendering:
    origin = rays[:, Ray.ORIGIN : Ray.ORIGIN + 3]
    direction = rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]
    backdrop = rays[:, Ray.BACKDROP : Ray.BACKDROP + 3]
    gain = rays[:, Ray.GAIN : Ray.GAIN + 3]

    contraction = Contraction(grid.space, origin, direction)
    step = STRIDE * float(grid.voxel)
    count = sum(shape_of(grid)) + int(2 / step)
    arc_lengths = (torch.arange(-count, count, device=rays.device) + rays[:, Ray.JITTER, None]) * step
    warped = contraction.warp(contraction.points(contraction.distance(arc_lengths)), arc_lengths)
    raw, coefficients = interpolate(grid, (warped - origin_of(grid)) / float(grid.voxel))

    past_near = arc_lengths >= contraction.arc_length(rays[:, Ray.NEAR, None])
    marched = past_near & (arc_lengths < contraction.last) & (raw > MIN_RAW_DENSITY)
    thickness = raw.relu() if grid.rule == RELU else softplus(raw)
    if grid.rule == SDF:  # a stride's thickness is softplus's rise over it, and only a shift has a gradient
        previous_raw = raw.detach().where(past_near, EMPTY).roll(1, 1)
        arc_lengths = arc_lengths - step / 2
        midpoints = contraction.points(contraction.distance(arc_lengths))
        middle_raw, coefficients = interpolate(grid, (midpoints - origin_of(grid)) / float(grid.voxel))
        shift = middle_raw - middle_raw.detach()
        thickness = (softplus(raw.detach() + shift) - softplus(previous_raw + shift)).relu()
    thickness = thickness * marched
    thickness = thickness * ((thickness - thickness.cumsum(1)).exp() > MIN_TRANSMITTANCE)
    before = (thickness - thickness.cumsum(1)).exp()  # the transmittance before each sample, and after it
    after = (-thickness.cumsum(1)).exp()
    weights = before - after
    transmittance = after[:, -1]

    by_channel = coefficients[..., : Voxel.SH_DC].unflatten(-1, (3, 8))
    view_dependent = (by_channel * harmonics(direction)[:, None, None]).sum(-1)
    constant = coefficients[..., Voxel.SH_DC : Voxel.SH_DC + 3] / math.sqrt(4 * math.pi)
    colours = (view_dependent + constant + 0.5).clamp(min=0)
    colour = gain * (weights[..., None] * colours).sum(1) + transmittance[:, None] * backdrop

    median = arc_lengths + step * ((before - 0.5) / weights.clamp(min=1e-12) - 0.5)
    crosses_half = (before >= 0.5) & (after < 0.5)
    depth = contraction.distance(median.minimum(contraction.last)).where(crosses_half, 0).sum(1)
    return Rendering(colour, transmittance, depth, weights, thickness, arc_lengths, contraction)


def loss(rendering: Rendering, rays: Tensor, objective: Objective) -> Tensor:
    """A Huber loss on colour, and the weighted priors."""
    weights = rendering.weights
    arc_lengths = rendering.arc_lengths
    transmittance = rendering.transmittance

    error = (rendering.colour - rays[:, Ray.TARGET : Ray.TARGET + 3]).abs()
    clipped = error.clamp(max=float(objective.huber))
    huber = (clipped * (error - clipped / 2)).sum()

    separations = (arc_lengths[0, :, None] - arc_lengths[0, None, :]).abs()
    squared_miss = (arc_lengths - rendering.contraction.arc_length(rays[:, Ray.SPARSE_DEPTH, None])) ** 2
    squared_scale = float(objective.sparse_depth_scale) ** 2
    depth_penalty = (weights * squared_miss / (squared_miss + squared_scale)).sum(1) + transmittance
    foreground_alpha = (weights * (arc_lengths < rendering.contraction.foreground_end)).sum(1)
    priors = {
        "distortion": ((weights @ separations) * weights).sum() / 2,
        "sparse_depth": depth_penalty[rays[:, Ray.SPARSE_DEPTH] > 0].sum(),
        "sparsity": (1 + 2 * rendering.thickness**2).log().sum(),
        "beta": ((foreground_alpha + BETA_FLOOR).log() + (1 - foreground_alpha + BETA_FLOOR).log()).sum(),
        "silhouette": ((transmittance - rays[:, Ray.MASK_TRANSMITTANCE]) ** 2).sum() / 2,
    }
    return huber + sum(float(getattr(objective, name)) * term for name, term in priors.items())


def total_variation(grid: Grid, tv_weights: TvWeights) -> Tensor:
    """Over every pair of occupied neighbours."""
    links = grid.links.view(shape_of(grid))
    density = grid.density.view(shape_of(grid))
    x = origin_of(grid)[0] + float(grid.voxel) * torch.arange(len(links), device=links.device)
    in_background = ((x > BACKGROUND_MIN_X) & bool(grid.space.shell))[:, None, None].expand_as(links)
    total = density.new_zeros(())
    for axis in range(3):
        rows = links.movedim(axis, 0)
        raw = density.movedim(axis, 0)
        pairs = (rows[1:] > 0) & (rows[:-1] > 0)
        density_term = ((raw[1:] - raw[:-1])[pairs] ** 2 + TV_DENSITY_EPSILON**2).sqrt()
        colour_change = grid.colours[rows[1:][pairs]] - grid.colours[rows[:-1][pairs]]
        colour_term = (colour_change.square().sum(1) + TV_COLOUR_EPSILON**2).sqrt()
        foreground = float(tv_weights.density) * density_term + float(tv_weights.colour) * colour_term
        background = (
            float(tv_weights.background_density) * density_term + float(tv_weights.background_colour) * colour_term
        )
        total = total + background.where(in_background.movedim(axis, 0)[1:][pairs], foreground).sum()
    return total


def sdf_regulariser_gradient(grid: Grid, regulariser: SdfRegulariser) -> Tensor:
    """The regulariser's gradient at each voxel near the surface of a signed distance.

    The eikonal term holds its slope at 1. Curvature diffuses from voxel to voxel as heat does, and only so fast across
    a crease: unlike a penalty on curvature, that leaves balls and tubes as thick as they are.
    """
    distance = (grid.density.view(shape_of(grid)) / -float(regulariser.sharpness)).requires_grad_()
    active = (grid.links.view(shape_of(grid)) > 0) & (distance.abs() < float(regulariser.reach))
    active &= torch.arange(active.shape[2], device=active.device) >= float(regulariser.ground)
    before = torch.stack([distance.roll(1, axis) for axis in range(3)])
    after = torch.stack([distance.roll(-1, axis) for axis in range(3)])

    slope = (after - before)[:, active].norm(dim=0) / 2
    (eikonal,) = torch.autograd.grad(((slope - 1) ** 2).sum() / 2, distance)

    laplacian = ((before + after).sum(0) - 6 * distance).detach()
    crease = float(regulariser.crease)
    flux = sum(
        (laplacian.roll(shift, axis) - laplacian).clamp(-crease, crease) * active.roll(shift, axis)
        for shift, axis in itertools.product((1, -1), range(3))
    )
    return (float(regulariser.eikonal) * eikonal + float(regulariser.smoothness) * flux) * active
