"""Finds where a closed mesh passes through itself, and moves a mesh as far as it can go without that.

Faces are hashed into cells. Only cells whose normals spread over a right angle are searched, since a closed surface
that is pushed into itself meets itself face to face (after Volino and Magnenat-Thalmann, 1994).
"""

import numpy as np
from scipy.sparse import csr_array

from ..geometry import Array
from .edge_collapse import Vector, area_normal, compiled, norm, position
from .normals import mean_spacing

CELL = 3.0  # vertex spacings
MIN_CONE_COSINE = 0.7  # between a face's normal and its cell's mean, in a cell that is not searched
TOUCH = 1e-6  # cells: a crossing by less is rounding between neighbours
GAP = 2e-3  # cells that a move leaves between two sheets, so that rounding cannot join them later
RETREATS = (0.5, 0.2)  # the shares of its way that a vertex tries, before it stays where it was
NEARBY = 8  # vertex spacings round a retreat, within which it could make a new crossing


@compiled
def corners_of(vertices: Array, faces: Array, face: int) -> tuple[Vector, Vector, Vector]:
    return position(vertices, faces[face, 0]), position(vertices, faces[face, 1]), position(vertices, faces[face, 2])


@compiled
def hash_cells(p: Vector, q: Vector, r: Vector, table_size: int, slots: Array) -> int:
    """Lists in `slots` the hashes of the cells that a face's box meets (Teschner et al., 2003). Returns how many."""
    count = 0
    for x in range(int(min(p[0], q[0], r[0])), int(max(p[0], q[0], r[0])) + 1):
        for y in range(int(min(p[1], q[1], r[1])), int(max(p[1], q[1], r[1])) + 1):
            for z in range(int(min(p[2], q[2], r[2])), int(max(p[2], q[2], r[2])) + 1):
                if count < len(slots):
                    slots[count] = (x * 73856093 + y * 19349663 + z) & (table_size - 1)
                    count += 1
    return count


@compiled
def suspect_entries(vertices: Array, faces: Array, table_size: int) -> Array:
    """A hash and a face in each integer, for the cells whose normals spread. Vertices are in cells, and positive."""
    normal_sums = np.zeros((table_size, 3), np.float32)
    suspect = np.zeros(table_size, np.bool_)
    slots = np.empty(4096, np.int64)
    entries = []
    for sweep in range(3):
        for face in range(len(faces)):
            p, q, r = corners_of(vertices, faces, face)
            x, y, z = area_normal(p, q, r)
            length = norm((x, y, z))
            for number in range(hash_cells(p, q, r, table_size, slots)):
                slot = slots[number]
                if sweep == 0:
                    normal_sums[slot, 0] += x
                    normal_sums[slot, 1] += y
                    normal_sums[slot, 2] += z
                elif sweep == 1:
                    mean = position(normal_sums, slot)
                    if x * mean[0] + y * mean[1] + z * mean[2] <= MIN_CONE_COSINE * length * norm(mean):
                        suspect[slot] = True
                elif suspect[slot]:
                    entries.append(slot << 32 | face)
    return np.array(entries)


@compiled
def signed_volume(a: Vector, b: Vector, c: Vector, d: Vector) -> float:
    x, y, z = area_normal(a, b, c)
    return x * (d[0] - a[0]) + y * (d[1] - a[1]) + z * (d[2] - a[2])


@compiled
def edge_pierces(vertices: Array, faces: Array, face: int, other: int, gap: float) -> bool:
    """Whether an edge of `face` that shares no vertex with `other` passes through it.

    Where the two face each other, an edge that ends within `gap` of it counts too.
    """
    p, q, r = corners_of(vertices, faces, other)
    x, y, z = area_normal(p, q, r)
    double_area = norm((x, y, z))
    first, second, third = corners_of(vertices, faces, face)
    normal = area_normal(first, second, third)
    opposed = x * normal[0] + y * normal[1] + z * normal[2] < 0
    for corner in range(3):
        a, b = faces[face, corner], faces[face, (corner + 1) % 3]
        shared = False
        for number in range(3):
            shared |= faces[other, number] == a or faces[other, number] == b
        start, end = position(vertices, a), position(vertices, b)
        before, after = signed_volume(p, q, r, start), signed_volume(p, q, r, end)
        nearest = min(abs(before), abs(after)) / double_area
        if not shared and ((before * after < 0 and nearest > TOUCH) or (opposed and nearest < gap)):
            u, v, w = signed_volume(start, end, p, q), signed_volume(start, end, q, r), signed_volume(start, end, r, p)
            if min(u, v, w) > 0 or max(u, v, w) < 0:
                return True
    return False


