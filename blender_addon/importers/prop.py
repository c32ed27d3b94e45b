"""Textured meshes, by Blender's own glTF importer, which wires their materials and packs their maps into the .blend."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from plenoprop.jobfolder import files

from ..lod_and_collision import positions
from ..units import in_metres


def import_glb(path: Path) -> list[bpy.types.Object]:
    """Its meshes, by name."""
    before = set(bpy.data.objects)
    with in_metres():
        bpy.ops.import_scene.gltf(filepath=str(path), merge_vertices=True, loglevel=30)
    imported = set(bpy.data.objects) - before
    meshes = sorted((obj for obj in imported if obj.type == "MESH"), key=lambda obj: obj.name)
    bpy.data.batch_remove(imported.difference(meshes))
    return meshes


def restore_quads(mesh: bpy.types.Mesh, count: int) -> None:
    """A GLB holds each quad abcd as the triangles abc and cda, before any other."""
    vertices = np.empty(len(mesh.loops), np.int32)
    uvs = np.empty((len(mesh.loops), 2), np.float32)
    normals = np.empty((len(mesh.loops), 3), np.float32)
    mesh.loops.foreach_get("vertex_index", vertices)
    mesh.uv_layers[0].uv.foreach_get("vector", uvs.ravel())
    mesh.corner_normals.foreach_get("vector", normals.ravel())
    corners = np.arange(len(vertices))
    quads = corners[: 6 * count].reshape(-1, 6)[:, [0, 1, 2, 4]]
    triangles = corners[6 * count :].reshape(-1, 3)
    kept = np.concatenate([quads.ravel(), triangles.ravel()])
    points = positions(mesh)
    mesh.clear_geometry()
    mesh.from_pydata(points.tolist(), [], vertices[quads].tolist() + vertices[triangles].tolist(), shade_flat=False)
    mesh.uv_layers.new().uv.foreach_set("vector", uvs[kept].ravel())
    mesh.normals_split_custom_set(normals[kept].tolist())


def import_asset(folder: Path, report: dict[str, Any]) -> dict[str, list[bpy.types.Object]]:
    names = report["files"]
    levels = import_glb(folder / (files.LODS if files.LODS in names else files.PROP))
    facts = report["stages"].get("asset", {})
    if facts.get("quads") and len(levels[0].data.polygons) == facts["triangles"]:
        restore_quads(levels[0].data, facts["quads"])
    parts = {
        "prop": [levels[0]],
        "LOD": levels[1:],
        "collision": import_glb(folder / files.COLLISION) if files.COLLISION in names else [],
    }
    for hull in parts["collision"]:
        hull.display_type = "WIRE"
    return parts
