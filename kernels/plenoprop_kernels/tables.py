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

f32 = np.float32
i64 = np.int64
u32 = np.uint32
ZERO: Real = f32(0)
HALF: Real = f32(0.5)
ONE: Real = f32(1)
TWO: Real = f32(2)

# The values of Grid.rule: how raw density becomes opacity.
SOFTPLUS = 0.0
RELU = 1.0  # as in svox2
SDF = 2.0  # as in NeuS: the density is a signed distance

UNKNOWN_ALPHA = 1  # the level that marks a pixel which training must not look at

STRIDE = 0.75  # voxels between a ray's samples
EMPTY = -12.0  # raw density where the grid has no voxel
MIN_RAW_DENSITY = -7.0  # raw density under which a sample counts as clear
MIN_TRANSMITTANCE = 5e-3  # at which a ray terminates
BRICK = 2  # cells along the side of one entry of Grid.skip_grid
TILE = 16  # pixels along the side of the squares that training rays are drawn from
LANES = 8  # floats that the primitives work on side by side
BACKGROUND_OFFSET = 1.4  # from the foreground's centre to the background's edge, on the lattice
BACKGROUND_MIN_X = (1 + BACKGROUND_OFFSET) / 2  # the x that parts the foreground from the background
LOG_LEVELS = 8192  # of a grey picture, to a unit of log brightness. Negative pixels are masked
BETA_FLOOR = 0.01  # keeps the beta prior's logarithms finite

# Total variation is a Charbonnier penalty, which is smooth for differences under these.
TV_DENSITY_EPSILON = 1.0
TV_COLOUR_EPSILON = 0.05


class Voxel:
    """Columns of Grid.colours and OptimiserState.gradient: four blocks of LANES, two cache lines in all."""

    # Each channel's eight view-dependent spherical harmonics.
    RED = 0
    GREEN = 8
    BLUE = 16
    SH_DC = 24  # the three constant harmonics
    # These are in the gradient alone.
    DENSITY = 27
    COLOUR_MOMENT = 28  # RMSProp's second moments
    DENSITY_MOMENT = 29
    COLOUR_STEP = 30  # the reciprocal root of COLOUR_MOMENT
    COLUMNS = 32


class Camera:
    """Columns of a camera table. Axes are OpenCV's, and the first pixel's centre is (0.5, 0.5)."""

    # The pose: three axes and a centre, of three columns each.
    RIGHT = 0
    DOWN = 3
    FORWARD = 6
    POSITION = 9
    # The focal lengths and the principal point, in pixels.
    FX = 12
    FY = 13
    CX = 14
    CY = 15
    # Radial distortion.
    K1 = 16
    K2 = 17
    K3 = 18
    K4 = 19
    # Tangential distortion.
    P1 = 20
    P2 = 21
    WIDTH = 22
    HEIGHT = 23
    NEAR = 24  # distance at which its rays start
    REACH = 25  # squared radius, before distortion, past which nothing can be in the picture
    FISHEYE = 26  # 1 where that radius is a ray's angle to the axis, and 0 where it is the angle's tangent
    COLUMNS = 27


class Ray:
    """Columns of a ray table. A vector or a colour takes three."""

    # What a ray is given.
    ORIGIN = 0
    DIRECTION = 3
    NEAR = 6  # distance at which it starts
    JITTER = 7  # in [0, 1): where its samples fall within a stride
    PHASE = 8  # in [0, 1): which of its samples survive the Russian roulette
    BACKDROP = 9  # the colour behind the field
    GAIN = 12  # its photo's exposure, per channel
    TARGET = 15  # the colour that it should have
    SPARSE_DEPTH = 18  # distance to a known point on the surface, or 0
    COLOUR_GRADIENT = 19  # from a loss that the kernels do not know
    TRANSMITTANCE_GRADIENT = 22  # likewise
    MASK_TRANSMITTANCE = 23  # the transmittance that its photo's mask asks for
    # What tracing leaves.
    COLOUR = 24
    TRANSMITTANCE = 27
    DEPTH = 28  # the median: the distance at which transmittance falls to a half
    SAMPLE_COUNT = 29
    COLUMNS = 30


class Sample:
    """Columns of a ray's kept samples. The backward pass replaces COLOUR by its gradient and fills DENSITY_GRADIENT."""

    POINT = 0  # in lattice coordinates
    ARC_LENGTH = 3  # along the contracted ray
    WEIGHT = 4
    ALPHA = 5
    TRANSMITTANCE = 6  # just behind it
    COLOUR = 7
    DENSITY_GRADIENT = 10
    MULTIPLICITY = 11  # how many samples it stands for
    THICKNESS_SLOPE = 12  # the derivative of its optical thickness against raw density
    COLUMNS = 13


class SdfState:
    """Columns of the table that training a signed distance keeps, with a row for each voxel."""

    EIKONAL_GRADIENT = 0  # the eikonal term's gradient against the SDF's slope, on each axis
    LAPLACIAN = 3
    ACTIVE = 4  # 1 if it is within reach of the surface
    MEAN = 5  # Adam's first moment
    MEAN_SQUARE = 6  # and its second
    COLUMNS = 8


