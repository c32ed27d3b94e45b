"""Guesses what no photo saw: the prop is closed by a smooth membrane between what is known to be in and out."""

import numpy as np
import trimesh
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from ..geometry import Array

FULLNESS = 0.55  # the membrane would dish inwards at 0, as a soap film does; props bulge
BULGE = 0.08  # of the prop's size; but not downwards, where it rests on something
WAYS = trimesh.creation.icosphere(1).vertices.astype(np.float32)


def within_reach(seen: Array, asked: Array) -> Array:
    """Which of the `asked` cells are inside the convex hull of the `seen` ones, or a little beyond it."""
    known, cells, inside = np.argwhere(seen), np.argwhere(asked).astype(np.float32), asked.copy()
    limits = (known @ WAYS.T).max(0) + np.where(WAYS[:, 2] < -0.7, 1.5, BULGE * np.ptp(known, axis=0).max())
    inside[asked] = np.all([cells @ way < limit for way, limit in zip(WAYS, limits, strict=True)], 0)
    return inside


def guess_unseen(distances: Array, unseen: Array, mirror: Array) -> Array:
    """Values from -1 to 1 for the `unseen` cells. Nothing flows into `mirror`: the prop goes on into its floor."""
    known = np.pad(np.where(distances < 0, -1.0, 1.0), 1, constant_values=1).ravel()
    unseen, mirror = np.pad(unseen & ~mirror, 1), np.pad(mirror, 1, "edge")
    row_cells, numbers = np.flatnonzero(unseen), unseen.ravel().cumsum() - 1
    steps = np.array(unseen.strides) // unseen.itemsize
    neighbours = row_cells[:, None] + np.concatenate([steps, -steps])
    free, open_ = unseen.ravel()[neighbours], ~mirror.ravel()[neighbours]
    links = sparse.csr_array(
        (np.ones(free.sum()), (free.nonzero()[0], numbers[neighbours[free]])), (len(row_cells),) * 2
    )
    laplacian = sparse.diags_array(open_.sum(1) + 1e-4) - links
    if len(row_cells):
        known[row_cells] = cg(laplacian, (known[neighbours] * (open_ & ~free)).sum(1), rtol=1e-3)[0]
    guess = known.reshape(unseen.shape)[1:-1, 1:-1, 1:-1]
    if mirror.any():
        nearest = ndimage.distance_transform_edt(mirror[1:-1, 1:-1, 1:-1], return_distances=False, return_indices=True)
        guess = guess[tuple(nearest)]
    # As a distance, so that the membrane meets the fused surface at the same slope.
    level = guess - FULLNESS
    return (level / (2 * np.linalg.norm(np.gradient(level), axis=0) + 1e-3)).clip(-1, 1).astype(np.float32)
