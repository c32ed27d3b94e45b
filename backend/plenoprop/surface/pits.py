"""Highlights dig pits that training cannot climb out of, whereas it digs a true crease again from outside."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..geometry import Array
from .fusion import fuse
from .silhouettes import Silhouettes
from .volume import Lattice

CELLS = 80  # across the prop, about, on the lattice where pits are looked for
WIDE, NARROW = 0.13, 0.04  # the radii of the balls that are rolled over it, against its size
DEEP = 0.5  # radii under the wide ball: a square corner reaches 0.41
TRUSTED = 0.38  # the share of the views that agree on a surface
PATTERNED, FEWEST_POINTS = 0.4, 5  # sparse points on a hollow's lining, against the prop's own density of them


def closing_depth(solid: Array, radius: float) -> Array:
    """How far each cell is beneath a ball that rolls over the solid."""
    margin = int(radius) + 2
    grown = ndimage.distance_transform_edt(~np.pad(solid, margin)) <= radius
    return (ndimage.distance_transform_edt(grown) - radius)[(slice(margin, -margin),) * 3]


def unproven(hollows: Array, solid: Array, lattice: Lattice, points: Array) -> Array:
    """Less those that are lined with sparse points, as a true one with any pattern is."""
    if not len(points):  # nothing could speak for a true one
        return np.zeros_like(hollows)
    labels, count = ndimage.label(hollows)
    cells = tuple(((points - lattice.low) / lattice.cell).round().astype(int).clip(0, np.subtract(lattice.shape, 1)).T)
    surface_graph, round_ = solid & ~ndimage.minimum_filter(solid, 3), ndimage.maximum_filter(labels, 3)
    lining, found = (np.bincount(own, minlength=count + 1) for own in (round_[surface_graph], round_[cells]))
    return (
        hollows
        & (found < np.maximum(FEWEST_POINTS, PATTERNED * lining * len(points) / max(surface_graph.sum(), 1)))[labels]
    )


def agreed_on(distances: Tensor, lattice: Lattice, photos: Silhouettes, shrink: int, spread: float) -> Array:
    """On a shrunk lattice: where the views agree on the surface nearby, so that a crease there is a true one."""
    surface_graph = (distances.abs() < 0.5).cpu().numpy()
    votes, cells = (
        fuse(photos.device, photos.depths, lattice.points(surface_graph), 3 * lattice.cell),
        np.argwhere(surface_graph),
    )
    margins = np.zeros(lattice.shrunk(shrink).shape, np.float32)
    np.add.at(margins, tuple(cells.T // shrink), votes.seen * (votes.agreement - TRUSTED))
    return ndimage.gaussian_filter(margins, spread) > 0


def without_pits(distances: Tensor, lattice: Lattice, photos: Silhouettes) -> Tensor:
    """Deep hollows and narrow, doubtful ones are filled, except where a photo sees the background through them."""
    shrink = 4 if np.prod(lattice.shape) > (3 * CELLS) ** 3 else 2
    solid, coarse = (
        (functional.avg_pool3d(distances[None, None], shrink)[0, 0] < 0).cpu().numpy(),
        lattice.shrunk(shrink),
    )
    size = float(np.prod(solid.shape)) ** (1 / 3)
    depth, agreed = closing_depth(solid, WIDE * size), agreed_on(distances, lattice, photos, shrink, NARROW * size / 2)
    deep = (depth > DEEP * WIDE * size) & ~solid
    deep[deep] = photos.in_hull(coarse.points(deep))
    deep = unproven(deep, solid, coarse, photos.points)
    pits = ndimage.maximum_filter(deep, 2 * int(WIDE * size) + 1) & (depth > 0)  # flush to their mouths
    filled = (closing_depth(solid | pits, NARROW * size) > 0) & ~solid
    filled &= ndimage.maximum_filter(deep, 2 * int(WIDE * size / 2) + 1) | ~agreed
    filled[filled] = photos.in_hull(coarse.points(filled))
    plug = np.where(filled | (solid & ndimage.maximum_filter(filled, 3)), np.float32(-1.5 * shrink), 1.5 * shrink)
    smooth = torch.from_numpy(ndimage.gaussian_filter(plug.astype(np.float32), 0.6)).to(distances.device)
    return torch.minimum(distances, functional.interpolate(smooth[None, None], lattice.shape, mode="trilinear")[0, 0])
