"""Quads within a mesh of triangles: they come first, and a quad abcd is the two triangles abc and cda."""

from typing import NamedTuple

import numpy as np

from ..geometry import Array
from .topology import compact_vertices

QUAD_TRIANGLES = [0, 1, 2, 2, 3, 0]


class Polygons(NamedTuple):
    vertices: Array
    faces: Array
    quads: int = 0

    @classmethod
    def of(cls, vertices: Array, quads: Array, triangles: Array) -> "Polygons":
        """Without the vertices that no face uses."""
        faces = np.vstack([quads[:, QUAD_TRIANGLES].reshape(-1, 3), triangles])
        used, faces = compact_vertices(faces, len(vertices))
        return cls(vertices[used], faces, len(quads))

    @property
    def polygon_of_face(self) -> Array:
        numbers = np.arange(len(self.faces))
        return np.where(numbers < 2 * self.quads, numbers // 2, numbers - self.quads)


def quads_and_triangles(faces: Array, quads: int) -> tuple[Array, Array]:
    return faces[: 2 * quads].reshape(-1, 6)[:, [0, 1, 2, 4]], faces[2 * quads :]


def edge_keys(starts: Array, ends: Array) -> Array:
    return starts.astype(np.int64) << 32 | ends


def diagonal_pairs(faces: Array) -> tuple[Array, Array]:
    """The faces that were the halves of a quad when they were read, in pairs; and the rest.

    They are known by their shared edge, which is the last of each.
    """
    ends = np.sort(faces[:, [0, 2]], 1)
    keys = edge_keys(*ends.T)
    order = np.argsort(keys, kind="stable")
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    pairs = order[firsts[counts == 2, None] + np.arange(2)]
    first, second = faces[pairs.T]
    pairs = pairs[(first[:, 0] == second[:, 2]) & (first[:, 1] != second[:, 1])]
    return pairs, np.setdiff1d(np.arange(len(faces)), pairs)


def with_quads_first(faces: Array) -> tuple[Array, int]:
    """The faces, and the count of their quads. Triangles pair by chance too, so most must."""
    pairs, rest = diagonal_pairs(faces)
    if len(pairs) < len(rest):
        return faces, 0
    return np.vstack([faces[pairs.ravel()], faces[rest]]), len(pairs)
