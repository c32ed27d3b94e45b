"""Edge collapses by Garland and Heckbert's quadrics, on a corner table. They keep a manifold mesh manifold.

Corner c belongs to face c // 3, and faces the edge between that face's other two corners.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from ..geometry import Array

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
GONE = -1
LEAST_AGREEMENT = 0.3  # the cosine by which a face may turn in a collapse
LENGTH_COST = 1e-4  # on a flat stretch every collapse is free, and the short edges should go first
PULL = 1e-3  # of a new vertex towards its edge's middle, which settles it on flats and creases
LEAST_SHAPE = 0.02  # twice a face's area, against the squares of its sides; 0.29 is equilateral


class Table(NamedTuple):
    points: Array
    quadrics: Array  # 4x4 for each point
    locked: Array  # points on an open or non-manifold edge
    vertex: Array  # for each corner, its point
    opposite: Array  # the corner across its edge
    wedge: Array  # its row in `uvs`
    uvs: Array  # none, if points may move freely. Otherwise a point only ever joins a neighbour


@compiled
def after(c: int) -> int:
    return c - 2 if c % 3 == 2 else c + 1


@compiled
def before(c: int) -> int:
    return c + 2 if c % 3 == 0 else c - 1


@compiled
def swing(opposite: Array, c: int) -> int:
    """The next corner round the same point."""
    return after(opposite[after(c)])


@compiled
def pair_corners(vertex: Array, points: int) -> tuple[Array, Array]:
    """Each corner's opposite, and the points that are not ringed by one closed fan."""
    starts = np.zeros(points + 1, np.int64)
    starts[1:] = np.bincount(vertex, minlength=points).cumsum()
    filled, owned = starts[:-1].copy(), np.empty(len(vertex), np.int32)
    for c in range(len(vertex)):
        owned[filled[vertex[c]]] = c
        filled[vertex[c]] += 1
    opposite, locked = np.full(len(vertex), GONE, np.int32), np.zeros(points, np.bool_)
    for c in range(len(vertex)):
        a, b, twins = vertex[after(c)], vertex[before(c)], 0
        for other in owned[starts[b] : starts[b + 1]]:
            if vertex[after(other)] == a:
                opposite[c], twins = before(other), twins + 1
        if twins != 1:
            locked[a] = locked[b] = True
    for point in range(points):
        if not locked[point] and starts[point] < starts[point + 1]:
            first = owned[starts[point]]
            c, fan = swing(opposite, first), 1
            while c != first:
                c, fan = swing(opposite, c), fan + 1
            locked[point] = fan != starts[point + 1] - starts[point]
    return opposite, locked


@compiled
def place(points: Array, point: int) -> tuple[float, float, float]:
    return points[point, 0], points[point, 1], points[point, 2]


@compiled
def normal(p: Any, q: Any, r: Any) -> tuple[float, float, float]:
    a, b, c, x, y, z = q[0] - p[0], q[1] - p[1], q[2] - p[2], r[0] - p[0], r[1] - p[1], r[2] - p[2]
    return b * z - c * y, c * x - a * z, a * y - b * x


