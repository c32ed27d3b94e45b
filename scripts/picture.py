"""Render a prop.glb in Blender: textured, and as bare clay, from several sides.

Run it with the Python that has `bpy`:  .venv-blender/bin/python scripts/picture.py OUT/prop.glb picture.png
"""

import argparse
import math
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix, Vector


def clay() -> Any:
    material = bpy.data.materials.new("clay")
    material.use_nodes = True
    material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (0.45, 0.4, 0.35, 1)
    return material


def picture(glb: Path, target: Path, turns: list[float], height: int) -> None:
    """The copies stand in a row before one camera: each turn textured, then each as clay."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(glb))
    scene, prop = bpy.context.scene, next(found for found in bpy.data.objects if found.type == "MESH")
    scene.collection.objects.unlink(prop)
    tall = max(vertex.co.z for vertex in prop.data.vertices)
    wide = 2.05 * max(vertex.co.xy.length for vertex in prop.data.vertices)
    bare = prop.data.copy()
    bare.materials[0] = clay()
    row = [(mesh, turn) for mesh in (prop.data, bare) for turn in turns]
    for place, (mesh, turn) in enumerate(row):
        copy = bpy.data.objects.new("copy", mesh)
        copy.matrix_world = Matrix.Translation((wide * (place + 0.5 - len(row) / 2), 0, 0))
        copy.matrix_world @= Matrix.Rotation(math.radians(turn), 4, "Z")
        scene.collection.objects.link(copy)

    bpy.ops.object.camera_add(rotation=(math.radians(75), 0, 0))
    camera = scene.camera = bpy.context.object
    camera.location = Vector((0, 0, tall / 2)) + camera.rotation_euler.to_matrix() @ Vector((0, 0, 3 * (wide + tall)))
    camera.data.type, camera.data.ortho_scale, camera.data.sensor_fit = "ORTHO", wide * len(row), "HORIZONTAL"
    camera.data.clip_start, camera.data.clip_end = tall, 6 * (wide + tall)
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0, -0.9))
    bpy.context.object.data.energy, bpy.context.object.data.angle = 2.2, 0.3
    scene.world = bpy.data.worlds.new("sky")
    scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (0.6, 0.62, 0.66, 1)
    scene.render.engine, scene.cycles.samples, scene.cycles.max_bounces = "CYCLES", 12, 2
    scene.cycles.use_denoising, scene.view_settings.view_transform = False, "Standard"
    scene.render.resolution_y = height
    scene.render.resolution_x = round(height * wide * len(row) / (1.05 * tall + 0.26 * wide))
    scene.render.filepath = str(target.resolve())
    bpy.ops.render.render(write_still=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("glb", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--turns", type=float, nargs="+", default=[0, 150], help="degrees")
    parser.add_argument("--height", type=int, default=480, help="pixels")
    arguments = parser.parse_args()
    picture(arguments.glb, arguments.target, arguments.turns, arguments.height)
