"""The points at which the material is solved: an even, coarse mesh that follows the full surface."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ..geometry import Array, unit
from ..mesh import remeshing
from ..mesh.normals import mean_spacing, vertex_normals
from ..mesh.ray_casting import RayCaster
from ..mesh.topology import adjacency, diffused

FOLLOWED_VERTICES = 200_000  # of the full surface
RAY_OFFSET = 0.5  # spacings above the mesh, from which rays start


@dataclass
class Samples:
    """In a frame in which Z is up and the prop's longest side is 1."""

    points: Array
    faces: Array

    @classmethod
    def spread_over(cls, vertices: Array, faces: Array, count: int) -> "Samples":
        points, faces = remeshing.collapse_to(vertices, faces, 2 * count)
        return cls(remeshing.relaxed(points, faces, adjacency(faces, len(points))).astype(np.float32), faces)

    def following(self, fine_vertices: Array) -> "Samples":
        """Moved along the normals, to the mean height of the fine vertices round each."""
        followed = fine_vertices[:: len(fine_vertices) // FOLLOWED_VERTICES + 1]
        owners = KDTree(self.points).query(followed, workers=-1)[1]
        heights = np.einsum("nd,nd->n", followed - self.points[owners], self.normals[owners])
        count = len(self.points)
        means = np.bincount(owners, heights, count) / np.bincount(owners, minlength=count).clip(1)
        lifts = diffused(self.rings, means.astype(np.float32), 1)
        return Samples(self.points + lifts[:, None] * self.normals, self.faces)

    @cached_property
    def rings(self) -> csr_array:
        return adjacency(self.faces, len(self.points))

    @cached_property
    def normals(self) -> Array:
        return unit(diffused(self.rings, vertex_normals(self.points, self.faces), 1)).astype(np.float32)

    @cached_property
    def spacing(self) -> float:
        return mean_spacing(self.points, self.faces)

    @cached_property
    def caster(self) -> RayCaster:
        return RayCaster(self.points, self.faces)

    @cached_property
    def origins(self) -> Array:
        return self.points + np.float32(RAY_OFFSET * self.spacing) * self.normals

    def open_towards(self, directions: Array) -> Array:
        """Whether each sample faces its direction, with nothing of the prop in the way."""
        is_open = np.einsum("nd,nd->n", self.normals, directions) > 0
        is_open[is_open] = self.caster.misses(self.origins[is_open], directions[is_open])
        return is_open
