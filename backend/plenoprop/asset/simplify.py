"""Decimation to a budget of triangles."""

import fast_simplification
import numpy as np
import trimesh

from ..geometry import Array
from ..protocol.errors import Refusal


def without_fins(faces: Array) -> Array:
    """Collapses can fold two triangles onto the same three vertices. Such a pair encloses nothing."""
    _, group, counts = np.unique(np.sort(faces, 1), axis=0, return_inverse=True, return_counts=True)
    return faces[counts[group] == 1]


def simplify(vertices: Array, faces: Array, budget: int, cell: float) -> trimesh.Trimesh:
    """The library's thresholds are absolute, so it works in cells. It may stop short, and is then pressed harder."""
    centre = vertices.mean(0)
    points = (vertices - centre) / cell
    for eagerness in (5, 7, 9, 11):
        if len(faces) > budget:
            points, faces = fast_simplification.simplify(points, faces, target_count=budget, agg=eagerness)
            faces = without_fins(faces)
    if not 0 < len(faces) <= budget:
        raise Refusal(f"This prop has too many parts for {budget:,} triangles. Raise the triangles setting.")
    mesh = trimesh.Trimesh(points * cell + centre, faces, process=False)
    mesh.remove_unreferenced_vertices()
    return mesh
