"""Quadric decimation to a budget of triangles, and levels of detail that keep their UVs.

There is no priority queue: each pass collapses, of the cheapest edges, as many as share no vertex.
"""

from collections.abc import Callable

import numpy as np

from ..geometry import Array, unit
from ..protocol.errors import Refusal
from .edge_collapse import NONE, CornerTable, collapse_edges, edge_costs, find_opposites, plane_quadrics
from .topology import compact_vertices

COARSE_SHARE = 0.3  # of the edges, that a pass tries far from the budget
FINE_SHARE = 0.12  # and near it
SEAM_WEIGHT = 0.1


def corner_table(positions: Array, faces: Array, wedges: Array, uvs: Array) -> CornerTable:
    positions = np.array(positions, float)
    vertex = faces.astype(np.int32).ravel()
    opposite, locked = find_opposites(vertex, len(positions))
    quadrics = plane_quadrics(positions, vertex)
    return CornerTable(positions, quadrics, locked, vertex, opposite, wedges.astype(np.int32).ravel(), uvs)


def face_count(table: CornerTable) -> int:
    return len(table.vertex) // 3


def without_deleted_corners(table: CornerTable) -> CornerTable:
    alive = table.vertex != NONE
    opposite = (alive.cumsum(dtype=np.int32) - 1)[table.opposite[alive]]
    return table._replace(vertex=table.vertex[alive], opposite=opposite, wedge=table.wedge[alive])


def cheapest_corners(costs: Array, share: float) -> Array:
    """About that share of the corners whose costs are finite, by the quantile of a sample."""
    stride = len(costs) // 50_000 * 3 + 1
    sample = costs[::stride]
    sample = sample[np.isfinite(sample)]
    limit = np.quantile(sample, share) if share < 1 and len(sample) else np.finfo(np.float32).max
    return np.flatnonzero(costs <= limit)


def simplify(table: CornerTable, budget: int, cost: Callable[[CornerTable], Array] = edge_costs) -> CornerTable:
    """As near to the budget as collapses can go. A pass that achieves little looks at dearer edges the next time."""
    widening = 1.0
    while face_count(table) > budget:
        coarse = face_count(table) > 4 * budget
        share = min(1.0, widening * (COARSE_SHARE if coarse else FINE_SHARE))
        costs = cost(table)
        corners = cheapest_corners(costs, share)
        if not coarse:  # until then they stay in memory order, which is much the faster
            corners = corners[costs[corners].argsort()]
        collapses = collapse_edges(table, corners, (face_count(table) - budget + 1) // 2)
        if not collapses and share == 1:
            break
        table = without_deleted_corners(table)
        stalled = not collapses or collapses < 0.1 * len(corners)
        widening = 1.5 * widening if stalled else max(1, widening / 1.5)
    return table


def decimate(vertices: Array, faces: Array, budget: int) -> tuple[Array, Array]:
    table = simplify(corner_table(vertices, faces, faces, np.zeros((0, 2))), budget)
    count = face_count(table)
    if count > budget:
        raise Refusal(
            f"A budget of {budget:,} triangles is impossible: this prop's pieces and openings need {count:,}. "
            "Raise the triangles setting."
        )
    used, faces = compact_vertices(table.vertex.reshape(-1, 3), len(vertices))
    return table.positions[used], faces


def add_seam_quadrics(table: CornerTable) -> None:
    """Make it dear for a seam to shift sideways, which would pull texels from beyond its chart."""
    wedges = table.wedge.reshape(-1, 3)
    start_wedges = np.roll(wedges, -1, 1).ravel()
    end_wedges = np.roll(wedges, 1, 1).ravel()
    on_seam = (start_wedges != end_wedges[table.opposite]) | (end_wedges != start_wedges[table.opposite])

    triangles = table.positions[table.vertex].reshape(-1, 3, 3)
    starts = np.roll(triangles, -1, 1).reshape(-1, 3)
    edges = np.roll(triangles, 1, 1).reshape(-1, 3) - starts
    face_normals = unit(np.cross(edges, triangles.reshape(-1, 3) - starts))
    sideways = np.cross(edges, face_normals)
    planes = np.column_stack([sideways, -(sideways * starts).sum(1)])[on_seam]
    for shift in (-1, 1):
        endpoints = np.roll(table.vertex.reshape(-1, 3), shift, 1).ravel()[on_seam]
        np.add.at(table.quadrics, endpoints, SEAM_WEIGHT * planes[:, :, None] * planes[:, None])


def levels_of_detail(vertices: Array, faces: Array, uvs: Array, count: int) -> list[Array]:
    """Faces over the same vertices, each with half the triangles of the last. Seams can end the chain early."""
    positions, welded = np.unique(vertices, axis=0, return_inverse=True)
    table = corner_table(positions - positions.mean(0), welded[faces], faces, np.array(uvs, float))
    add_seam_quadrics(table)
    levels = [faces]
    for _ in range(count):
        table = simplify(table, len(levels[-1]) // 2)
        if len(table.wedge) > 0.75 * levels[-1].size:
            break
        levels.append(table.wedge.reshape(-1, 3).copy())
    return levels[1:]
