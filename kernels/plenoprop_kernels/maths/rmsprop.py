"""RMSProp (Tieleman and Hinton 2012) on one touched voxel, with one second moment for density and one for colour."""

import math

from ..tables import ONE, ZERO, Array, Grid, Index, LearningRates, OptimiserState, Real, Voxel, f32, u32
from .primitives import load, pack, store
from .shading import dc_lanes
from .vectors import dot, read

MOMENT_DECAY = f32(0.95)
EPSILON = f32(1e-14)


def update_moment(row: Array, column: int, squared: Real) -> Real:
    """Take a squared gradient into a second moment, which starts at the first one. Returns its reciprocal root."""
    moment = squared if row[column] == ZERO else MOMENT_DECAY * row[column] + (ONE - MOMENT_DECAY) * squared
    row[column] = moment
    return ONE / math.sqrt(moment + EPSILON)


def step_density(v: Index, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
    """Also sets the size of the colour's step. Every harmonic has the constant one's mean square."""
    row = optimiser.gradient[v]
    d_dc = read(row, Voxel.SH_DC)
    d_density = row[Voxel.DENSITY]
    row[Voxel.COLOUR_STEP] = update_moment(row, Voxel.COLOUR_MOMENT, dot(d_dc, d_dc) * f32(1 / 3))
    cell = optimiser.row_cells[v]
    grid.density[cell] -= rates.density * d_density * update_moment(row, Voxel.DENSITY_MOMENT, d_density * d_density)
    optimiser.max_weight[v] = max(optimiser.max_weight[v], optimiser.touched[v])
    optimiser.touched[v] = 0


def step_harmonics(v: Index, column: int, colours: Array, gradient: Array, step: Real, decay: Real) -> None:
    """Step one channel's view-dependent harmonics, with weight decay, and clear their gradient."""
    d_harmonics = load(gradient, v, column)
    store(colours, v, column, load(colours, v, column) * (ONE - decay) - d_harmonics * step)
    store(gradient, v, column, d_harmonics * ZERO)


def step_colour(v: Index, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
    colours = grid.colours
    gradient = optimiser.gradient
    decay = rates.decay if u32(optimiser.row_cells[v]) < rates.background else rates.background_decay
    scale = gradient[v, Voxel.COLOUR_STEP]
    step_harmonics(v, Voxel.RED, colours, gradient, rates.harmonic * scale, decay)
    step_harmonics(v, Voxel.GREEN, colours, gradient, rates.harmonic * scale, decay)
    step_harmonics(v, Voxel.BLUE, colours, gradient, rates.harmonic * scale, decay)
    d_dc = load(gradient, v, Voxel.SH_DC)
    step = rates.base * scale
    store(colours, v, Voxel.SH_DC, load(colours, v, Voxel.SH_DC) - d_dc * dc_lanes(step, step, step, ZERO))
    # Clear the gradients, and keep the moments and the step that share their block.
    store(gradient, v, Voxel.SH_DC, d_dc * pack((ZERO, ZERO, ZERO, ZERO, ONE, ONE, ONE, ZERO)))
