"""Decimation to a budget of triangles, levels of detail that keep their UVs, and a convex collision mesh."""

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, HalfspaceIntersection

from ..geometry import Array, unit
from ..protocol.errors import Refusal
from .edge_collapse import GONE, Table, collapse_edges, edge_costs, pair_corners, plane_quadrics
from .topology import compact_vertices

EAGER, CAREFUL = 0.3, 0.12  # the share of the edges that a pass tries: far from the budget, and near it
SEAM_WEIGHT = 0.1
HULL_PLANES = 48  # they make under 200 triangles, which every engine takes


def make_table(points: Array, faces: Array, wedges: Array, uvs: Array) -> Table:
    points, vertex = np.array(points, float), faces.astype(np.int32).ravel()
    opposite, locked = pair_corners(vertex, len(points))
    return Table(points, plane_quadrics(points, vertex), locked, vertex, opposite, wedges.astype(np.int32).ravel(), uvs)


def compacted(table: Table) -> Table:
    alive = table.vertex != GONE
    opposite = (alive.cumsum(dtype=np.int32) - 1)[table.opposite[alive]]
    return table._replace(vertex=table.vertex[alive], opposite=opposite, wedge=table.wedge[alive])


def reduced(table: Table, budget: int) -> Table:
    """As near to the budget as collapses can go. A pass that achieves little looks at dearer edges the next time."""
    reach = 1.0
    while (count := len(table.vertex) // 3) > budget:
        costs, far = edge_costs(table), count > 4 * budget
        sample = costs[:: len(costs) // 50_000 * 3 + 1]
        share, sample = min(1.0, reach * (EAGER if far else CAREFUL)), sample[np.isfinite(sample)]
        limit = np.quantile(sample, share) if share < 1 and len(sample) else np.finfo(np.float32).max
        corners = np.flatnonzero(costs <= limit)
        order = corners if far else corners[costs[corners].argsort()]  # memory's own order is much the faster
        done = collapse_edges(table, order, (count - budget + 1) // 2)
        if not done and share == 1:
            break
        table, reach = compacted(table), 1.5 * reach if done < 0.1 * len(corners) or not done else max(1, reach / 1.5)
    return table


def decimate(vertices: Array, faces: Array, budget: int) -> tuple[Array, Array]:
    table = reduced(make_table(vertices, faces, faces, np.zeros((0, 2))), budget)
    if (count := len(table.vertex) // 3) > budget:
        raise Refusal(
            f"A budget of {budget:,} triangles is impossible: this prop's pieces and openings need {count:,}. "
            "Raise the triangles setting."
        )
    used, faces = compact_vertices(table.vertex.reshape(-1, 3), len(vertices))
    return table.points[used], faces


def hold_seams(table: Table) -> None:
    """Make it dear for a seam to shift sideways, which would pull texels from beyond its chart."""
    points, wedges = table.points[table.vertex].reshape(-1, 3, 3), table.wedge.reshape(-1, 3)
    starts, ends = (np.roll(wedges, way, 1).ravel() for way in (-1, 1))
    seam = (starts != ends[table.opposite]) | (ends != starts[table.opposite])
    first, edges = (
        np.roll(points, -1, 1).reshape(-1, 3),
        (np.roll(points, 1, 1) - np.roll(points, -1, 1)).reshape(-1, 3),
    )
    aside = np.cross(edges, unit(np.cross(edges, points.reshape(-1, 3) - first)))
    planes = np.column_stack([aside, -(aside * first).sum(1)])[seam]
    for way in (-1, 1):
        own = np.roll(table.vertex.reshape(-1, 3), way, 1).ravel()[seam]
        np.add.at(table.quadrics, own, SEAM_WEIGHT * planes[:, :, None] * planes[:, None])


def levels_of_detail(vertices: Array, faces: Array, uvs: Array, count: int) -> list[Array]:
    """Faces over the same vertices, each with half the triangles of the last. Seams can end the chain early."""
    points, welded = np.unique(vertices, axis=0, return_inverse=True)
    table, levels = make_table(points - points.mean(0), welded[faces], faces, np.array(uvs, float)), [faces]
    hold_seams(table)
    for _ in range(count):
        table = reduced(table, len(levels[-1]) // 2)
        if len(table.wedge) > 0.75 * levels[-1].size:
            break
        levels.append(table.wedge.reshape(-1, 3).copy())
    return levels[1:]


def collision_hull(vertices: Array) -> trimesh.Trimesh:
    """It holds the whole prop. Its box is pared, each time by the plane of the true hull that takes off the most."""
    centre, size = vertices.mean(0), np.ptp(vertices, axis=0).max()
    points = (vertices - centre) / size
    facets, axes = ConvexHull(points, qhull_options="QJ").equations, np.vstack([np.eye(3), -np.eye(3)])
    planes = np.column_stack([axes, -(points @ axes.T).max(0)])
    for _ in range(HULL_PLANES - len(planes)):
        beyond = (HalfspaceIntersection(planes, np.zeros(3)).intersections @ facets[:, :3].T).max(0) + facets[:, 3]
        if beyond.max() > 2e-3:
            planes = np.vstack([planes, facets[beyond.argmax()]])
    hull: trimesh.Trimesh = trimesh.convex.convex_hull(HalfspaceIntersection(planes, np.zeros(3)).intersections)
    return trimesh.Trimesh(hull.vertices * size + centre, hull.faces, process=False)
