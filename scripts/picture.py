"""Render a prop.glb in Blender: textured, and as clay with its normal map, from several sides.

Run it with the Python that has `bpy`:  .venv-blender/bin/python scripts/picture.py OUT/prop.glb picture.png
"""

import argparse
import math
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix, Vector


def clay(textured: Any) -> Any:
    """It keeps the normal map."""
    material = textured.copy()
    base_colour = material.node_tree.nodes["Principled BSDF"].inputs["Base Color"]
    for link in base_colour.links:
        material.node_tree.links.remove(link)
    base_colour.default_value = (0.45, 0.4, 0.35, 1)
    return material


def add_camera(scene: Any, prop_width: float, prop_height: float, copies: int) -> None:
    bpy.ops.object.camera_add(rotation=(math.radians(75), 0, 0))
    camera = scene.camera = bpy.context.object
    backwards = camera.rotation_euler.to_matrix() @ Vector((0, 0, 3 * (prop_width + prop_height)))
    camera.location = Vector((0, 0, prop_height / 2)) + backwards
    camera.data.type = "ORTHO"
    camera.data.ortho_scale = prop_width * copies
    camera.data.sensor_fit = "HORIZONTAL"
    camera.data.clip_start = prop_height
    camera.data.clip_end = 6 * (prop_width + prop_height)


def add_lights(scene: Any) -> None:
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0, -0.9))
    sun = bpy.context.object.data
    sun.energy = 2.2
    sun.angle = 0.3
    scene.world = bpy.data.worlds.new("sky")
    scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (0.6, 0.62, 0.66, 1)


def picture(glb: Path, target: Path, turns: list[float], height: int) -> None:
    """The copies stand in a row before one camera: each turn textured, then each as clay."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(glb))
    scene = bpy.context.scene
    prop = next(found for found in bpy.data.objects if found.type == "MESH")
    scene.collection.objects.unlink(prop)
    prop_height = max(vertex.co.z for vertex in prop.data.vertices)
    prop_width = 2.05 * max(vertex.co.xy.length for vertex in prop.data.vertices)
    clay_mesh = prop.data.copy()
    clay_mesh.materials[0] = clay(prop.data.materials[0])
    row = [(mesh, turn) for mesh in (prop.data, clay_mesh) for turn in turns]
    for column, (mesh, turn) in enumerate(row):
        copy = bpy.data.objects.new("copy", mesh)
        copy.matrix_world = Matrix.Translation((prop_width * (column + 0.5 - len(row) / 2), 0, 0))
        copy.matrix_world @= Matrix.Rotation(math.radians(turn), 4, "Z")
        scene.collection.objects.link(copy)

    add_camera(scene, prop_width, prop_height, len(row))
    add_lights(scene)
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 12
    scene.cycles.max_bounces = 2
    scene.cycles.use_denoising = False
    scene.view_settings.view_transform = "Standard"
    scene.render.resolution_y = height
    scene.render.resolution_x = round(height * prop_width * len(row) / (1.05 * prop_height + 0.26 * prop_width))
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
