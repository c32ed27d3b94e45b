"""Textured meshes, by Blender's own glTF importer, which wires their materials and packs their maps into the .blend."""

from pathlib import Path

import bpy

from plenoprop.jobfolder import files


def import_glb(path: Path) -> list[bpy.types.Object]:
    """Its meshes, by name."""
    before = set(bpy.data.objects)
    bpy.ops.import_scene.gltf(filepath=str(path), merge_vertices=True, loglevel=30)
    imported = set(bpy.data.objects) - before
    meshes = sorted((obj for obj in imported if obj.type == "MESH"), key=lambda obj: obj.name)
    bpy.data.batch_remove(imported.difference(meshes))
    return meshes


def import_asset(folder: Path, names: list[str]) -> dict[str, list[bpy.types.Object]]:
    levels = import_glb(folder / (files.LODS if files.LODS in names else files.PROP))
    parts = {
        "prop": [levels[0]],
        "LOD": levels[1:],
        "collision": import_glb(folder / files.COLLISION) if files.COLLISION in names else [],
    }
    for hull in parts["collision"]:
        hull.display_type = "WIRE"
    return parts
