"""Closes a mesh's holes, each by the triangulation of least area (Barequet and Sharir, 1995)."""

from collections import defaultdict
from collections.abc import Iterator

import numba
import numpy as np

from ..geometry import Array
from .polygons import edge_keys

LONGEST_LOOP = 400  # edges: the time grows with its cube, so a longer one is first parted
CHORD_WEIGHT = 0.02  # of a new edge's squared length, which keeps slivers out of a flat hole
TAKEN = 1e9  # times the cost, for an edge that the mesh has already


def hole_loops(faces: Array) -> Iterator[list[int]]:
    """Each hole's vertices, in the direction in which a face that fills it runs. No loop repeats a vertex."""
    starts, ends = faces.ravel(), np.roll(faces, -1, 1).ravel()
    is_open = ~np.isin(edge_keys(ends, starts), edge_keys(starts, ends))
    following = defaultdict(list)
    for start, end in zip(starts[is_open].tolist(), ends[is_open].tolist(), strict=True):
        following[end].append(start)
    for first in list(following):
        path = [first]
        while following[path[-1]]:
            vertex = following[path[-1]].pop()
            if vertex in path:
                position = path.index(vertex)
                yield path[position:]
                del path[position:]
            path.append(vertex)


@numba.njit(cache=True, nogil=True)
def best_apexes(points: Array, normal: Array, chord_costs: Array) -> Array:
    """For each chord of a loop, the third corner of its triangle in the cheapest filling of what it spans.

    `normal` is the loop's vector area. A triangle that faces against it is a fold, and costs as much as all that area.
    """
    count = len(points)
    fold_cost = np.sqrt((normal**2).sum())
    costs = np.zeros((count, count))
    apexes = np.zeros((count, count), np.int32)
    for span in range(2, count):
        for first in range(count - span):
            last = first + span
            x, y, z = points[last] - points[first]
            least = np.inf
            for apex in range(first + 1, last):
                u = points[apex, 0] - points[first, 0]
                v = points[apex, 1] - points[first, 1]
                w = points[apex, 2] - points[first, 2]
                a, b, c = v * z - w * y, w * x - u * z, u * y - v * x
                is_fold = a * normal[0] + b * normal[1] + c * normal[2] <= 0
                cost = costs[first, apex] + costs[apex, last] + np.sqrt(a * a + b * b + c * c) / 2 + is_fold * fold_cost
                if cost < least:
                    least = cost
                    apexes[first, last] = apex
            costs[first, last] = least + chord_costs[first, last]
    return apexes


def fill_loop(vertices: Array, loop: Array, taken: set[int]) -> list[Array]:
    """`taken` holds the keys of the half-edges so far, and gains the new ones."""
    count = len(loop)
    if count > LONGEST_LOOP:
        half = count // 2
        start = np.linalg.norm(vertices[loop] - vertices[np.roll(loop, -half)], axis=1).argmin()
        loop = np.roll(loop, -start)
        halves = loop[: half + 1], np.append(loop[half:], loop[0])
        return [face for part in halves for face in fill_loop(vertices, part, taken)]

    points = vertices[loop].astype(float)
    keys = edge_keys(loop[:, None], loop)
    is_taken = np.reshape([key in taken for key in keys.ravel().tolist()], keys.shape)
    chord_costs = CHORD_WEIGHT * ((points[:, None] - points) ** 2).sum(2)
    chord_costs[is_taken] *= TAKEN
    chord_costs[0, -1] = 0  # it is the loop's own edge
    apexes = best_apexes(points, np.cross(points, np.roll(points, -1, 0)).sum(0) / 2, chord_costs)
    faces = []
    pending = [(0, count - 1)]
    while pending:
        first, last = pending.pop()
        if last - first > 1:
            apex = apexes[first, last]
            faces.append(loop[[first, apex, last]])
            taken.update([int(keys[first, last]), int(keys[last, first])])
            pending += [(first, apex), (apex, last)]
    return faces


def hole_patches(vertices: Array, faces: Array) -> Array:
    """The triangles that close the mesh, over its own vertices."""
    loops = list(map(np.array, hole_loops(faces)))
    on_rim = np.isin(faces, np.concatenate([[], *loops]))
    rim_faces = faces[on_rim.sum(1) > 1]
    taken = set(edge_keys(rim_faces, np.roll(rim_faces, -1, 1)).ravel().tolist())
    patches = [face for loop in loops for face in fill_loop(vertices, loop, taken)]
    return np.array(patches, faces.dtype).reshape(-1, 3)
