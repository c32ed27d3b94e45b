"""Trains the prop as an SDF against its photos, coarse to fine, with the opacity of NeuS (Wang et al., 2021).

The loss has colour and silhouette terms. With the eikonal and smoothness terms of the regulariser, plain paint is
spanned smoothly between silhouettes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plenoprop_kernels.maths.ray_sampling import draw_ray, tally_ray
from plenoprop_kernels.maths.sdf import eikonal_term, sdf_step
from plenoprop_kernels.sparse import make_optimiser_state, shape_of
from plenoprop_kernels.tables import LearningRates, Objective, Ray, SdfRegulariser, SdfState, Voxel, f32, u32

from ..field.model import Field
from ..field.ray_sampler import make_sampler, rebuild_inverse_cdf
from ..lattice import Lattice
from ..progress import Meter
from .narrow_band import HALF_WIDTH, make_band
from .pits import fill_pits
from .silhouettes import Silhouettes


@dataclass(frozen=True)
class Level:
    """Pairs are the values at its start and its end. Lengths are in its voxels."""

    factor: int  # fine voxels along the side of one of its voxels
    rounds: int  # after each, the narrow band is rebuilt round the surface
    steps: int  # in a round
    rays_per_area: float  # in a step, for each voxel of the surface's area
    learning_rate: tuple[float, float]
    sharpness: tuple[float, float]
    smoothness: tuple[float, float]
    crease: float  # the step in curvature past which smoothness pulls no harder
    silhouette_weight: float

    @property
    def cost(self) -> float:
        return self.rounds * self.steps * (self.rays_per_area + 0.15) / self.factor**2


COARSE = Level(
    factor=2,
    rounds=10,
    steps=30,
    rays_per_area=0.4,
    learning_rate=(0.25, 0.1),
    sharpness=(2, 3),
    smoothness=(0.03, 0.008),
    crease=0.15,
    silhouette_weight=0.5,
)
COARSEST = replace(COARSE, factor=4, rays_per_area=0.6)
FINE = Level(
    factor=1,
    rounds=3,
    steps=35,
    rays_per_area=0.3,
    learning_rate=(0.2, 0.04),
    sharpness=(2, 4),
    smoothness=(0.012, 0.008),
    crease=0.3,
    silhouette_weight=0.15,
)
SCHEDULES = {
    "draft": (COARSE, FINE),
    "standard": (replace(COARSEST, rounds=20), COARSE, FINE),
    "high": (replace(COARSEST, rounds=30), replace(COARSE, rounds=14), replace(FINE, rounds=4)),
}

COLOUR_ONLY_STEPS = 20  # before the surface moves
WARM_UP_STEPS = 10  # from then until it moves at the full rate
UPDATE_INTERVAL = 10  # steps between updates of the ray sampler, and of the smoothness scale
MIN_RAYS = 2048  # in a step
PATCH = 16  # rays that are drawn together
MIN_WEIGHT = 1 / 32  # for Russian roulette
HUBER = 0.3  # the colour error past which the loss is linear

COLOUR_RATE = 0.15, 0.025  # at a level's start and its end
HARMONIC_RATE = 0.4  # of the colour's
HARMONIC_DECAY = 0.5  # of the colour's rate

EIKONAL_WEIGHT = 0.02
REGULARISER_REACH = 2.2  # voxels from the surface
ADAM_EPSILON = 1e-4
USUAL_RMS_ERROR = 0.06  # of colour
SMOOTHNESS_SCALES = 0.25, 2.0  # smoothness follows the squared error that is left, within these multiples
DETAIL_TOLERANCE = 1.0  # coarse voxels: where a level moves the surface much further, the fine relief is dropped


def log_lerp(ends: tuple[float, float], fraction: float) -> float:
    start, end = ends
    return float(start * (end / start) ** fraction)


class SdfTrainer:
    """Trains one level. `progress` runs from 0 to 1 over it."""

    def __init__(self, band: Field, lattice: Lattice, silhouettes: Silhouettes, level: Level) -> None:
        self.band = band
        self.lattice = lattice
        self.silhouettes = silhouettes
        self.level = level
        self.device = band.device
        self.sharpness = level.sharpness[0]
        self.steps_taken = 0
        self.smoothness_scale = 1.0

        area = max(1, (len(band.row_cells) - 1) / (2 * HALF_WIDTH + 2))
        ray_count = max(MIN_RAYS, int(level.rays_per_area * area))
        self.rays = self.device.zeros(ray_count, Ray.COLUMNS)
        self.rays_per_area = ray_count / area  # the regulariser is scaled by it, to pull as hard against any batch
        no_sparse_depths = np.zeros((0, 4), np.float32)
        self.sampler = make_sampler(self.device, silhouettes.cameras, no_sparse_depths, ray_count)
        self.optimiser = make_optimiser_state(self.device, band.row_cells)
        self.sdf_state = self.device.zeros(len(band.row_cells), SdfState.COLUMNS)

    def rebuild_band(self, sharpness: float) -> None:
        """Each voxel that stays keeps its colour and its moments."""
        old_grid = self.band.grid
        colour_moments = self.optimiser.gradient[:, Voxel.COLOUR_MOMENT].clone()
        del self.optimiser
        raw_density = old_grid.density.view(shape_of(old_grid)).mul_(sharpness / self.sharpness)
        self.band = make_band(self.device, self.lattice, raw_density, sharpness)
        self.sharpness = sharpness
        old_rows = old_grid.links[self.band.row_cells]
        torch.index_select(old_grid.colours, 0, old_rows, out=self.band.grid.colours)
        del old_grid, raw_density
        self.optimiser = make_optimiser_state(self.device, self.band.row_cells)
        self.sdf_state = self.sdf_state[old_rows]
        self.optimiser.gradient[:, Voxel.COLOUR_MOMENT] = colour_moments[old_rows]

    def forward_backward(self) -> None:
        """Draw a batch of rays, accumulate their gradients, and note their errors in the error map."""
        count = len(self.rays)
        views = self.silhouettes.views
        self.device.each(draw_ray, count, count, 0, PATCH, self.steps_taken, views, self.sampler, self.rays)
        objective = Objective(huber=f32(HUBER), silhouette=f32(self.level.silhouette_weight))
        self.device.forward_backward(self.band.grid, self.optimiser, objective, MIN_WEIGHT, self.rays)
        self.device.each(tally_ray, count, self.sampler, self.rays)

    def update_smoothness_scale(self) -> None:
        """From the colour error of the rays that are opaque both in the mask and as rendered."""
        opaque = self.rays[(self.rays[:, Ray.MASK_TRANSMITTANCE] == 0) & (self.rays[:, Ray.TRANSMITTANCE] < 0.1)]
        error = opaque[:, Ray.COLOUR : Ray.COLOUR + 3] - opaque[:, Ray.TARGET : Ray.TARGET + 3]
        scale = error.square().mean() / USUAL_RMS_ERROR**2
        self.smoothness_scale = float(scale.nan_to_num(1).clamp(*SMOOTHNESS_SCALES))

    def step_distances(self, progress: float) -> None:
        warm_up = min(1, (self.steps_taken - COLOUR_ONLY_STEPS) / WARM_UP_STEPS)
        smoothness = log_lerp(self.level.smoothness, progress) * self.smoothness_scale
        regulariser = SdfRegulariser(
            sharpness=f32(self.sharpness),
            reach=f32(REGULARISER_REACH),
            ground=f32((self.silhouettes.ground - self.lattice.low[2]) / self.lattice.cell),
            crease=f32(self.level.crease),
            rate=f32(log_lerp(self.level.learning_rate, progress) * warm_up),
            eikonal=f32(self.rays_per_area * EIKONAL_WEIGHT),
            smoothness=f32(self.rays_per_area * smoothness),
            floor=f32(self.rays_per_area * ADAM_EPSILON),
        )
        voxel_count = len(self.band.row_cells) - 1
        for kernel in (eikonal_term, sdf_step):
            self.device.each(kernel, voxel_count, self.band.grid, self.optimiser, regulariser, self.sdf_state)

    def step_colours(self, progress: float, colour_only: bool) -> None:
        base_rate = log_lerp(COLOUR_RATE, progress)
        if colour_only:
            base_rate *= 2
        harmonic_rate = 0 if colour_only else base_rate * HARMONIC_RATE
        decay = f32(base_rate * HARMONIC_DECAY)
        rates = LearningRates(f32(0), f32(base_rate), f32(harmonic_rate), decay, decay, u32(0))
        self.device.rmsprop_step(self.band.grid, self.optimiser, rates)

    def step(self, progress: float) -> None:
        if self.steps_taken % UPDATE_INTERVAL == 0:
            offset = self.steps_taken * 0.0618034 % 1  # it advances by the golden ratio at each update
            rebuild_inverse_cdf(self.sampler, self.silhouettes.importance, offset)
        self.steps_taken += 1
        colour_only = self.steps_taken <= COLOUR_ONLY_STEPS
        self.forward_backward()
        if self.steps_taken % UPDATE_INTERVAL == 0:
            self.update_smoothness_scale()
        if not colour_only:
            self.step_distances(progress)
        self.step_colours(progress, colour_only)

    def run(self, meter: Meter) -> Tensor:
        """Returns the signed distance on the whole lattice, in its voxels."""
        for _ in range(COLOUR_ONLY_STEPS):
            self.step(0)
        for number, progress in enumerate(np.linspace(0, 1, self.level.rounds * self.level.steps).tolist()):
            if number and number % self.level.steps == 0:
                self.rebuild_band(log_lerp(self.level.sharpness, progress))
            self.step(progress)
            meter.advance(progress)
        return self.band.grid.density.view(self.lattice.shape) / -self.sharpness


def upsample_with_detail(fine: Tensor, before: Tensor, after: Tensor, factor: int) -> Tensor:
    """A coarse level's result on the fine lattice, with what that level could not hold put back.

    That is thin parts, and fine relief wherever the level found the surface about right. `before` is `fine`
    downsampled, and `after` is what training made of that.
    """

    def upsampled(coarse: Tensor) -> Tensor:
        return functional.interpolate(coarse[None, None], fine.shape, mode="trilinear")[0, 0]

    limit = float(before.max())
    detail_weight = (-(((after.clamp(-limit, limit) - before) / DETAIL_TOLERANCE) ** 2)).exp()
    detail = upsampled(before).mul_(-factor).add_(fine)
    result = upsampled(after).mul_(factor).addcmul_(upsampled(detail_weight), detail)
    del detail
    # Thin parts are inside on the fine lattice, with no coarse voxel inside near them.
    thin_parts = upsampled(functional.max_pool3d(-before[None], 3, 1, 1)[0] * factor).maximum(fine)
    return torch.minimum(result, thin_parts)


def refine(
    distances: Tensor, lattice: Lattice, silhouettes: Silhouettes, levels: tuple[Level, ...], meter: Meter
) -> Tensor:
    """From distances in cells to better ones. The last level is not downsampled."""
    costs = [level.cost for level in levels]
    milestones = np.cumsum([0, *costs]) / sum(costs)

    def train(initial: Tensor, level_lattice: Lattice, number: int) -> Tensor:
        level = levels[number]
        sharpness = level.sharpness[0]
        band = make_band(silhouettes.device, level_lattice, initial * -sharpness, sharpness)
        trainer = SdfTrainer(band, level_lattice, silhouettes, level)
        del band  # so that the trainer can free it
        return trainer.run(meter.part(milestones[number], milestones[number + 1], meter.detail))

    distances = fill_pits(distances, lattice, silhouettes)
    ground_layer = max(0, math.ceil((silhouettes.ground - lattice.low[2]) / lattice.cell))
    above_ground = np.s_[..., ground_layer:]
    for number, level in enumerate(levels[:-1]):
        before = functional.avg_pool3d(distances[None, None], level.factor)[0, 0] / level.factor
        after = train(before, lattice.downsampled(level.factor), number)
        distances[above_ground] = upsample_with_detail(distances, before, after, level.factor)[above_ground]
    return train(distances, lattice, len(levels) - 1)
