"""Trains the prop as a signed distance against its photos, so that plain paint is spanned smoothly between outlines."""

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
from ..progress import Meter
from .narrow_band import WIDTH, make_band
from .pits import without_pits
from .silhouettes import Silhouettes
from .volume import Lattice


@dataclass(frozen=True)
class Level:
    """Pairs are the values at its start and its end. Lengths are in its own voxels."""

    shrink: int  # fine voxels along the side of one of its own
    rounds: int  # after each, the band is laid round the surface again
    steps: int
    rays: float  # in a step, for each voxel of the surface's area
    rate: tuple[float, float]
    sharpness: tuple[float, float]
    smoothness: tuple[float, float]
    crease: float
    outline: float

    @property
    def cost(self) -> float:
        return self.rounds * self.steps * (self.rays + 0.15) / self.shrink**2


ROUGH = Level(2, 10, 30, 0.4, (0.25, 0.1), (2, 3), (0.03, 0.008), 0.15, 0.5)
FINE = Level(1, 3, 35, 0.3, (0.2, 0.04), (2, 4), (0.012, 0.008), 0.3, 0.15)
PLANS = {
    "draft": (ROUGH, FINE),
    "standard": (replace(ROUGH, shrink=4, rays=0.6, rounds=24), replace(ROUGH, rounds=12), replace(FINE, rounds=4)),
    "high": (replace(ROUGH, shrink=4, rays=0.6, rounds=30), replace(ROUGH, rounds=20), replace(FINE, rounds=8)),
}
COLOUR_RATE = 0.15, 0.025
HARMONIC_RATE, DECAY = 0.4, 0.5
EIKONAL, REACH, FLOOR = 0.02, 2.2, 1e-4
DOUBT = 0.25, 2.0  # the priors follow the squared error that is left, within these multiples
AGREEMENT = 1.0  # voxels
PAINTING_STEPS, WARMING_STEPS = 20, 10  # before the surface moves, and until it moves at the full rate
MIN_WEIGHT, PATCH = 1 / 32, 16
HUBER, USUAL_NOISE = 0.3, 0.06


def between(ends: tuple[float, float], done: float) -> float:
    return float(ends[0] * (ends[1] / ends[0]) ** done)


