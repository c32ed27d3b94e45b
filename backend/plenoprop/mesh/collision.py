"""A convex collision mesh: a greedy outer approximation of the convex hull, as an intersection of half-spaces."""

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, HalfspaceIntersection

from ..geometry import Array

MAX_PLANES = 48  # they make under 200 triangles, which every engine takes
MIN_CUT_DEPTH = 2e-3  # of the prop's size


def polytope_vertices(planes: Array) -> Array:
    """The origin must be inside."""
    return HalfspaceIntersection(planes, np.zeros(3)).intersections


def collision_hull(vertices: Array) -> trimesh.Trimesh:
    """It holds the whole prop. Its box is clipped, each time by the plane of the true hull that cuts deepest."""
    centre = vertices.mean(0)
    size = np.ptp(vertices, axis=0).max()
    points = (vertices - centre) / size
    facets = ConvexHull(points, qhull_options="QJ").equations
    axes = np.vstack([np.eye(3), -np.eye(3)])
    planes = np.column_stack([axes, -(points @ axes.T).max(0)])
    for _ in range(MAX_PLANES - len(planes)):
        cut_depths = (polytope_vertices(planes) @ facets[:, :3].T).max(0) + facets[:, 3]
        if cut_depths.max() > MIN_CUT_DEPTH:
            planes = np.vstack([planes, facets[cut_depths.argmax()]])
    hull: trimesh.Trimesh = trimesh.convex.convex_hull(polytope_vertices(planes))
    return trimesh.Trimesh(hull.vertices * size + centre, hull.faces, process=False)