@compiled
def crossing_entries(vertices: Array, faces: Array, slots: Array, members: Array, boxes: Array, gap: float) -> Array:
    """Entries are sorted by slot, and then by the low x of their boxes, which are swept along."""
    crossing = np.zeros(len(members), np.bool_)
    for i in range(len(members)):
        for j in range(i + 1, len(members)):
            if slots[j] != slots[i] or boxes[j, 0] > boxes[i, 3]:
                break
            y_gap = max(boxes[j, 1] - boxes[i, 4], boxes[i, 1] - boxes[j, 4])
            z_gap = max(boxes[j, 2] - boxes[i, 5], boxes[i, 2] - boxes[j, 5])
            first, second = members[i], members[j]
            if max(y_gap, z_gap) <= 0 and (
                edge_pierces(vertices, faces, first, second, gap) or edge_pierces(vertices, faces, second, first, gap)
            ):
                crossing[i] = crossing[j] = True
    return crossing


def crossing_faces(vertices: Array, faces: Array, spacing: float | None = None, gap: float = 0.0) -> Array:
    """The numbers of the faces that pass through another, or that come within `gap` cells of one that they face."""
    in_cells = (vertices - np.float64(vertices.min())) / (CELL * (spacing or mean_spacing(vertices, faces)))
    entries = suspect_entries(in_cells, faces, 1 << (len(faces) + 1024).bit_length())
    slots, members = entries >> 32, entries & 0xFFFFFFFF
    p, q, r = in_cells[faces[members].T]
    boxes = np.hstack([np.minimum(np.minimum(p, q), r), np.maximum(np.maximum(p, q), r)])
    order = np.lexsort((boxes[:, 0], slots))
    crossing = crossing_entries(in_cells, faces, slots[order], members[order], boxes[order], gap)
    return np.unique(members[order][crossing])


def faces_near(points: Array, vertices: Array, faces: Array, reach: float) -> Array:
    """At least those with a first vertex within `reach` of a point."""
    origin = vertices.min() - 2 * reach
    key_of_cell = np.array([1 << 40, 1 << 20, 1])
    round_a_cell = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ key_of_cell
    keys = np.unique(((points - origin) / reach).astype(np.int64) @ key_of_cell)[:, None] + round_a_cell
    near = np.isin(((vertices - origin) / reach).astype(np.int64) @ key_of_cell, keys)
    return faces[near[faces[:, 0]]]


def move_without_crossing(safe: Array, wanted: Array, faces: Array, rings: csr_array, spacing: float) -> Array:
    """`wanted`, drawn back towards `safe` round each place where it crosses itself."""
    shares = np.array([1, *RETREATS, 0], safe.dtype)
    retreats = np.zeros(len(safe), np.int8)
    vertices = wanted.copy()
    searched = faces
    while len(searched):
        crossing = np.unique(searched[crossing_faces(vertices, searched, spacing, GAP)])
        crossing = crossing[retreats[crossing] <= len(RETREATS)]
        if not len(crossing):
            break
        retreats[crossing] += 1
        moved = np.union1d(crossing, rings[crossing].indices)
        retreats[moved] = retreats[moved].clip(1)
        vertices[moved] = safe[moved] + shares[retreats[moved], None] * (wanted[moved] - safe[moved])
        searched = faces_near(vertices[moved], vertices, faces, NEARBY * spacing)
    return vertices