class SdfTrainer:
    """Trains one level."""

    def __init__(self, band: Field, lattice: Lattice, photos: Silhouettes, level: Level) -> None:
        self.band, self.lattice, self.photos, self.level, self.device = band, lattice, photos, level, band.device
        self.sharpness, self.steps, self.doubt = level.sharpness[0], 0, 1.0
        area = max(1, (len(band.row_cells) - 1) / (2 * WIDTH + 2))
        self.rays = self.device.zeros(max(2048, int(level.rays * area)), Ray.COLUMNS)
        self.density = len(self.rays) / area  # the priors are scaled by it, to pull as hard against any batch
        self.sampler = make_sampler(self.device, photos.cameras, np.zeros((0, 4), np.float32), len(self.rays))
        self.optimiser = make_optimiser_state(self.device, band.row_cells)
        self.shape = self.device.zeros(len(band.row_cells), SdfState.COLUMNS)

    def lay_band(self, sharpness: float) -> None:
        """Each voxel that stays keeps its colour and its moments."""
        old, moments = self.band.grid, self.optimiser.gradient[:, Voxel.COLOUR_MOMENT].clone()
        del self.optimiser
        raw = old.density.view(shape_of(old)).mul_(sharpness / self.sharpness)
        self.band, self.sharpness = make_band(self.device, self.lattice, raw, sharpness), sharpness
        rows = old.links[self.band.row_cells]
        torch.index_select(old.colours, 0, rows, out=self.band.grid.colours)
        del old, raw
        self.optimiser, self.shape = make_optimiser_state(self.device, self.band.row_cells), self.shape[rows]
        self.optimiser.gradient[:, Voxel.COLOUR_MOMENT] = moments[rows]

    def step(self, done: float) -> None:
        device, grid, level, count = self.device, self.band.grid, self.level, len(self.rays)
        if self.steps % 10 == 0:
            rebuild_inverse_cdf(self.sampler, self.photos.importance, self.steps * 0.0618034 % 1)
        self.steps += 1
        moving = self.steps > PAINTING_STEPS
        device.each(draw_ray, count, count, 0, PATCH, self.steps, self.photos.views, self.sampler, self.rays)
        objective = Objective(huber=f32(HUBER), silhouette=f32(level.outline))
        device.forward_backward(grid, self.optimiser, objective, MIN_WEIGHT, self.rays)
        device.each(tally_ray, count, self.sampler, self.rays)
        if self.steps % 10 == 0:
            solid = self.rays[(self.rays[:, Ray.MASK_TRANSMITTANCE] == 0) & (self.rays[:, Ray.TRANSMITTANCE] < 0.1)]
            error = solid[:, Ray.COLOUR : Ray.COLOUR + 3] - solid[:, Ray.TARGET : Ray.TARGET + 3]
            self.doubt = float((error.square().mean() / USUAL_NOISE**2).nan_to_num(1).clamp(*DOUBT))
        if moving:
            rate = between(level.rate, done) * min(1, (self.steps - PAINTING_STEPS) / WARMING_STEPS)
            weights = (
                self.density * weight for weight in (EIKONAL, between(level.smoothness, done) * self.doubt, FLOOR)
            )
            ground = (self.photos.ground - self.lattice.low[2]) / self.lattice.cell
            regulariser = SdfRegulariser(*map(f32, (self.sharpness, REACH, ground, level.crease, rate, *weights)))
            for item in (eikonal_term, sdf_step):
                device.each(item, len(self.band.row_cells) - 1, grid, self.optimiser, regulariser, self.shape)
        colour = between(COLOUR_RATE, done) * (1 if moving else 2)
        harmonic, decay = f32(colour * HARMONIC_RATE * moving), f32(colour * DECAY)
        device.rmsprop_step(grid, self.optimiser, LearningRates(f32(0), f32(colour), harmonic, decay, decay, u32(0)))

    def run(self, meter: Meter) -> Tensor:
        """Returns the signed distance on the whole lattice, in its voxels."""
        for _ in range(PAINTING_STEPS):
            self.step(0)
        for number, done in enumerate(np.linspace(0, 1, self.level.rounds * self.level.steps).tolist()):
            if number and number % self.level.steps == 0:
                self.lay_band(between(self.level.sharpness, done))
            self.step(done)
            meter.advance(done)
        return self.band.grid.density.view(self.lattice.shape) / -self.sharpness


def with_detail(fine: Tensor, before: Tensor, after: Tensor, shrink: int) -> Tensor:
    """A coarse level's result on the fine lattice, with what that level could not hold put back.

    That is thin parts, and fine relief wherever the level found the surface about right.
    """

    def enlarged(coarse: Tensor) -> Tensor:
        return functional.interpolate(coarse[None, None], fine.shape, mode="trilinear")[0, 0]

    limit = float(before.max())
    agreement = (-(((after.clamp(-limit, limit) - before) / AGREEMENT) ** 2)).exp()
    result = enlarged(after).mul_(shrink).addcmul_(enlarged(agreement), enlarged(before).mul_(-shrink).add_(fine))
    return torch.minimum(result, enlarged(functional.max_pool3d(-before[None], 3, 1, 1)[0] * shrink).maximum(fine))


def refine(distances: Tensor, lattice: Lattice, photos: Silhouettes, levels: tuple[Level, ...], meter: Meter) -> Tensor:
    """From distances in cells to better ones. The last level has no shrink."""
    shares = np.cumsum([0, *(level.cost for level in levels)]) / sum(level.cost for level in levels)

    def train(start: Tensor, own: Lattice, number: int) -> Tensor:
        level = levels[number]
        band = make_band(photos.device, own, start * -level.sharpness[0], level.sharpness[0])
        sculptor = SdfTrainer(band, own, photos, level)
        del band
        return sculptor.run(meter.part(shares[number], shares[number + 1], meter.detail))

    distances = without_pits(distances, lattice, photos)
    for number, level in enumerate(levels[:-1]):
        before = functional.avg_pool3d(distances[None, None], level.shrink)[0, 0] / level.shrink
        after = train(before, lattice.shrunk(level.shrink), number)
        grounded = max(0, math.ceil((photos.ground - lattice.low[2]) / lattice.cell))
        distances[..., grounded:] = with_detail(distances, before, after, level.shrink)[..., grounded:]
    return train(distances, lattice, len(levels) - 1)