class Space(NamedTuple):
    """How space is warped onto the lattice, which `maths.contraction` describes. All zeros is a plain box."""

    shell: Real = ZERO  # 360°: the thickness that all beyond `spread` folds into, against that radius
    spread: Real = ZERO  # 360°: the radius within which the background is not folded
    zoom: Real = ZERO  # the warped length of `spread`; facing forward, of a unit of x / z
    depth: Real = ZERO  # facing forward: the warped length from z = 1 to infinity


class Grid(NamedTuple):
    """A sparse voxel grid of density and spherical harmonics, as in Plenoxels (Fridovich-Keil, Yu et al. 2022)."""

    links: Array  # per lattice point, its row in `colours`; row 0 stands for empty
    density: Array  # per lattice point, before activation
    skip_grid: Array  # per brick, the Chebyshev distance in bricks to the nearest one that is occupied
    colours: Array  # per row, the columns of Voxel
    size_x: Index
    size_y: Index
    size_z: Index
    origin_x: Real
    origin_y: Real
    origin_z: Real
    voxel: Real  # the length of a voxel's side
    rule: Real  # what turns density into opacity
    space: Space


class OptimiserState(NamedTuple):
    gradient: Array
    touched: Array  # per row, 1 + 254 times the largest weight in this step; 0 if untouched
    max_weight: Array  # the same, over many steps
    row_cells: Array  # per row, its index in Grid.density


class Objective(NamedTuple):
    """The weights and scales of the losses on a ray, which `reference.loss` states."""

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
    crease: Real  # the step in curvature past which smoothness's gradient grows no more
    rate: Real
    eikonal: Real
    smoothness: Real
    floor: Real  # Adam's epsilon: gradients under this move it in proportion


class LearningRates(NamedTuple):
    density: Real
    base: Real  # the constant harmonics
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

    inverse_cdf: Array  # tile numbers, each repeated in proportion to its probability
    tiles: Array  # photo, left, top
    error_map: Array  # per tile, a moving average of its rays' colour error
    sparse_depths: Array  # photo, x, y, distance
    gains: Array  # per photo and channel
    brightness: Array  # per photo: sums of target RGB, then of rendered RGB
    backdrop: Array  # the one colour behind the prop in every photo, or negative where there is none
    sources: Array  # per ray: its photo, and its tile or -1


class Texels(NamedTuple):
    points: Array
    normals: Array
    dark_channel: Array  # the usual least of R, G and B there
    sums: Array  # weighted RGB, then the weight


class Paint:
    """Columns of the samples at which the material is known. Colours are logarithms."""

    POINT = 0
    NORMAL = 3
    BAKED = 6  # the mean of the photographed texture round it
    COLOUR = 9
    SLOPE = 12  # of the photos' log shading, against the normal
    SHADOW_DOUBT = 15  # how much that shading may change within the sample
    ROUGHNESS = 16
    METAL = 17
    COLUMNS = 18


class PaintedTexels(NamedTuple):
    points: Array
    normals: Array  # as bytes
    cells: Array  # a row of the table of the samples that are near
    colours: Array  # logarithms: the photographed colour, which the base colour replaces
    finishes: Array  # roughness and metal


class Observation:
    """Columns of what one view sees of one patch. Positions and shifts are in the pixels of that view's picture."""

    # What it is given.
    VIEW = 0  # or -1, for an empty slot
    PRIOR = 1  # its weight, from its angle and its pixels
    WARP = 2  # two columns: what is added to the projection
    # What matching leaves.
    POSITION = 4  # two columns: where the patch's centre was sampled
    CORRELATION = 6  # with the other views' consensus
    WEIGHT = 7
    SHIFT_HESSIAN = 8  # uu, uv and vv: the normal equations of a shift of the picture
    SHIFT_GRADIENT = 11
    COLUMNS = 13


class Tap:
    """Planes of the scratch table in which a patch's vertices are sampled, with a row for each slot."""

    VALUE = 0  # log brightness, then normalised to a zero mean and a unit variance
    GRADIENT_U = 1
    GRADIENT_V = 2
    SLOPE = 3  # the value's derivative against the vertex's height
    WEIGHT = 4
    PLANES = 5


class Consensus:
    """Rows of the scratch table of weighted sums over a vertex's slots."""

    WEIGHT = 0
    VALUE = 1
    SLOPE = 2
    ROWS = 3


class Patches(NamedTuple):
    """A mesh's vertices, in small clusters that are compared between views."""

    starts: Array  # of each patch's vertices, whose first is its centre; and then their count
    points: Array
    directions: Array  # how far a unit of height moves each vertex
    heights: Array
    hessian: Array  # per vertex: the normal equation of its height
    gradient: Array
    pattern: Array  # per vertex: the views' consensus, normalised over its patch


class PatchBatch(NamedTuple):
    """Scratch tables for a batch of patches, with a column for each vertex."""

    taps: Array
    consensus: Array
    first_patch: Index


class Rings(NamedTuple):
    """Each vertex's neighbours, as the rows of a sparse matrix."""

    starts: Array
    neighbours: Array
