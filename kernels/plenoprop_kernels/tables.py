"""The arguments that kernels take, and the meaning of each table's columns.

Callers fill these with tensors; a driver hands them to the maths as arrays. The CUDA compiler cannot
build a named tuple inside a kernel, so values that pass between the maths' functions are plain tuples.
"""

from typing import Any, NamedTuple

import numpy as np

Array = Any
Real = Any  # float32. A bare Python float would widen the arithmetic round it to float64.
Index = Any
Vector = tuple[Real, Real, Real]

f32, i64, u32 = np.float32, np.int64, np.uint32
ZERO: Real = f32(0)
HALF: Real = f32(0.5)
ONE: Real = f32(1)
TWO: Real = f32(2)

# Rules of opacity: softplus of the density; ReLU, as in svox2; and NeuS's, where the density is a signed distance.
SOFTPLUS, RELU, SDF = 0.0, 1.0, 2.0
UNKNOWN_ALPHA = 1  # the level that marks a pixel which training must not look at

STRIDE = 0.75  # voxels between a ray's samples
EMPTY = -12.0  # raw density where the grid has no voxel
FAINT = -7.0  # raw density under which a sample counts as clear
DARK = 5e-3  # light left at which a ray ends
BRICK = 2  # cells along the side of one entry of Grid.skip_grid
TILE = 16  # pixels along the side of the squares that training rays are drawn from
LANES = 8
APART = 1.4  # from the foreground's centre to the background's edge, on the lattice
DIVIDE = (1 + APART) / 2  # the x that parts them
BETA_FLOOR = 0.01  # keeps the beta prior's logarithms finite
DENSITY_KNEE, COLOUR_KNEE = 1.0, 0.05  # differences under which total variation is smooth


class Voxel:
    """Columns of Grid.colours and OptimiserState.gradient: four blocks of LANES, two cache lines in all."""

    RED, GREEN, BLUE = 0, 8, 16  # each channel's eight view-dependent harmonics
    SH_DC = 24  # the three constant harmonics
    DENSITY, COLOUR_MOMENT, DENSITY_MOMENT, COLOUR_STEP = 27, 28, 29, 30  # in the gradient alone
    COLUMNS = 32


class Camera:
    """Columns of a camera table. Axes are OpenCV's, and the first pixel's centre is (0.5, 0.5)."""

    RIGHT, DOWN, FORWARD, POSITION = 0, 3, 6, 9
    FX, FY, CX, CY, K1, K2, K3, P1, P2, WIDTH, HEIGHT = 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22
    NEAR = 23  # distance at which its rays start
    REACH = 24  # squared radius, before distortion, past which nothing can be in the picture
    COLUMNS = 25


class Ray:
    """Columns of a ray table: what a ray is given, then what tracing leaves."""

    ORIGIN, DIRECTION, NEAR = 0, 3, 6
    JITTER, PHASE = 7, 8  # in [0, 1): where samples fall, and which faint ones are kept
    BACKDROP, GAIN, TARGET = 9, 12, 15
    SPARSE_DEPTH = 18  # distance to a known point on the surface, or 0
    COLOUR_GRADIENT, TRANSMITTANCE_GRADIENT = 19, 22  # gradients from a loss that the kernels do not know
    MASK_TRANSMITTANCE = 23  # the light that its mask lets through
    COLOUR, TRANSMITTANCE, DEPTH, SAMPLE_COUNT = 24, 27, 28, 29
    COLUMNS = 30


class Sample:
    """Columns of a ray's kept samples. Compositing replaces COLOUR by its gradient and fills PUSH."""

    POINT, PLACE, WEIGHT, ALPHA, TRANSMITTANCE, COLOUR, DENSITY_GRADIENT = 0, 3, 4, 5, 6, 7, 10
    SHARE = 11  # how many samples it stands for
    SLOPE = 12  # of its optical thickness, against raw density
    COLUMNS = 13


class SdfState:
    """Columns of the table that training a signed distance keeps, with a row for each voxel."""

    PULL = 0  # the eikonal term's gradient against its slope
    BEND, NEAR = 3, 4  # its Laplacian; and 1 if it is within reach of the surface
    MEAN, SQUARE = 5, 6  # Adam's moments
    COLUMNS = 8


class Space(NamedTuple):
    """How space is warped onto the lattice, which `maths.space` describes. All zeros is a plain box."""

    shell: Real = ZERO  # 360°: the thickness that all beyond `spread` folds into, against that radius
    spread: Real = ZERO  # 360°: the radius within which the background is not folded
    zoom: Real = ZERO  # the warped length of `spread`; facing forward, of a unit of x / z
    depth: Real = ZERO  # facing forward: the warped length from z = 1 to infinity


class Grid(NamedTuple):
    links: Array  # per lattice point, its row in `colours`; row 0 stands for empty
    density: Array  # per lattice point, before activation
    skip_grid: Array  # per brick, the Chebyshev distance in bricks to the nearest one that is occupied
    colours: Array
    size_x: Index
    size_y: Index
    size_z: Index
    origin_x: Real
    origin_y: Real
    origin_z: Real
    voxel: Real
    rule: Real  # what turns density into opacity
    space: Space


class OptimiserState(NamedTuple):
    gradient: Array
    touched: Array  # per row, 1 + 254 times the largest weight in this step; 0 if untouched
    max_weight: Array  # the same, over many steps
    row_cells: Array  # per row, its index in Grid.density


class Objective(NamedTuple):
    huber: Real = ZERO  # colour error past which the loss is linear
    distortion: Real = ZERO
    sparse_depth: Real = ZERO
    sparse_depth_scale: Real = ONE  # distance from a known point at which half of its penalty applies
    sparsity: Real = ZERO
    beta: Real = ZERO
    silhouette: Real = ZERO


class TvWeights(NamedTuple):
    """Weights of total variation."""

    density: Real
    colour: Real
    background_density: Real
    background_colour: Real


class SdfRegulariser(NamedTuple):
    """The priors on a signed distance, and its step. Lengths are in voxels."""

    sharpness: Real  # raw density for each voxel of depth
    reach: Real  # the priors hold this near the surface
    ground: Real  # the layers under this are left as they are
    crease: Real  # the step in curvature past which smoothness pulls no harder
    rate: Real
    eikonal: Real
    smoothness: Real
    floor: Real  # gradients under this move it in proportion


class LearningRates(NamedTuple):
    density: Real
    base: Real
    harmonic: Real  # the view-dependent ones
    decay: Real  # share of those that a step takes away
    background_decay: Real
    background: Index  # where it starts in Grid.density


class Views(NamedTuple):
    """Pictures of any sizes, end to end."""

    cameras: Array
    starts: Array
    pixels: Array  # packed RGBA, or distances along the rays


class RaySampler(NamedTuple):
    """What training rays are drawn from, and what they report back to."""

    inverse_cdf: Array  # tile numbers, each as often as it deserves
    tiles: Array  # photo, left, top
    error_map: Array
    sparse_depths: Array  # photo, x, y, distance
    gains: Array  # per photo and channel
    brightness: Array  # per photo: sums of wanted RGB, then of rendered RGB
    backdrop: Array  # the one colour behind the prop in every photo, or negative where there is none
    sources: Array  # per ray: its photo, and its tile or -1


class Texels(NamedTuple):
    points: Array
    normals: Array
    dark_channel: Array  # the usual least of R, G and B there
    sums: Array  # weighted RGB, then the weight
