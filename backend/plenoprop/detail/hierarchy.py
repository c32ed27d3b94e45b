"""The mesh that is refined: even triangles, subdivided where photos see them, that never cross each other."""

import numpy as np

from ..geometry import Array, unit
from ..mesh import remeshing
from ..mesh.intersections import move_without_crossing
from ..mesh.normals import mean_spacing, surface_area, vertex_normals
from ..mesh.topology import adjacency, diffused, ring_means


class FineMesh:
    """`vertices` are free of crossings. `smooth` is where they would lie, and is what the next level starts from."""

    def __init__(self, vertices: Array, faces: Array, spacing: float) -> None:
        self.ground = vertices[:, 2].min()
        self.spacing = spacing  # of the active vertices
        face_count = round(2 * surface_area(vertices, faces) / spacing**2)
        self.vertices, self.faces = remeshing.collapse_to(vertices, faces, face_count)
        self.rings = adjacency(self.faces, len(self.vertices))
        self.active = np.ones(len(self.vertices), bool)
        self.shading_trust = np.zeros(len(self.vertices), np.float32)
        relaxed = remeshing.relaxed(self.vertices, self.faces, self.rings)
        self.move(remeshing.without_ripples(relaxed, self.faces, self.rings))

    def move(self, wanted: Array) -> None:
        """As far as it can without crossing itself, or the plane that it stands on."""
        wanted[:, 2] = wanted[:, 2].clip(self.ground)
        spacing = mean_spacing(self.vertices, self.faces)
        self.vertices = move_without_crossing(self.vertices, wanted, self.faces, self.rings, spacing)
        self.smooth = self.vertices

    def normals(self, rounds: int) -> Array:
        return unit(diffused(self.rings, vertex_normals(self.smooth, self.faces), rounds))

    def activate(self, seen: Array) -> None:
        """With a rim round what is seen, which subdivision uses up."""
        self.active = diffused(self.rings, seen.astype(np.float32), 3) > 0.1

    def subdivide(self) -> None:
        """The active zone loses a ring of vertices each time, so that triangles grow gradually towards the rest."""
        normals = vertex_normals(self.vertices, self.faces)
        self.faces, edges = remeshing.subdivide(self.faces, self.active)
        curved = remeshing.with_curved_midpoints(self.vertices, normals, edges)
        self.vertices = remeshing.with_midpoints(self.vertices, edges)
        self.shading_trust = remeshing.with_midpoints(self.shading_trust, edges)
        self.rings = adjacency(self.faces, len(self.vertices))
        idle = np.pad(~self.active, (0, edges.shape[1]))
        self.active = ring_means(self.rings, idle.astype(np.float32)) + idle == 0
        self.spacing /= 2
        self.smooth = curved + self.mobility()[:, None] * (remeshing.low_passed(curved, self.rings, 1) - curved)

    def mobility(self) -> Array:
        """1 within the active zone, falling to 0 at its rim."""
        return (4 * diffused(self.rings, self.active.astype(np.float32), 2) - 3).clip(0)
