"""RMSProp on one touched voxel, with one second moment for its density and one for all its colour."""

import math

from ..layout import ONE, ZERO, Array, Grid, Index, Learning, Rates, Real, Voxel, f32, u32
from .lens import dot, read
from .primitives import load, pack, store
from .shading import base_lanes

MEMORY = f32(0.95)
EPSILON = f32(1e-14)


def normaliser(row: Array, column: int, squared: Real) -> Real:
    moment = squared if row[column] == ZERO else MEMORY * row[column] + (ONE - MEMORY) * squared
    row[column] = moment
    return ONE / math.sqrt(moment + EPSILON)


def step_density(v: Index, grid: Grid, learning: Learning, rates: Rates) -> None:
    """Also sets the size of the colour's step. Every harmonic has the constant one's mean square."""
    row = learning.gradient[v]
    base, push = read(row, Voxel.BASE), row[Voxel.DENSITY]
    row[Voxel.COLOUR_STEP] = normaliser(row, Voxel.COLOUR_MOMENT, dot(base, base) * f32(1 / 3))
    grid.density[learning.places[v]] -= rates.density * push * normaliser(row, Voxel.DENSITY_MOMENT, push * push)
    learning.seen[v] = max(learning.seen[v], learning.touched[v])
    learning.touched[v] = 0


def step_view(v: Index, column: int, colours: Array, gradient: Array, step: Real, decay: Real) -> None:
    slope = load(gradient, v, column)
    store(colours, v, column, load(colours, v, column) * (ONE - decay) - slope * step)
    store(gradient, v, column, slope * ZERO)


def step_colour(v: Index, grid: Grid, learning: Learning, rates: Rates) -> None:
    colours, gradient = grid.colours, learning.gradient
    decay = rates.decay if u32(learning.places[v]) < rates.background else rates.background_decay
    size = gradient[v, Voxel.COLOUR_STEP]
    step_view(v, Voxel.RED, colours, gradient, rates.harmonic * size, decay)
    step_view(v, Voxel.GREEN, colours, gradient, rates.harmonic * size, decay)
    step_view(v, Voxel.BLUE, colours, gradient, rates.harmonic * size, decay)
    slope, step = load(gradient, v, Voxel.BASE), rates.base * size
    store(colours, v, Voxel.BASE, load(colours, v, Voxel.BASE) - slope * base_lanes(step, step, step, ZERO))
    store(gradient, v, Voxel.BASE, slope * pack((ZERO, ZERO, ZERO, ZERO, ONE, ONE, ONE, ZERO)))
