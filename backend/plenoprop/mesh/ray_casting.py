"""Rays against triangles, by Embree."""

from typing import NamedTuple

import numpy as np
import torch
from embreex import mesh_construction, rtcore_scene

from plenoprop_kernels.backends.choosing import open_device
from plenoprop_kernels.maths.lens import picture_ray
from plenoprop_kernels.tables import Ray

from ..geometry import Array, Camera
from ..views import camera_row


class Hits(NamedTuple):
    hit: Array  # per ray; the rest are per ray that hit
    corners: Array  # the triangle's three vertex indices
    barycentrics: Array
    distances: Array

    def interpolate(self, per_vertex: Array) -> Array:
        """Vertex attributes, interpolated at each hit."""
        at_corners = per_vertex.astype(np.float32, copy=False).take(self.corners, 0)
        return np.einsum("nc,ncd->nd", self.barycentrics, at_corners)


class RayCaster:
    def __init__(self, vertices: Array, faces: Array) -> None:
        self.scene = rtcore_scene.EmbreeScene(robust=True)
        self.faces = faces.astype(np.int32)
        mesh_construction.TriangleMesh(self.scene, vertices.astype(np.float32), self.faces)

    def cast(self, origins: Array, directions: Array) -> Hits:
        def per_ray(vectors: Array) -> Array:
            return np.ascontiguousarray(np.broadcast_to(vectors, origins.shape), np.float32)

        found = self.scene.run(per_ray(origins), per_ray(directions), output=True)
        hit = found["primID"] >= 0
        u, v = found["u"][hit], found["v"][hit]
        return Hits(hit, self.faces[found["primID"][hit]], np.stack([1 - u - v, u, v], 1), found["tfar"][hit])

    def hit_distances(self, origins: Array, directions: Array) -> Array:
        """How far each ray gets."""
        return self.scene.run(origins, directions, query="DISTANCE")

    def misses(self, origins: Array, directions: Array) -> Array:
        return self.scene.run(origins, directions, query="OCCLUDED") < 0

    def cast_from_camera(self, camera: Camera) -> Hits:
        """One ray for each pixel, in row-major order."""
        rays = np.empty((camera.lens.width * camera.lens.height, Ray.COLUMNS), np.float32)
        open_device("cpu").each(picture_ray, len(rays), torch.from_numpy(camera_row(camera)), 0, torch.from_numpy(rays))
        return self.cast(rays[:, Ray.ORIGIN : Ray.ORIGIN + 3], rays[:, Ray.DIRECTION : Ray.DIRECTION + 3])
