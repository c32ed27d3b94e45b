"""Harmonic inpainting of what no photo saw.

The prop is closed by a smooth membrane: the solution of Laplace's equation between the cells that are known to be
inside and outside.
"""

import numpy as np
import trimesh
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from ..geometry import Array
from .volume import without_halo

ISO_LEVEL = 0.55  # the membrane would dish inwards at 0, as a soap film does; props bulge
HULL_MARGIN = 0.08  # of the prop's size: how far it may bulge
HULL_MARGIN_BELOW = 1.5  # cells: it does not bulge downwards, where it rests on something
HULL_NORMALS = trimesh.creation.icosphere(1).vertices.astype(np.float32)


def near_convex_hull(seen: Array, candidates: Array) -> Array:
    """Which of the `candidates` are inside the convex hull of the `seen` cells, or a little beyond it."""
    seen_cells = np.argwhere(seen)
    candidate_cells = np.argwhere(candidates).astype(np.float32)
    size = np.ptp(seen_cells, axis=0).max()
    downward = HULL_NORMALS[:, 2] < -0.7
    limits = (seen_cells @ HULL_NORMALS.T).max(0) + np.where(downward, HULL_MARGIN_BELOW, HULL_MARGIN * size)
    behind_planes = [candidate_cells @ normal < limit for normal, limit in zip(HULL_NORMALS, limits, strict=True)]
    inside = candidates.copy()
    inside[candidates] = np.all(behind_planes, 0)
    return inside


def solve_laplace(boundary_values: Array, unknown: Array, mirror: Array) -> Array:
    """Harmonic in the `unknown` cells, none of which is at the lattice's edge.

    The `mirror` cells are a Neumann boundary, and all the others a Dirichlet one.
    """
    values = boundary_values.flatten()
    row_cells = np.flatnonzero(unknown)
    cell_rows = unknown.ravel().cumsum() - 1
    strides = np.array(unknown.strides) // unknown.itemsize
    neighbours = row_cells[:, None] + np.concatenate([strides, -strides])
    is_unknown = unknown.ravel()[neighbours]
    is_coupled = ~mirror.ravel()[neighbours]

    count = len(row_cells)
    edges = is_unknown.nonzero()[0], cell_rows[neighbours[is_unknown]]
    adjacency = sparse.csr_array((np.ones(is_unknown.sum()), edges), (count, count))
    laplacian = sparse.diags_array(is_coupled.sum(1) + 1e-4) - adjacency
    if count:
        right_side = (values[neighbours] * (is_coupled & ~is_unknown)).sum(1)
        values[row_cells] = cg(laplacian, right_side, rtol=1e-3)[0]
    return values.reshape(unknown.shape)


def inpaint_unseen(distances: Array, unseen: Array, mirror: Array) -> Array:
    """Values from -1 to 1 for the `unseen` cells. Nothing flows into `mirror`: the prop goes on into its floor."""
    signs = np.pad(np.where(distances < 0, -1.0, 1.0), 1, constant_values=1)
    membrane = without_halo(solve_laplace(signs, np.pad(unseen & ~mirror, 1), np.pad(mirror, 1, "edge")), 1)
    del signs
    if mirror.any():
        nearest = ndimage.distance_transform_edt(mirror, return_distances=False, return_indices=True)
        membrane = membrane[tuple(nearest)]
    # As a distance, so that the membrane meets the fused surface at the same slope.
    level = membrane - ISO_LEVEL
    slope = np.linalg.norm(np.gradient(level), axis=0)
    return (level / (2 * slope + 1e-3)).clip(-1, 1).astype(np.float32)
