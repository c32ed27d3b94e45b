"""The weights of the losses. Lengths are in the field's units, so one set serves props of any size."""

from dataclasses import dataclass

from plenoprop_kernels.sparse import background_start
from plenoprop_kernels.tables import Grid, LearningRates, Objective, Space, TvWeights, f32

from .schedule import Phase

HARMONIC_RATE = 0.4  # against the colour rate


@dataclass(frozen=True)
class Priors:
    distortion: float
    decay: float  # of view dependence, against the colour rate
    density_variation: float
    colour_variation: float


# The fewer directions a point is seen from, the more has to be assumed of it.
ALL_ROUND = Priors(0.015, 0.2, 2e-4, 0)
BACKGROUND = Priors(ALL_ROUND.distortion, 2, 1e-3, 1e-4)
ONE_SIDED = Priors(0.04, 1.5, 3e-3, 2e-3)
SPARSE_DEPTH, ANCHOR_REACH = 0.2, 2  # the reach is in voxels
SPARSITY, BETA = 1e-5, 4e-4


def priors_for(space: Space) -> Priors:
    return ONE_SIDED if space.depth else ALL_ROUND


def objective_for(grid: Grid, settled: bool) -> Objective:
    """The beta prior hardens whatever it finds, so it waits until the rough shape has `settled`."""
    return Objective(
        huber=f32(1),
        distortion=f32(priors_for(grid.space).distortion),
        sparse_depth=f32(SPARSE_DEPTH),
        sparse_depth_scale=f32(ANCHOR_REACH * grid.voxel),
        sparsity=f32(SPARSITY),
        beta=f32(BETA if settled and grid.space.shell else 0),
    )


def variation_for(grid: Grid, rays_per_voxel: float) -> TvWeights:
    """Scaled by the rays cast for each voxel that is smoothed, so that it pulls as hard on any grid and batch."""
    weights = [(priors.density_variation, priors.colour_variation) for priors in (priors_for(grid.space), BACKGROUND)]
    return TvWeights(*(f32(weight * rays_per_voxel) for pair in weights for weight in pair))


def rates_at(phase: Phase, done: float, grid: Grid) -> LearningRates:
    fade = phase.fade**done
    colour = phase.colour_rate * fade
    steps = phase.density_rate * fade, colour, colour * HARMONIC_RATE
    decays = max(priors_for(grid.space).decay, phase.matte if grid.space.shell else 0), BACKGROUND.decay
    density, base, harmonic, decay, background_decay = map(f32, (*steps, *(colour * own for own in decays)))
    return LearningRates(density, base, harmonic, decay, background_decay, background_start(grid))
