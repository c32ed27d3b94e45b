"""Edge collapses by quadric error metrics (Garland and Heckbert, 1997). They keep a manifold mesh manifold.

The mesh is a corner table (Rossignac, 2001): corner c belongs to face c // 3, and faces the edge between that face's
other two corners. A wedge is a vertex with one set of UVs, so a vertex on a seam has several.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from ..geometry import Array

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")

NONE = -1  # as an index: a deleted corner's vertex, a missing opposite, or no wedge
MIN_NORMAL_COSINE = 0.3  # between a face's normals before and after a collapse
LENGTH_WEIGHT = 1e-4  # on a flat stretch every collapse is free, and the short edges should go first
MIDPOINT_WEIGHT = 1e-3  # draws a new vertex towards its edge's middle, which makes it unique on flats and creases
MIN_QUALITY = 0.02  # twice a face's area, against the squares of its sides; 0.29 is equilateral

Vector = tuple[float, float, float]


class CornerTable(NamedTuple):
    positions: Array  # for each vertex
    quadrics: Array  # 4x4 for each vertex
    locked: Array  # vertices on a boundary or a non-manifold edge
    vertex: Array  # for each corner
    opposite: Array  # the corner across its edge
    wedge: Array  # its row in `uvs`
    uvs: Array  # empty, if vertices may move freely. Otherwise collapses are half-edge: a vertex joins a neighbour


@compiled
def next_corner(corner: int) -> int:
    return corner - 2 if corner % 3 == 2 else corner + 1


@compiled
def previous_corner(corner: int) -> int:
    return corner + 2 if corner % 3 == 0 else corner - 1


@compiled
def swing(opposite: Array, corner: int) -> int:
    """The next corner round the same vertex."""
    return next_corner(opposite[next_corner(corner)])


@compiled
def find_opposites(vertex: Array, vertex_count: int) -> tuple[Array, Array]:
    """Each corner's opposite, and the vertices that are not ringed by one closed fan."""
    starts = np.zeros(vertex_count + 1, np.int64)
    starts[1:] = np.bincount(vertex, minlength=vertex_count).cumsum()
    cursors = starts[:-1].copy()
    corners_by_vertex = np.empty(len(vertex), np.int32)
    for corner in range(len(vertex)):
        corners_by_vertex[cursors[vertex[corner]]] = corner
        cursors[vertex[corner]] += 1

    opposite = np.full(len(vertex), NONE, np.int32)
    locked = np.zeros(vertex_count, np.bool_)
    for corner in range(len(vertex)):
        a, b = vertex[next_corner(corner)], vertex[previous_corner(corner)]
        twins = 0
        for other in corners_by_vertex[starts[b] : starts[b + 1]]:
            if vertex[next_corner(other)] == a:
                opposite[corner] = previous_corner(other)
                twins += 1
        if twins != 1:
            locked[a] = locked[b] = True

    for centre in range(vertex_count):
        corner_count = starts[centre + 1] - starts[centre]
        if not locked[centre] and corner_count > 0:
            first = corners_by_vertex[starts[centre]]
            fan_corner = swing(opposite, first)
            fan_size = 1
            while fan_corner != first:
                fan_corner = swing(opposite, fan_corner)
                fan_size += 1
            locked[centre] = fan_size != corner_count
    return opposite, locked


@compiled
def position(positions: Array, index: int) -> Vector:
    return positions[index, 0], positions[index, 1], positions[index, 2]


