"""Our decimator beside meshoptimizer and PyMeshLab, and our unwrapper beside xatlas, on five props' full surfaces.

The libraries come with the `benchmark` extra.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

from plenoprop.geometry import Array
from plenoprop.mesh.decimation import decimate
from plenoprop.mesh.polygons import Polygons
from plenoprop.mesh.topology import component_labels
from plenoprop.mesh.unwrap import unwrap

from .bench import Bench, Figures

PROPS = {
    "urn-draft": "urn/images",
    "head": "head/images",
    "can": "can/can.mp4",
    "plush": "plush/images",
    "bonsai": "bonsai",
}
BUDGETS = (20_000, 2_000)
ATLAS_SIDE = 2048
PADDING = 4  # texels; ours parts its charts by 5
SAMPLES = 200_000

Decimator = Callable[[Array, Array, int], tuple[Array, Array]]
Unwrapper = Callable[[Array, Array], tuple[Array, Array, Array]]


def by_meshoptimizer(vertices: Array, faces: Array, budget: int) -> tuple[Array, Array]:
    import meshoptimizer

    indices = np.zeros(faces.size, np.uint32)
    points = vertices.astype(np.float32)
    count = meshoptimizer.simplify(indices, faces.ravel(), points, target_index_count=3 * budget, target_error=1)
    return vertices, indices[:count].reshape(-1, 3).astype(int)


def by_pymeshlab(vertices: Array, faces: Array, budget: int) -> tuple[Array, Array]:
    import pymeshlab

    meshes = pymeshlab.MeshSet()
    meshes.add_mesh(pymeshlab.Mesh(vertices, faces))
    meshes.meshing_decimation_quadric_edge_collapse(
        targetfacenum=budget, preservetopology=True, preservenormal=True, planarquadric=True
    )
    return meshes.current_mesh().vertex_matrix(), meshes.current_mesh().face_matrix()


def by_xatlas(vertices: Array, faces: Array, max_cost: float) -> tuple[Array, Array, Array]:
    import xatlas

    charting = xatlas.ChartOptions()
    charting.max_cost = max_cost
    packing = xatlas.PackOptions()
    packing.resolution = ATLAS_SIDE
    packing.padding = PADDING
    atlas = xatlas.Atlas()
    atlas.add_mesh(1000 * vertices, faces)  # it drops faces whose area is under a fixed epsilon
    atlas.generate(charting, packing)
    return atlas[0]


DECIMATORS: dict[str, Decimator] = {"ours": decimate, "meshoptimizer": by_meshoptimizer, "PyMeshLab": by_pymeshlab}
UNWRAPPERS: dict[str, Unwrapper] = {
    "ours": lambda vertices, faces: unwrap(Polygons(vertices, faces), ATLAS_SIDE),
    "xatlas": partial(by_xatlas, max_cost=2),
    "xatlas, `max_cost` 16": partial(by_xatlas, max_cost=16),
}


def distance_to(source: trimesh.Trimesh, target: trimesh.Trimesh) -> dict[str, float]:
    """The mean and the most, by MeshLab's Metro (Cignoni et al. 1998)."""
    import pymeshlab

    meshes = pymeshlab.MeshSet()
    for mesh in (source, target):
        meshes.add_mesh(pymeshlab.Mesh(mesh.vertices, mesh.faces))
    return meshes.get_hausdorff_distance(
        sampledmesh=0, targetmesh=1, samplevert=False, sampleface=True, samplenum=SAMPLES
    )


def score_decimator(decimator: Decimator, surface: trimesh.Trimesh, budget: int) -> Figures:
    """Errors are in thousandths of a percent of the diagonal."""
    began = time.perf_counter()
    decimated = decimator(np.array(surface.vertices), np.array(surface.faces), budget)
    seconds = time.perf_counter() - began
    light = trimesh.Trimesh(*decimated, process=False)
    both_ways = [distance_to(surface, light), distance_to(light, surface)]
    unit = 1e-5 * surface.scale
    edges = np.sort(trimesh.geometry.faces_to_edges(light.faces), axis=1)
    faces_per_edge = np.unique(edges, axis=0, return_counts=True)[1]
    return {
        "seconds": seconds,
        "mean error": float(np.mean([way["mean"] for way in both_ways]) / unit),
        "worst error": max(way["max"] for way in both_ways) / unit,
        "non-manifold edges": int((faces_per_edge != 2).sum()),
    }


def texel_densities(corners: Array, uvs: Array) -> Array:
    """For each face, UV length per unit of surface along its worst direction: the Jacobian's least singular value."""
    sides = corners[:, 1:] - corners[:, :1]
    jacobians = np.linalg.pinv(sides) @ (uvs[:, 1:] - uvs[:, :1])
    return np.linalg.svd(jacobians, compute_uv=False)[:, 1]


def score_unwrapper(unwrapper: Unwrapper, vertices: Array, faces: Array) -> Figures:
    """Resolution is against that of an atlas with no waste and no stretch."""
    began = time.perf_counter()
    sources, charted, uvs = unwrapper(vertices, faces)
    seconds = time.perf_counter() - began
    corners = vertices[sources][charted]
    areas = trimesh.triangles.area(corners)
    resolutions = texel_densities(corners, uvs[charted]) * np.sqrt(areas.sum())
    median, worst = np.quantile(resolutions, [0.5, 0.01], weights=areas, method="inverted_cdf")
    return {
        "seconds": seconds,
        "charts": int(component_labels(charted, len(uvs)).max() + 1),
        "atlas used, %": float(50 * np.abs(np.linalg.det(uvs[charted[:, 1:]] - uvs[charted[:, :1]])).sum()),
        "median resolution, %": float(100 * median),
        "1st percentile, %": float(100 * worst),
    }


def surface_file(bench: Bench, name: str) -> Path:
    """Of an earlier run's draft, if there is one."""
    if not (file := bench.out / name / "surface.ply").exists():
        bench.job(name, "reconstruct", bench.captures / PROPS[name], "--quality=draft")
    return file


def compare(bench: Bench, name: str) -> Figures:
    """Each method has a list of figures, in the order of PROPS."""
    surfaces = [trimesh.load_mesh(surface_file(bench, prop), process=False) for prop in PROPS]
    ball = trimesh.creation.icosphere(3)
    for decimator in DECIMATORS.values():  # so that imports and compiling are not timed
        unwrap(Polygons(*decimator(ball.vertices, ball.faces, 500)), ATLAS_SIDE)
    decimation = {
        f"{method}, to {budget:,}": [score_decimator(decimator, surface, budget) for surface in surfaces]
        for budget in BUDGETS
        for method, decimator in DECIMATORS.items()
    }
    meshes = [decimate(surface.vertices, surface.faces, BUDGETS[0]) for surface in surfaces]
    unwrapping = {
        method: [score_unwrapper(unwrapper, *mesh) for mesh in meshes] for method, unwrapper in UNWRAPPERS.items()
    }
    return {"Decimator": decimation, "Unwrapper": unwrapping}
