"""Cuts the prop free of what it rests against, and of all else in the scene."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from ..geometry import Array
from ..poses.setting import Setting
from ..poses.supports import Support
from ..protocol.errors import Refusal
from .fusion import Lattice

FRAMED = 0.15  # share of the photos that must frame a point for it to be part of the prop
AIMED_AT = 0.25  # a piece that draws this share of the favourite's attention is part of the prop too
BUMPS = 1.8  # clearances, that the highest bumps of a support reach
HULL_MARGIN = 0.03
CRUMB, SCRAP = 0.002, 0.08  # of the prop's volume
NO_PROP = (
    "No prop was found where the cameras look. Keep it in the middle of each photo and walk round it, or give masks."
)


def heights(lattice: Lattice, support: Support) -> Array:
    x, y, z = lattice.axes()
    normal = support.normal.astype(np.float32)
    return x * normal[0] + y * normal[1] + (z * normal[2] - np.float32(support.point @ support.normal))


def clearance(support: Support, cell: float) -> float:
    """The height under which a support's own bumps cannot be told from the prop."""
    return cell + 2 * support.roughness


def pieces(solid: Array) -> tuple[Array, Array]:
    labels = ndimage.label(solid)[0]
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return labels, sizes


def attention(labels: Array, lattice: Lattice, aimed: Array) -> Array:
    """How many cameras look at each piece."""
    cells = np.round((aimed - lattice.low) / lattice.cell).astype(int)
    looks = np.zeros(labels.max() + 1)
    for cell in cells[(cells >= 0).all(1)]:
        near = labels[tuple(slice(max(index - 1, 0), index + 2) for index in cell)]
        looks[np.unique(near)] += 1
    looks[0] = 0
    return looks


def find_prop(distances: Array, framed: Array, lattice: Lattice, setting: Setting) -> Array:
    """The cells of a coarse lattice that hold the prop."""
    solid = (distances < 0.15) & (framed > FRAMED)  # a little fat, so that thin parts stay joined
    for support in setting.supports:
        solid &= heights(lattice, support) > clearance(support, 1.5 * lattice.cell)
    labels, sizes = pieces(solid)
    looks = attention(labels, lattice, setting.aimed)
    if not looks.any():
        raise Refusal(NO_PROP)
    prop = (looks >= AIMED_AT * looks.max())[labels]
    # Leaves and blossoms come apart from their twigs at this size.
    near = np.unique(labels[ndimage.binary_dilation(prop, iterations=3)])
    return prop | np.isin(labels, near[(near > 0) & (sizes[near] < 0.1 * prop.sum())])


def runs_on(prop: Array, lattice: Lattice, reach: float) -> bool:
    """Whether the piece goes on to the edge of the search, as it does when it is joined to its surroundings."""
    return bool((np.linalg.norm(lattice.points(prop), axis=1) > reach - 3 * lattice.cell).mean() > 0.01)


def within_hull(lattice: Lattice, points: Array) -> Array:
    """The cells in or just outside the points' convex hull; in the unit sphere, where there are too few points."""
    cells = lattice.points(np.ones(lattice.shape, bool))
    inside = np.linalg.norm(cells, axis=1) < 1
    if len(points) > 100:
        for plane in ConvexHull(points, qhull_options="QJ").equations:
            inside[inside] = cells[inside] @ plane[:3] + plane[3] < HULL_MARGIN
    return inside.reshape(lattice.shape)


def close_against(distances: Array, lattice: Lattice, setting: Setting, voxel: float, band: float) -> None:
    """Take the supports away. The prop is carried straight down through the floor's bumps, to a flat base."""
    for wall in setting.walls:
        np.maximum(
            distances, ((BUMPS * clearance(wall, voxel) - heights(lattice, wall)) / band).clip(-1, 1), out=distances
        )
    if setting.floor:
        levels = lattice.axes()[2].ravel() - np.float32(setting.floor.point[2])
        clear = clearance(setting.floor, voxel)
        first, second = np.searchsorted(levels, [clear, BUMPS * clear]).clip(max=len(levels) - 1)
        # What is low and not near anything higher is a bump in the floor.
        under = ndimage.binary_dilation((distances[..., second:] < 0).any(2), iterations=3 * int(second - first) + 1)
        distances[~under, :second] = 1
        distances[..., :first] = distances[..., first, None]
        np.maximum(distances, (-levels / np.float32(band)).clip(-1, 1), out=distances)


def beside_supports(lattice: Lattice, setting: Setting, voxel: float) -> Array:
    beside = np.zeros(lattice.shape, bool)
    for support in setting.supports:
        beside |= heights(lattice, support) < BUMPS * clearance(support, voxel) + 2 * lattice.cell
    return beside


def drop_strays(distances: Array, beside_support: Array) -> None:
    """Remove floating crumbs and loose scraps of the supports, and fill the hollows sealed inside the prop."""
    labels, sizes = pieces(distances < 0)
    if not sizes.any():
        raise Refusal(NO_PROP)
    crumbs = sizes < CRUMB * sizes.sum()
    resting = np.unique(labels[beside_support])
    crumbs[resting] |= sizes[resting] < SCRAP * sizes.max()
    crumbs[0] = False
    distances[crumbs[labels]] = 0.1
    labels, _ = pieces(distances >= 0)
    distances[(labels > 0) & (labels != labels[0, 0, 0])] = -0.1
