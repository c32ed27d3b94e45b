"""Face normals, area-weighted vertex normals, and areas."""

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


def surface_area(vertices: Array, faces: Array) -> float:
    return float(np.linalg.norm(face_area_normals(vertices, faces), axis=1).sum(dtype=float) / 2)


def mean_spacing(vertices: Array, faces: Array) -> float:
    """The side of the square that each vertex of a closed mesh has to itself. A sample of the faces tells it."""
    sample = faces[:: len(faces) // 200_000 * 2 + 1]
    return float(np.sqrt(2 * surface_area(vertices, sample) / len(sample)))
