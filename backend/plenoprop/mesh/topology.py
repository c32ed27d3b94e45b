"""Which vertices a mesh uses, which are neighbours, and its connected components."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from ..geometry import Array


def compact_vertices(faces: Array, vertex_count: int) -> tuple[Array, Array]:
    """Which vertices the faces use, and the faces in terms of those."""
    used = np.zeros(vertex_count, bool)
    used[faces] = True
    new_indices = used.cumsum(dtype=np.int32) - 1
    return used, new_indices[faces]


def component_labels(faces: Array, vertex_count: int) -> Array:
    """For each vertex, the number of its connected component."""
    edges = coo_array(
        (np.ones(2 * len(faces), bool), (faces[:, :2].ravel(), faces[:, 1:].ravel())), (vertex_count, vertex_count)
    )
    return connected_components(edges, directed=False)[1]


def adjacency(faces: Array, vertex_count: int) -> csr_array:
    """A 1 for each half-edge, which on a closed mesh is one for each of a vertex's neighbours."""
    half_edges = faces.ravel(), np.roll(faces, 1, 1).ravel()
    return csr_array((np.ones(faces.size, np.float32), half_edges), (vertex_count, vertex_count))


def ring_means(rings: csr_array, values: Array) -> Array:
    """For each vertex, the mean of its neighbours' values."""
    degrees = np.diff(rings.indptr).clip(1).astype(np.float32)
    return ((rings @ values).T / degrees).T


def diffused(rings: csr_array, values: Array, rounds: int) -> Array:
    for _ in range(rounds):
        values = (values + 3 * ring_means(rings, values)) / 4
    return values