@compiled
def area_normal(p: Any, q: Any, r: Any) -> Vector:
    """A triangle's normal, times twice its area."""
    ux, uy, uz = q[0] - p[0], q[1] - p[1], q[2] - p[2]
    vx, vy, vz = r[0] - p[0], r[1] - p[1], r[2] - p[2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@compiled
def squared_distance(p: Any, q: Any) -> float:
    return (p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2


@compiled
def norm(vector: Any) -> float:
    return np.sqrt(squared_distance(vector, (0.0, 0.0, 0.0)))


@compiled
def plane_quadrics(positions: Array, vertex: Array) -> Array:
    """For each vertex, the sum of its faces' quadrics, weighted by their areas."""
    quadrics = np.zeros((len(positions), 4, 4))
    for first in range(0, len(vertex), 3):
        p = position(positions, vertex[first])
        q = position(positions, vertex[first + 1])
        r = position(positions, vertex[first + 2])
        x, y, z = area_normal(p, q, r)
        plane = (x, y, z, -x * p[0] - y * p[1] - z * p[2])
        double_area = np.sqrt(x * x + y * y + z * z) + 1e-30
        for corner in range(first, first + 3):
            for i in range(4):
                for j in range(4):
                    quadrics[vertex[corner], i, j] += plane[i] * plane[j] / double_area
    return quadrics


@compiled
def solve_symmetric(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float, right: Vector) -> Vector:
    """A symmetric 3x3 system, given by its upper triangle, solved by cofactors."""
    cofactor_xx = yy * zz - yz * yz
    cofactor_xy = xz * yz - xy * zz
    cofactor_xz = xy * yz - xz * yy
    cofactor_yy = xx * zz - xz * xz
    cofactor_yz = xy * xz - xx * yz
    cofactor_zz = xx * yy - xy * xy
    inverse_determinant = 1 / (xx * cofactor_xx + xy * cofactor_xy + xz * cofactor_xz)
    u, v, w = right
    return (
        inverse_determinant * (cofactor_xx * u + cofactor_xy * v + cofactor_xz * w),
        inverse_determinant * (cofactor_xy * u + cofactor_yy * v + cofactor_yz * w),
        inverse_determinant * (cofactor_xz * u + cofactor_yz * v + cofactor_zz * w),
    )


@compiled
def cost_and_target(positions: Array, quadrics: Array, a: int, b: int, may_move: bool) -> tuple[float, Vector]:
    """What it costs to join vertex a to vertex b, and where they end up."""

    def q(i: int, j: int) -> float:
        return quadrics[a, i, j] + quadrics[b, i, j]

    start = position(positions, a)
    end = position(positions, b)
    area = q(0, 0) + q(1, 1) + q(2, 2)
    x, y, z = end
    if may_move:
        damping = MIDPOINT_WEIGHT * area + 1e-30
        right = (
            damping * (end[0] + start[0]) / 2 - q(0, 3),
            damping * (end[1] + start[1]) / 2 - q(1, 3),
            damping * (end[2] + start[2]) / 2 - q(2, 3),
        )
        xx, yy, zz = q(0, 0) + damping, q(1, 1) + damping, q(2, 2) + damping
        x, y, z = solve_symmetric(xx, q(0, 1), q(0, 2), yy, q(1, 2), zz, right)
    x_terms = x * (q(0, 0) * x + 2 * (q(0, 1) * y + q(0, 2) * z + q(0, 3)))
    y_terms = y * (q(1, 1) * y + 2 * (q(1, 2) * z + q(1, 3)))
    z_terms = z * (q(2, 2) * z + 2 * q(2, 3))
    error = x_terms + y_terms + z_terms + q(3, 3)
    return error + LENGTH_WEIGHT * area * squared_distance(start, end), (x, y, z)


@compiled
def edge_costs(table: CornerTable) -> Array:
    """For each corner, of joining the next vertex to the previous. Where vertices move, one of each two will do."""
    positions, quadrics, locked, vertex, _, _, uvs = table
    costs = np.full(len(vertex), np.inf, np.float32)
    may_move = len(uvs) == 0
    for corner in range(len(vertex)):
        a, b = vertex[next_corner(corner)], vertex[previous_corner(corner)]
        if a != NONE and (a < b or not may_move) and not locked[a] and not locked[b]:
            costs[corner] = cost_and_target(positions, quadrics, a, b, may_move)[0]
    return costs


@compiled
def meets_link_condition(vertex: Array, opposite: Array, corner: int, stamps: Array) -> bool:
    """The edge's ends may share just the two neighbours across it, and must not be of a lone tetrahedron.

    `stamps` is scratch space: for each vertex, the last corner whose test visited it.
    """
    shared = 0
    valence_sum = 0
    for first in (next_corner(corner), previous_corner(corner)):
        fan_corner = first
        while True:
            neighbour = vertex[next_corner(fan_corner)]
            if stamps[neighbour] == corner:
                shared += 1
            stamps[neighbour] = corner
            valence_sum += 1
            fan_corner = swing(opposite, fan_corner)
            if fan_corner == first:
                break
    return shared == 2 and valence_sum > 6


@compiled
def squared_sides(p: Any, q: Any, r: Any) -> float:
    return squared_distance(p, q) + squared_distance(p, r) + squared_distance(q, r)


@compiled
def fan_stays_valid(positions: Array, vertex: Array, opposite: Array, first: int, other_end: int, target: Any) -> bool:
    """Whether the faces round corner `first`'s vertex neither fold over nor become slivers, as it moves to `target`."""
    origin = position(positions, vertex[first])
    corner = first
    while True:
        a, b = vertex[next_corner(corner)], vertex[previous_corner(corner)]
        if other_end != a and other_end != b:
            q, r = position(positions, a), position(positions, b)
            old_normal = area_normal(origin, q, r)
            new_normal = area_normal(target, q, r)
            old_double_area = norm(old_normal)
            new_double_area = norm(new_normal)
            old_quality = old_double_area / squared_sides(origin, q, r)
            new_quality = new_double_area / squared_sides(target, q, r)
            dot = old_normal[0] * new_normal[0] + old_normal[1] * new_normal[1] + old_normal[2] * new_normal[2]
            folds = dot < MIN_NORMAL_COSINE * new_double_area * old_double_area
            if folds or not new_quality >= min(MIN_QUALITY, old_quality / 4):
                return False
        corner = swing(opposite, corner)
        if corner == first:
            return True


@compiled
def uv_double_area(uvs: Array, a: int, b: int, c: int) -> float:
    return (uvs[b, 0] - uvs[a, 0]) * (uvs[c, 1] - uvs[a, 1]) - (uvs[b, 1] - uvs[a, 1]) * (uvs[c, 0] - uvs[a, 0])


@compiled
def wedge_after_collapse(wedge: Array, corner: int, across: int, fan_corner: int) -> int:
    """What a corner of the vanishing vertex takes: the other end's wedge, on the same side of any seam."""
    if wedge[fan_corner] == wedge[next_corner(corner)]:
        return wedge[previous_corner(corner)]
    return wedge[next_corner(across)] if wedge[fan_corner] == wedge[previous_corner(across)] else NONE


@compiled
def uvs_stay_valid(table: CornerTable, corner: int) -> bool:
    """A vertex on a seam may only slide along it, and no face may turn over in the atlas."""
    _, _, _, _, opposite, wedge, uvs = table
    across = opposite[corner]
    seam_at_start = wedge[next_corner(corner)] != wedge[previous_corner(across)]
    seam_at_end = wedge[previous_corner(corner)] != wedge[next_corner(across)]
    if seam_at_start != seam_at_end:
        return False
    fan_corner = swing(opposite, next_corner(corner))
    while fan_corner != next_corner(corner):
        if fan_corner != previous_corner(across):
            new_wedge = wedge_after_collapse(wedge, corner, across, fan_corner)
            if new_wedge == NONE:
                return False
            q, r = wedge[next_corner(fan_corner)], wedge[previous_corner(fan_corner)]
            if uv_double_area(uvs, new_wedge, q, r) * uv_double_area(uvs, wedge[fan_corner], q, r) <= 0:
                return False
        fan_corner = swing(opposite, fan_corner)
    return True


@compiled
def collapse_edges(table: CornerTable, corners: Array, max_collapses: int) -> int:
    """Collapse the edges that these corners face, in order, no two at one vertex. Returns how many."""
    positions, quadrics, _, vertex, opposite, wedge, uvs = table
    touched = np.zeros(len(positions), np.bool_)
    stamps = np.full(len(positions), NONE)
    may_move = len(uvs) == 0
    collapses = 0
    for corner in corners:
        a, b = vertex[next_corner(corner)], vertex[previous_corner(corner)]
        across = np.int64(opposite[corner])
        if collapses == max_collapses or a == NONE or touched[a] or touched[b]:
            continue
        if not meets_link_condition(vertex, opposite, corner, stamps):
            continue
        target = cost_and_target(positions, quadrics, a, b, may_move)[1]
        if not fan_stays_valid(positions, vertex, opposite, next_corner(corner), b, target):
            continue
        if may_move:
            if not fan_stays_valid(positions, vertex, opposite, previous_corner(corner), a, target):
                continue
        elif not uvs_stay_valid(table, corner):
            continue

        fan_corner = swing(opposite, next_corner(corner))
        while fan_corner != next_corner(corner):
            if fan_corner != previous_corner(across):
                vertex[fan_corner] = b
                wedge[fan_corner] = b if may_move else wedge_after_collapse(wedge, corner, across, fan_corner)
            fan_corner = swing(opposite, fan_corner)
        for deleted in (corner, across):
            left, right = opposite[next_corner(deleted)], opposite[previous_corner(deleted)]
            opposite[left], opposite[right] = right, left
            vertex[deleted] = vertex[next_corner(deleted)] = vertex[previous_corner(deleted)] = NONE
        positions[b, 0], positions[b, 1], positions[b, 2] = target
        quadrics[b] += quadrics[a]
        touched[b] = True
        collapses += 1
    return collapses
