"""Which vertices a mesh uses, and its connected components."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..geometry import Array


def compact_vertices(faces: Array, vertices: int) -> tuple[Array, Array]:
    """Which vertices the faces use, and the faces in terms of those."""
    used = np.zeros(vertices, bool)
    used[faces] = True
    return used, (used.cumsum(dtype=np.int32) - 1)[faces]


def component_labels(faces: Array, vertices: int) -> Array:
    """For each vertex, the number of its connected piece."""
    links = coo_array((np.ones(2 * len(faces), bool), (faces[:, :2].ravel(), faces[:, 1:].ravel())), (vertices,) * 2)
    return connected_components(links, directed=False)[1]
