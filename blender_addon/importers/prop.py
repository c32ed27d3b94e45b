"""The textured mesh, by Blender's own glTF importer, which packs the texture into the .blend file."""

from pathlib import Path

import bpy


def import_prop(path: Path, name: str) -> list[bpy.types.Object]:
    before = set(bpy.data.objects)
    bpy.ops.import_scene.gltf(filepath=str(path), merge_vertices=True, loglevel=30)
    arrived = set(bpy.data.objects) - before
    meshes = [member for member in arrived if member.type == "MESH"]
    bpy.data.batch_remove(arrived.difference(meshes))
    for mesh in meshes:
        mesh.name = mesh.data.name = name
    return meshes
