"""The weights of the losses, and the learning rates.

Total variation, Cauchy sparsity and the beta prior are as in Plenoxels (Fridovich-Keil et al. 2022), and the distortion
loss is from mip-NeRF 360 (Barron et al. 2022). Lengths are in the field's units, so one set serves props of any size.
"""

from dataclasses import dataclass

from plenoprop_kernels.sparse import background_start
from plenoprop_kernels.tables import Grid, LearningRates, Objective, Space, TvWeights, f32

from .schedule import Phase

SH_RATE_RATIO = 0.4  # the view-dependent harmonics' learning rate, against the colour rate
SPARSE_DEPTH_WEIGHT = 0.2
SPARSE_DEPTH_SCALE = 2  # voxels from a sparse point, at which half of its penalty applies
SPARSITY_WEIGHT = 1e-5
BETA_WEIGHT = 4e-4


@dataclass(frozen=True)
class Priors:
    distortion: float
    sh_decay: float  # weight decay of the view-dependent harmonics, against the colour rate
    density_tv: float
    colour_tv: float


# The fewer directions a point is seen from, the more has to be assumed of it.
FOREGROUND_PRIORS = Priors(distortion=0.015, sh_decay=0.2, density_tv=2e-4, colour_tv=0)
BACKGROUND_PRIORS = Priors(distortion=FOREGROUND_PRIORS.distortion, sh_decay=2, density_tv=1e-3, colour_tv=1e-4)
FORWARD_FACING_PRIORS = Priors(distortion=0.04, sh_decay=1.5, density_tv=3e-3, colour_tv=2e-3)


def priors_for(space: Space) -> Priors:
    return FORWARD_FACING_PRIORS if space.depth else FOREGROUND_PRIORS


def objective_for(grid: Grid, warmed_up: bool) -> Objective:
    """The beta prior hardens whatever it finds, so it waits until the warm-up has found the rough shape."""
    return Objective(
        huber=f32(1),
        distortion=f32(priors_for(grid.space).distortion),
        sparse_depth=f32(SPARSE_DEPTH_WEIGHT),
        sparse_depth_scale=f32(SPARSE_DEPTH_SCALE * grid.voxel),
        sparsity=f32(SPARSITY_WEIGHT),
        beta=f32(BETA_WEIGHT if warmed_up and grid.space.shell else 0),
    )


def tv_weights_for(grid: Grid, rays_per_voxel: float) -> TvWeights:
    """Scaled by the rays cast for each voxel that is smoothed, so that it pulls as hard on any grid and batch."""
    priors = priors_for(grid.space)
    return TvWeights(
        density=f32(priors.density_tv * rays_per_voxel),
        colour=f32(priors.colour_tv * rays_per_voxel),
        background_density=f32(BACKGROUND_PRIORS.density_tv * rays_per_voxel),
        background_colour=f32(BACKGROUND_PRIORS.colour_tv * rays_per_voxel),
    )


def learning_rates_at(phase: Phase, fraction: float, grid: Grid) -> LearningRates:
    """They fall exponentially with the fraction of the phase that is done."""
    annealing = phase.final_rate_ratio**fraction
    colour_rate = phase.colour_rate * annealing
    min_sh_decay = phase.min_sh_decay if grid.space.shell else 0
    sh_decay = max(priors_for(grid.space).sh_decay, min_sh_decay)
    return LearningRates(
        density=f32(phase.density_rate * annealing),
        base=f32(colour_rate),
        harmonic=f32(colour_rate * SH_RATE_RATIO),
        decay=f32(colour_rate * sh_decay),
        background_decay=f32(colour_rate * BACKGROUND_PRIORS.sh_decay),
        background=background_start(grid),
    )
