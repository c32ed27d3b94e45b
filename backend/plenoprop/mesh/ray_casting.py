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
    corners: Array
    weights: Array
    distances: Array

    def blend(self, per_vertex: Array) -> Array:
        return np.einsum("nc,ncd->nd", self.weights, per_vertex.astype(np.float32, copy=False).take(self.corners, 0))


class RayCaster:
    def __init__(self, vertices: Array, faces: Array) -> None:
        self.scene, self.faces = rtcore_scene.EmbreeScene(robust=True), faces.astype(np.int32)
        mesh_construction.TriangleMesh(self.scene, vertices.astype(np.float32), self.faces)

    def cast(self, origins: Array, directions: Array) -> Hits:
        rays = (
            np.ascontiguousarray(np.broadcast_to(part, origins.shape), np.float32) for part in (origins, directions)
        )
        found = self.scene.run(*rays, output=True)
        hit = found["primID"] >= 0
        u, v = found["u"][hit], found["v"][hit]
        return Hits(hit, self.faces[found["primID"][hit]], np.stack([1 - u - v, u, v], 1), found["tfar"][hit])

    def reach(self, origins: Array, directions: Array) -> Array:
        """How far each ray gets."""
        return self.scene.run(origins, directions, query="DISTANCE")

    def look(self, camera: Camera) -> Hits:
        """One ray for each pixel, in reading order."""
        rays = np.empty((camera.lens.width * camera.lens.height, Ray.COLUMNS), np.float32)
        open_device("cpu").each(picture_ray, len(rays), torch.from_numpy(camera_row(camera)), 0, torch.from_numpy(rays))
        return self.cast(rays[:, Ray.ORIGIN : Ray.ORIGIN + 3], rays[:, Ray.DIRECTION : Ray.DIRECTION + 3])
