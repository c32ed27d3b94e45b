"""Face normals, and area-weighted vertex normals."""

import numpy as np
from scipy.sparse import csr_array

from ..geometry import Array, unit


def face_area_normals(vertices: Array, faces: Array) -> Array:
    """Each face's normal, times twice its area."""
    first = vertices[faces[:, 0]]
    return np.cross(vertices[faces[:, 1]] - first, vertices[faces[:, 2]] - first)


def vertex_sums(faces: Array, per_face: Array, vertex_count: int) -> Array:
    """For each vertex, the sum over its faces."""
    row_starts = np.arange(len(faces) + 1) * 3
    incidence = csr_array((np.ones(faces.size, np.float32), faces.ravel(), row_starts), (len(faces), vertex_count))
    return incidence.T @ per_face


def vertex_normals(vertices: Array, faces: Array) -> Array:
    return unit(vertex_sums(faces, face_area_normals(vertices, faces), len(vertices)))