@compiled
def apart(p: Any, q: Any) -> float:
    return (p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2


@compiled
def plane_quadrics(points: Array, vertex: Array) -> Array:
    quadrics = np.zeros((len(points), 4, 4))
    for c in range(0, len(vertex), 3):
        p = place(points, vertex[c])
        x, y, z = normal(p, place(points, vertex[c + 1]), place(points, vertex[c + 2]))
        plane, area = (x, y, z, -x * p[0] - y * p[1] - z * p[2]), np.sqrt(x * x + y * y + z * z) + 1e-30
        for corner in range(c, c + 3):
            for i in range(4):
                for j in range(4):
                    quadrics[vertex[corner], i, j] += plane[i] * plane[j] / area
    return quadrics


@compiled
def aim(points: Array, quadrics: Array, a: int, b: int, free: bool) -> tuple[float, tuple[float, float, float]]:
    """What it costs to join point a to point b, and where they end up."""

    def q(i: int, j: int) -> float:
        return quadrics[a, i, j] + quadrics[b, i, j]

    start, (x, y, z), area = place(points, a), place(points, b), q(0, 0) + q(1, 1) + q(2, 2)
    length = apart(start, (x, y, z))
    if free:
        pull = PULL * area + 1e-30
        xx, xy, xz, yy, yz, zz = q(0, 0) + pull, q(0, 1), q(0, 2), q(1, 1) + pull, q(1, 2), q(2, 2) + pull
        u, v, w = (
            pull * (x + start[0]) / 2 - q(0, 3),
            pull * (y + start[1]) / 2 - q(1, 3),
            pull * (z + start[2]) / 2 - q(2, 3),
        )
        aa, ab, ac = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        bb, bc, cc, scale = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy, 1 / (xx * aa + xy * ab + xz * ac)
        x, y, z = (
            scale * (aa * u + ab * v + ac * w),
            scale * (ab * u + bb * v + bc * w),
            scale * (ac * u + bc * v + cc * w),
        )
    cost = x * (q(0, 0) * x + 2 * (q(0, 1) * y + q(0, 2) * z + q(0, 3))) + y * (
        q(1, 1) * y + 2 * (q(1, 2) * z + q(1, 3))
    )
    return cost + z * (q(2, 2) * z + 2 * q(2, 3)) + q(3, 3) + LENGTH_COST * area * length, (x, y, z)


@compiled
def edge_costs(table: Table) -> Array:
    """For each corner, of joining the point after it to the one before. Where points move, one of each two will do."""
    points, quadrics, locked, vertex, _, _, uvs = table
    costs, free = np.full(len(vertex), np.inf, np.float32), len(uvs) == 0
    for c in range(len(vertex)):
        a, b = vertex[after(c)], vertex[before(c)]
        if a != GONE and (a < b or not free) and not locked[a] and not locked[b]:
            costs[c] = aim(points, quadrics, a, b, free)[0]
    return costs


@compiled
def stays_manifold(vertex: Array, opposite: Array, c: int, marks: Array, mark: int) -> bool:
    """The edge's ends may share just the two neighbours across it, and must not be of a lone tetrahedron."""
    shared = fans = 0
    for first in (after(c), before(c)):
        corner = first
        while True:
            shared += marks[vertex[after(corner)]] == mark
            marks[vertex[after(corner)]], corner, fans = mark, swing(opposite, corner), fans + 1
            if corner == first:
                break
    return shared == 2 and fans > 6


@compiled
def fan_holds(points: Array, vertex: Array, opposite: Array, first: int, other: int, target: Any) -> bool:
    """Whether the faces round a corner's point neither fold over nor become slivers, when it moves to `target`."""
    corner, old = first, place(points, vertex[first])
    while True:
        if other != vertex[after(corner)] and other != vertex[before(corner)]:
            q, r = place(points, vertex[after(corner)]), place(points, vertex[before(corner)])
            was, now = normal(old, q, r), normal(target, q, r)
            size, old_size = np.sqrt(apart(now, (0.0, 0.0, 0.0))), np.sqrt(apart(was, (0.0, 0.0, 0.0)))
            shape = size / (apart(target, q) + apart(target, r) + apart(q, r))
            old_shape = old_size / (apart(old, q) + apart(old, r) + apart(q, r))
            turned = was[0] * now[0] + was[1] * now[1] + was[2] * now[2] < LEAST_AGREEMENT * size * old_size
            if turned or not shape >= min(LEAST_SHAPE, old_shape / 4):
                return False
        corner = swing(opposite, corner)
        if corner == first:
            return True


@compiled
def uv_area(uvs: Array, a: int, b: int, c: int) -> float:
    return (uvs[b, 0] - uvs[a, 0]) * (uvs[c, 1] - uvs[a, 1]) - (uvs[b, 1] - uvs[a, 1]) * (uvs[c, 0] - uvs[a, 0])


@compiled
def new_wedge(wedge: Array, c: int, across: int, corner: int) -> int:
    """What a corner of the vanishing point becomes: the other end's wedge, on its own side of any seam."""
    if wedge[corner] == wedge[after(c)]:
        return wedge[before(c)]
    return wedge[after(across)] if wedge[corner] == wedge[before(across)] else GONE


@compiled
def texture_holds(table: Table, c: int) -> bool:
    """A point on a seam may only slide along it, and no face may turn over in the atlas."""
    _, _, _, _, opposite, wedge, uvs = table
    across, corner = opposite[c], swing(opposite, after(c))
    if (wedge[after(c)] == wedge[before(across)]) != (wedge[before(c)] == wedge[after(across)]):
        return False
    while corner != after(c):
        if corner != before(across):
            new, q, r = new_wedge(wedge, c, across, corner), wedge[after(corner)], wedge[before(corner)]
            if new == GONE or uv_area(uvs, new, q, r) * uv_area(uvs, wedge[corner], q, r) <= 0:
                return False
        corner = swing(opposite, corner)
    return True


@compiled
def collapse_edges(table: Table, corners: Array, most: int) -> int:
    """Collapse up to `most` of the edges that these corners face, no two at one point. Returns how many."""
    points, quadrics, _, vertex, opposite, wedge, uvs = table
    busy, marks, done, free = np.zeros(len(points), np.bool_), np.full(len(points), GONE), 0, len(uvs) == 0
    for c in corners:
        a, b, across = vertex[after(c)], vertex[before(c)], np.int64(opposite[c])
        if done == most or a == GONE or busy[a] or busy[b] or not stays_manifold(vertex, opposite, c, marks, c):
            continue
        target = aim(points, quadrics, a, b, free)[1]
        if not fan_holds(points, vertex, opposite, after(c), b, target):
            continue
        if not (fan_holds(points, vertex, opposite, before(c), a, target) if free else texture_holds(table, c)):
            continue
        corner = swing(opposite, after(c))
        while corner != after(c):
            if corner != before(across):
                vertex[corner], wedge[corner] = b, b if free else new_wedge(wedge, c, across, corner)
            corner = swing(opposite, corner)
        for side in (c, across):
            left, right = opposite[after(side)], opposite[before(side)]
            opposite[left], opposite[right] = right, left
            vertex[side] = vertex[after(side)] = vertex[before(side)] = GONE
        points[b, 0], points[b, 1], points[b, 2] = target
        quadrics[b] += quadrics[a]
        busy[b], done = True, done + 1
    return done
