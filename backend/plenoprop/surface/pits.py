"""Fills pits by morphological closing, within the visual hull.

Highlights dig pits that training cannot climb out of, whereas it digs a true crease again from outside.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..geometry import Array
from ..lattice import Lattice
from .fusion import fuse
from .silhouettes import Silhouettes
from .volume import without_halo

COARSE_CELLS = 80  # across the prop, about, on the lattice where pits are looked for
WIDE_RADIUS = 0.13  # of the ball that closes deep pits, against the prop's size
NARROW_RADIUS = 0.04  # of the ball that closes narrow ones
MIN_DEPTH = 0.5  # radii under the wide ball: a square corner reaches 0.41
TRUSTED_AGREEMENT = 0.38  # the share of the views that agree on a surface
MIN_POINT_DENSITY = 0.4  # of sparse points on a true hollow's lining, against their density on the whole prop
MIN_POINTS = 5  # on a true hollow's lining


def closing_depth(solid: Array, radius: float) -> Array:
    """How far each cell is inside the solid's closing: beneath a ball that rolls over it."""
    margin = int(radius) + 2
    dilated = ndimage.distance_transform_edt(~np.pad(solid, margin)) <= radius
    return without_halo(ndimage.distance_transform_edt(dilated) - radius, margin)


def without_sparse_points(hollows: Array, solid: Array, lattice: Lattice, points: Array) -> Array:
    """The hollows, less those that are lined with sparse points, as a true one with any pattern is."""
    if not len(points):  # nothing could speak for a true one
        return np.zeros_like(hollows)
    labels, count = ndimage.label(hollows)
    dilated_labels = ndimage.maximum_filter(labels, 3)
    boundary = solid & ~ndimage.minimum_filter(solid, 3)
    point_cells = ((points - lattice.low) / lattice.cell).round().astype(int)
    point_cells = point_cells.clip(0, np.subtract(lattice.shape, 1))
    lining_areas = np.bincount(dilated_labels[boundary], minlength=count + 1)
    point_counts = np.bincount(dilated_labels[tuple(point_cells.T)], minlength=count + 1)
    needed = np.maximum(MIN_POINTS, MIN_POINT_DENSITY * lining_areas * len(points) / max(boundary.sum(), 1))
    return hollows & (point_counts < needed)[labels]


def tunnels(hollows: Array, crossed: Array, radius: float) -> Array:
    """The hollows that lie wholly within `radius` of their cells that are `crossed` by rays to the background.

    Few photos see through a tunnel, and only along its middle. A mirror's hollows are crossed too, but here and there.
    """
    labels = ndimage.label(hollows)[0]
    remote = ndimage.distance_transform_edt(~crossed) > radius
    return np.isin(labels, np.setdiff1d(labels[crossed], labels[remote]))


def trusted_cells(distances: Tensor, lattice: Lattice, silhouettes: Silhouettes, factor: int, sigma: float) -> Array:
    """On the downsampled lattice: where the views agree on the surface nearby, so that a crease there is a true one."""
    on_surface = (distances.abs() < 0.5).cpu().numpy()
    votes = fuse(silhouettes.device, silhouettes.depths, lattice.points(on_surface), 3 * lattice.cell)
    coarse_cells = np.argwhere(on_surface) // factor
    evidence = np.zeros(lattice.downsampled(factor).shape, np.float32)
    np.add.at(evidence, tuple(coarse_cells.T), votes.seen * (votes.agreement - TRUSTED_AGREEMENT))
    return ndimage.gaussian_filter(evidence, sigma) > 0


def fill_pits(distances: Tensor, lattice: Lattice, silhouettes: Silhouettes) -> Tensor:
    """Deep hollows and narrow, doubtful ones are filled, except where a photo sees the background through them."""
    factor = 4 if np.prod(lattice.shape) > (3 * COARSE_CELLS) ** 3 else 2
    coarse = lattice.downsampled(factor)
    solid = (functional.avg_pool3d(distances[None, None], factor)[0, 0] < 0).cpu().numpy()
    size = float(np.prod(solid.shape)) ** (1 / 3)
    wide_radius = WIDE_RADIUS * size
    narrow_radius = NARROW_RADIUS * size
    depth = closing_depth(solid, wide_radius)
    trusted = trusted_cells(distances, lattice, silhouettes, factor, narrow_radius / 2)

    deep = (depth > MIN_DEPTH * wide_radius) & ~solid
    crossed = deep.copy()
    crossed[deep] = silhouettes.views_through(coarse.points(deep)) > 0
    openings = tunnels(deep, crossed, wide_radius)
    deep &= ~openings
    deep[deep] = silhouettes.in_visual_hull(coarse.points(deep))
    deep = without_sparse_points(deep, solid, coarse, silhouettes.points)
    pits = ndimage.maximum_filter(deep, 2 * int(wide_radius) + 1) & (depth > 0)  # flush to their mouths

    filled = (closing_depth(solid | pits, narrow_radius) > 0) & ~solid
    filled &= ndimage.maximum_filter(deep, 2 * int(wide_radius / 2) + 1) | ~trusted
    filled &= ~ndimage.maximum_filter(openings, 3)
    filled[filled] = silhouettes.in_visual_hull(coarse.points(filled))

    # The plugs overlap the solid by a cell, and join it as a union of signed distances.
    plugs = filled | (solid & ndimage.maximum_filter(filled, 3))
    plug_distances = np.where(plugs, np.float32(-1.5 * factor), 1.5 * factor).astype(np.float32)
    smoothed = torch.from_numpy(ndimage.gaussian_filter(plug_distances, 0.6)).to(distances.device)
    upsampled = functional.interpolate(smoothed[None, None], lattice.shape, mode="trilinear")[0, 0]
    return torch.minimum(distances, upsampled)
