"""Even triangles: isotropic remeshing (after Botsch and Kobbelt, 2004), and subdivision. Neither makes a crossing."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ..geometry import Array
from .decimation import corner_table, simplify
from .edge_collapse import CornerTable
from .intersections import crossing_faces
from .normals import mean_spacing, vertex_normals
from .topology import compact_vertices, diffused, ring_means

MIN_COLLAPSED = 0.3  # share of the vertices: marching cubes leaves about so many on slivers
LOCKED_REACH = 2.0  # vertex spacings round a crossing that collapsing made
RELAXATIONS = 6
FAIRING_ROUNDS = 50
RIPPLE = 0.12  # vertex spacings: what stands further from the faired surface is a feature


def along(vectors: Array, normals: Array) -> Array:
    return np.einsum("nd,nd->n", vectors, normals)[:, None] * normals


def subdivide(faces: Array, active: Array) -> tuple[Array, Array]:
    """Halves each edge between two active vertices. The new vertices follow the old, and the mesh stays closed.

    Returns the faces, and the two ends of each new vertex's edge.
    """
    active_corners = active[faces]
    counts = active_corners.sum(1, dtype=np.int8)
    whole = faces[counts == 3]
    border = faces[counts == 2]
    first_corners = active_corners[counts == 2].argmin(1)[:, None] + np.arange(3)
    border = np.take_along_axis(border, first_corners % 3, 1)  # with the idle vertex first

    starts = np.concatenate([whole.ravel(), border[:, 1]], dtype=np.int64)
    ends = np.concatenate([np.roll(whole, -1, 1).ravel(), border[:, 2]])
    keys, numbers = np.unique(np.minimum(starts, ends) << 32 | np.maximum(starts, ends), return_inverse=True)
    midpoints = (len(active) + numbers).astype(np.int32)
    quarters = np.hstack([whole, midpoints[: whole.size].reshape(-1, 3)])[:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]]
    halves = np.column_stack([border, midpoints[whole.size :]])[:, [0, 1, 3, 0, 3, 2]]
    faces = np.concatenate([quarters.reshape(-1, 3), halves.reshape(-1, 3), faces[counts < 2]], dtype=np.int32)
    return faces, np.stack([keys >> 32, keys & 0xFFFFFFFF])


def with_midpoints(values: Array, edges: Array) -> Array:
    return np.concatenate([values, (values.take(edges[0], 0) + values.take(edges[1], 0)) / 2])


def with_curved_midpoints(vertices: Array, normals: Array, edges: Array) -> Array:
    """On the cubic between each edge's ends, as in PN triangles (Vlachos et al., 2001)."""
    start, end = vertices.take(edges, 0)
    start_normals, end_normals = normals.take(edges, 0)
    bulge = (along(end - start, end_normals) - along(end - start, start_normals)) / 8
    return np.concatenate([vertices, (start + end) / 2 + bulge])


def squared_lengths(table: CornerTable) -> Array:
    """As the cost of collapsing the edge that each corner faces."""
    corners = table.vertex.reshape(-1, 3)
    a, b = np.roll(corners, -1, 1).ravel(), np.roll(corners, 1, 1).ravel()
    sides = table.positions.take(a, 0) - table.positions.take(b, 0)
    allowed = (a < b) & ~table.locked[a] & ~table.locked[b]
    return np.where(allowed, np.einsum("nd,nd->n", sides, sides), np.inf)


def collapse_to(vertices: Array, faces: Array, face_count: int) -> tuple[Array, Array]:
    """Shortest edges first. Where that makes a crossing, as on a thin sheet, the mesh is left as it was."""
    while len(faces) * (1 - MIN_COLLAPSED) < face_count:
        faces, edges = subdivide(faces, np.ones(len(vertices), bool))
        vertices = with_midpoints(vertices, edges)
    locked = np.zeros(len(vertices), bool)
    while True:
        table = corner_table(vertices, faces, faces, np.zeros((0, 2)))
        table.locked[locked] = True
        table = simplify(table, face_count + 2 * int(locked.sum()), squared_lengths)
        used, even_faces = compact_vertices(table.vertex.reshape(-1, 3), len(vertices))
        even_vertices = table.positions[used].astype(vertices.dtype)
        crossing = even_vertices[even_faces[crossing_faces(even_vertices, even_faces)].ravel()]
        reach = LOCKED_REACH * mean_spacing(even_vertices, even_faces)
        near = KDTree(crossing).query(vertices, distance_upper_bound=reach)[0] < reach
        if not (near & ~locked).any():
            return even_vertices, even_faces
        locked |= near


def relaxed(vertices: Array, faces: Array, rings: csr_array) -> Array:
    """Each vertex slides along the surface towards its neighbours' centroid."""
    for _ in range(RELAXATIONS):
        towards = ring_means(rings, vertices) - vertices
        vertices = vertices + 0.7 * (towards - along(towards, vertex_normals(vertices, faces)))
    return vertices


def low_passed(vertices: Array, rings: csr_array, rounds: int) -> Array:
    """Steps of bi-Laplacian flow, which takes out ripples and hardly shrinks (Taubin, 1995)."""
    for _ in range(rounds):
        umbrella = ring_means(rings, vertices) - vertices
        vertices = vertices - 0.45 * (ring_means(rings, umbrella) - umbrella)
    return vertices


def without_ripples(vertices: Array, faces: Array, rings: csr_array) -> Array:
    """Shallow ripples are smoothed away. Edges and thin parts, which smoothing would move far, stay."""
    shifts = along(low_passed(vertices, rings, FAIRING_ROUNDS) - vertices, vertex_normals(vertices, faces))
    energy = diffused(rings, np.einsum("nd,nd->n", shifts, shifts), 4)
    return vertices + shifts * np.exp(-energy / (RIPPLE * mean_spacing(vertices, faces)) ** 2)[:, None]
