"""A closed mesh of quads within a budget: field-aligned by Instant Meshes, mended, and fitted to the surface."""

from contextlib import suppress

import numpy as np
import trimesh
from scipy.spatial import KDTree

from .. import isolation
from ..geometry import Array, unit
from ..protocol.errors import JobError, Refusal
from .decimation import corner_table, decimate
from .holes import hole_patches
from .normals import face_area_normals, vertex_normals, vertex_sums
from .polygons import Polygons, quads_and_triangles
from .remeshing import along, subdivide, with_midpoints
from .topology import adjacency, component_labels, ring_means

GUIDE_TRIANGLES = 3  # times the budget
FEWEST_GUIDE_TRIANGLES = 20_000
SAMPLES_PER_TRIANGLE = 4  # of the guide
ATTEMPTS = 5  # each at a slightly different size, which gives another layout
LEAST_BUDGET_USED = 0.9
LEAST_QUAD_SHARE = 0.95
MOST_LOST = 0.002  # of the surface, that may lie over a quad's side from the result
FITTING_ROUNDS = 4
MENDING_ROUNDS = 4


class Guide:
    """The surface, light enough to remesh, with points all over it."""

    def __init__(self, vertices: Array, faces: Array, budget: int) -> None:
        self.vertices, self.faces = decimate(vertices, faces, max(GUIDE_TRIANGLES * budget, FEWEST_GUIDE_TRIANGLES))
        mesh = trimesh.Trimesh(self.vertices, self.faces, process=False)
        self.samples, sampled = trimesh.sample.sample_surface(mesh, SAMPLES_PER_TRIANGLE * len(self.faces), seed=0)
        self.normals = mesh.face_normals[sampled]
        self.quad_side = float(np.sqrt(2 * mesh.area / budget))
        self.tree = KDTree(self.oriented(self.samples, self.normals))

    def oriented(self, points: Array, normals: Array) -> Array:
        """So that the two sides of a thin part are far apart."""
        return np.hstack([points, normals * self.quad_side / 2])

    def offsets(self, points: Array, normals: Array) -> Array:
        """From each point to the tangent plane of the nearest sample that faces its way."""
        nearest = self.tree.query(self.oriented(points, normals), workers=-1)[1]
        return along(self.samples[nearest] - points, self.normals[nearest])

    def share_lost(self, mesh: Polygons) -> float:
        points = np.vstack([mesh.vertices, mesh.vertices[mesh.faces].mean(1)])
        return float((KDTree(points).query(self.samples, workers=-1)[0] > self.quad_side).mean())


def is_irregular(mesh: Polygons) -> Array:
    """For each vertex, whether it is not ringed by one closed fan."""
    return corner_table(mesh.vertices, mesh.faces, mesh.faces, np.zeros((0, 2))).locked


def mended(vertices: Array, quads: Array) -> Polygons | None:
    """Faces at non-manifold vertices go, as do stray pieces, and the holes are closed. None if that does not do."""
    mesh = Polygons.of(vertices, quads, np.zeros((0, 3), int))
    for _ in range(MENDING_ROUNDS):
        irregular = is_irregular(mesh)
        if not irregular.any():
            return mesh
        kept = [faces[~irregular[faces].any(1)] for faces in quads_and_triangles(mesh.faces, mesh.quads)]
        mesh = Polygons.of(mesh.vertices, *kept)
        labels = component_labels(mesh.faces, len(mesh.vertices))
        in_solid = np.bincount(labels)[labels] >= 8  # as many vertices as a cube has
        kept = [faces[in_solid[faces[:, 0]]] for faces in quads_and_triangles(mesh.faces, mesh.quads)]
        mesh = Polygons.of(mesh.vertices, *kept)
        if not mesh.quads:
            break
        mesh = mesh._replace(faces=np.vstack([mesh.faces, hole_patches(mesh.vertices, mesh.faces)]))
    return None


def fitted(mesh: Polygons, guide: Guide) -> Polygons:
    """The vertices go onto the surface, and then past it, so that the faces straddle it."""
    vertices, faces, _ = mesh
    rings = adjacency(faces, len(vertices))
    for _ in range(FITTING_ROUNDS):
        normals = vertex_normals(vertices, faces)
        offsets = guide.offsets(vertices, normals)
        vertices = vertices + (offsets + ring_means(rings, offsets)) / 2
    face_offsets = guide.offsets(vertices[faces].mean(1), unit(face_area_normals(vertices, faces)))
    counts = np.bincount(faces.ravel())[:, None]
    return mesh._replace(vertices=vertices + vertex_sums(faces, face_offsets, len(vertices)) / counts)


def field_aligned(guide: Guide, budget: int) -> Polygons | None:
    """None if no attempt keeps the whole shape."""
    count = budget / 2
    best = None
    for _ in range(ATTEMPTS):
        mesh = None
        with suppress(JobError):
            request = guide.vertices, guide.faces, int(count)
            mesh = mended(
                *isolation.call("plenoprop.mesh.instant_meshes:remesh", *request, listener=lambda event: None)
            )
        used = len(mesh.faces) / budget if mesh else 1
        count *= 0.98 / used
        if mesh and used <= 1 and mesh.quads >= LEAST_QUAD_SHARE * (len(mesh.faces) - mesh.quads):
            mesh = fitted(mesh, guide)
            if guide.share_lost(mesh) > MOST_LOST:
                break
            best = mesh
            if used >= LEAST_BUDGET_USED:
                break
    return best


def split_triangles(guide: Guide, budget: int) -> Polygons:
    """Three quads to each triangle of a decimated mesh. They have no flow, but every part and opening stays."""
    try:
        vertices, faces = decimate(guide.vertices, guide.faces, budget // 6)
    except Refusal as refusal:
        raise Refusal(
            f"A budget of {budget:,} triangles is too small for this prop's pieces and openings, as quads. "
            "Raise the triangles setting."
        ) from refusal
    quarters, edges = subdivide(faces, np.ones(len(vertices), bool))
    corners = quarters.reshape(-1, 4, 3)[:, :3].reshape(-1, 3)
    centres = vertices[faces].mean(1)
    vertices = with_midpoints(vertices, edges)
    quads = np.insert(corners, 2, len(vertices) + np.arange(len(faces)).repeat(3), 1)
    return fitted(Polygons.of(np.vstack([vertices, centres]), quads, faces[:0]), guide)


def remesh_as_quads(vertices: Array, faces: Array, budget: int) -> tuple[Polygons, bool]:
    """`budget` counts a quad as two triangles. Returns also whether the quads follow the shape's flow."""
    guide = Guide(vertices, faces, budget)
    aligned = field_aligned(guide, budget)
    return aligned or split_triangles(guide, budget), aligned is not None
