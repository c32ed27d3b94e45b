"""The material stage's result."""

from dataclasses import dataclass, fields, replace

import numpy as np

from ..geometry import Array


@dataclass
class Material:
    """Evenly spread samples, in the surface's local frame. It has none where the photographed colour is kept."""

    points: Array
    normals: Array
    spacing: Array
    colours: Array  # linear
    roughness: Array
    metal: Array
    slopes: Array  # of the photos' log shading, against the normal
    shadow_doubt: Array  # how much that shading may change within a sample
    light: Array  # an equirectangular map: Z is at the top, and the azimuth runs anticlockwise from +X
    moved_rows: Array  # of the full surface's vertices, where a dent was filled
    moved_vertices: Array  # in the solve's frame

    @classmethod
    def none(cls) -> "Material":
        return replace(cls(*(np.zeros(0) for _ in fields(cls))), moved_rows=np.zeros(0, int))

    @property
    def is_solved(self) -> bool:
        return len(self.points) > 0

    def reshaped(self, vertices: Array) -> Array:
        if not len(self.moved_rows):
            return vertices
        vertices = vertices.copy()
        vertices[self.moved_rows] = self.moved_vertices
        return vertices
