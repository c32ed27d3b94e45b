"""Where the prop may be: the segment stage's hull, sharpened by a second vote now that there is depth.

A hull cannot tell a view that sees a spot inside its mask from one that has it hidden behind the prop. So it holds the
wall that the prop leans on. With depth, only the views that see a spot vote on it.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ..geometry import Array
from ..progress import Meter
from ..segment.hull import Hull, Selection
from .fusion import PSEUDO_COUNT, render_depths
from .volume import pieces

if TYPE_CHECKING:
    from .choice import CoarseTsdf

HULL_MARGIN = 1.0  # cells of the hull
WELL_SEEN = 0.3  # of the views
LOW_CELLS = 3  # above a support
BASE_CELLS = 28  # the most by which a part is carried down through its floor's bumps


def cells_in(tsdf: "CoarseTsdf", hull: Hull, margin: float) -> Array:
    return tsdf.spread(hull.holds(tsdf.lattice.points(tsdf.within), margin), 0)


def well_seen(tsdf: "CoarseTsdf") -> Array:
    return tsdf.spread(tsdf.votes.seen > WELL_SEEN * len(tsdf.views), 0)


def count_votes(tsdf: "CoarseTsdf", selection: Selection) -> tuple[Array, Array]:
    """For each cell, the key views that show it inside their masks, and those that show it only outside."""
    depths = render_depths(tsdf.field, list(selection.cameras.values()), Meter())
    ayes, noes = np.zeros((2, tsdf.within.size + 1), np.int8)  # the last is for pixels that show no cell
    for number, mask in enumerate(selection.masks):
        cells = tsdf.cells_shown(depths, number)
        inside = np.unique(cells[ndimage.binary_erosion(mask).ravel()])
        ayes[inside] += 1
        noes[np.setdiff1d(cells[~ndimage.binary_dilation(mask).ravel()], inside)] += 1
    return ayes[:-1].reshape(tsdf.lattice.shape), noes[:-1].reshape(tsdf.lattice.shape)


def missed_parts(tsdf: "CoarseTsdf", inside: Array) -> Array:
    """The cells that the masks should have held.

    What hangs from the prop and touches nothing else must be part of it. So must a leg too thin for a mask.
    """
    solid = tsdf.solid()
    seen = tsdf.spread(tsdf.votes.seen, 0)
    labels, sizes = pieces(solid & ~inside & (tsdf.agreed | (seen > PSEUDO_COUNT)))

    def touching(cells: Array) -> Array:
        return np.bincount(labels[ndimage.maximum_filter(cells, 3)], minlength=len(sizes)) > 0

    def mostly(cells: Array) -> Array:
        return np.bincount(labels[cells], minlength=len(sizes)) > sizes / 2

    lying = mostly(ndimage.maximum_filter(tsdf.supports, 2 * LOW_CELLS + 1))  # as a shadow or a fold does
    real = mostly(ndimage.maximum_filter(tsdf.agreed & well_seen(tsdf), 3))  # and no mist
    thick = touching(ndimage.minimum_filter(solid & ~inside, 3))
    attached = touching(inside & solid)
    runs_on = touching(tsdf.foreign & ~tsdf.supports)
    missed = attached & real & ~runs_on & ((~lying & ~thick) | ~touching(tsdf.supports))
    if tsdf.choice.region is not None:  # the user has said where else to look
        missed |= ~attached
    missed[0] = False
    return missed[labels]


def surroundings(tsdf: "CoarseTsdf", in_hull: Array) -> Array:
    """What is solid outside the hull, and does not merely hang from the prop."""
    labels, _ = pieces(tsdf.solid() & ~in_hull)
    grounded = labels[ndimage.maximum_filter(tsdf.foreign | tsdf.supports, 3)]
    return np.isin(labels, grounded[grounded > 0])


def confine(tsdf: "CoarseTsdf", selection: Selection) -> Array:
    """As a signed distance on the coarse lattice."""
    lattice = tsdf.lattice
    hull = selection.hull
    distances = hull.distance_to(lattice.points(np.ones(lattice.shape, bool))).reshape(lattice.shape)
    distances -= HULL_MARGIN * hull.cell_size
    in_hull = distances < 0

    ayes, noes = count_votes(tsdf, selection)
    upheld = (ayes > np.maximum(noes, 1)) & ~tsdf.supports
    refuted = (noes >= np.maximum(ayes, 1)) & ~tsdf.supports & (distances < 2 * lattice.cell)
    refuted &= ndimage.maximum_filter(surroundings(tsdf, in_hull), 5)  # mist under an overhang parts nothing
    nearest = ndimage.distance_transform_edt(~(upheld | refuted), return_distances=False, return_indices=True)
    nearer_refuted = refuted[tuple(nearest)] & ~ndimage.maximum_filter(upheld, 3) & ~tsdf.supports
    distances[nearer_refuted] = np.maximum(distances[nearer_refuted], lattice.cell)

    overruling = ndimage.maximum_filter((ayes > 2 * noes + 1) & well_seen(tsdf) & ~in_hull & ~tsdf.supports, 3)
    added = overruling | ndimage.maximum_filter(missed_parts(tsdf, (distances < 0) | overruling), 3)
    added |= tsdf.supports & ndimage.maximum_filter(added, (1, 1, BASE_CELLS))
    distances[added & ~cells_in(tsdf, selection.dropped, 0)] = -lattice.cell
    return distances
