"""Which vertices a mesh uses, and its connected components."""

import numpy as np
from scipy.sparse import coo_array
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
    adjacency = coo_array(
        (np.ones(2 * len(faces), bool), (faces[:, :2].ravel(), faces[:, 1:].ravel())), (vertex_count, vertex_count)
    )
    return connected_components(adjacency, directed=False)[1]
