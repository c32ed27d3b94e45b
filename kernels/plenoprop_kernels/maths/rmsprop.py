"""RMSProp on one touched voxel, with one second moment for its density and one for all its colour."""

import math

from ..tables import ONE, ZERO, Array, Grid, Index, LearningRates, OptimiserState, Real, Voxel, f32, u32
from .lens import dot, read
from .primitives import load, pack, store
from .shading import base_lanes

MEMORY = f32(0.95)
EPSILON = f32(1e-14)


def normaliser(row: Array, column: int, squared: Real) -> Real:
    moment = squared if row[column] == ZERO else MEMORY * row[column] + (ONE - MEMORY) * squared
    row[column] = moment
    return ONE / math.sqrt(moment + EPSILON)


def step_density(v: Index, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
    """Also sets the size of the colour's step. Every harmonic has the constant one's mean square."""
    row = optimiser.gradient[v]
    base, push = read(row, Voxel.SH_DC), row[Voxel.DENSITY]
    row[Voxel.COLOUR_STEP] = normaliser(row, Voxel.COLOUR_MOMENT, dot(base, base) * f32(1 / 3))
    grid.density[optimiser.row_cells[v]] -= rates.density * push * normaliser(row, Voxel.DENSITY_MOMENT, push * push)
    optimiser.max_weight[v] = max(optimiser.max_weight[v], optimiser.touched[v])
    optimiser.touched[v] = 0


def step_view(v: Index, column: int, colours: Array, gradient: Array, step: Real, decay: Real) -> None:
    slope = load(gradient, v, column)
    store(colours, v, column, load(colours, v, column) * (ONE - decay) - slope * step)
    store(gradient, v, column, slope * ZERO)


def step_colour(v: Index, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
    colours, gradient = grid.colours, optimiser.gradient
    decay = rates.decay if u32(optimiser.row_cells[v]) < rates.background else rates.background_decay
    size = gradient[v, Voxel.COLOUR_STEP]
    step_view(v, Voxel.RED, colours, gradient, rates.harmonic * size, decay)
    step_view(v, Voxel.GREEN, colours, gradient, rates.harmonic * size, decay)
    step_view(v, Voxel.BLUE, colours, gradient, rates.harmonic * size, decay)
    slope, step = load(gradient, v, Voxel.SH_DC), rates.base * size
    store(colours, v, Voxel.SH_DC, load(colours, v, Voxel.SH_DC) - slope * base_lanes(step, step, step, ZERO))
    store(gradient, v, Voxel.SH_DC, slope * pack((ZERO, ZERO, ZERO, ZERO, ONE, ONE, ONE, ZERO)))
