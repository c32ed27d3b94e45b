"""Fills in the panel's fields, presses its button, and describes the scene."""

import json
import sys

import bpy

from in_blender import install, leave

bpy.data.batch_remove(bpy.data.objects)
addon = install(sys.argv[1])
for name, value in json.loads(sys.argv[2]).items():
    setattr(bpy.context.scene.plenoprop, name, value)
try:
    bpy.ops.plenoprop.reconstruct()
except RuntimeError as error:
    print(error)


def describe(obj):
    facts = {"type": obj.type, "parent": obj.parent and obj.parent.name}
    if obj.type == "MESH":
        heights = [(obj.matrix_world @ vertex.co).z for vertex in obj.data.vertices]
        nodes = [node for material in obj.data.materials for node in material.node_tree.nodes]
        facts["heights"] = [min(heights), max(heights)]
        facts["triangles"] = len(obj.data.polygons)
        facts["colours"] = len({tuple(item.color) for layer in obj.data.color_attributes for item in layer.data})
        facts["packed"] = [bool(node.image.packed_file) for node in nodes if node.type == "TEX_IMAGE"]
    if obj.type == "CAMERA":
        facts["background"] = list(obj.data.background_images[0].image.size)
    return facts


objects = {obj.name: describe(obj) for obj in bpy.data.objects}
found = {"objects": objects, "panel": addon.running.job.ending.text, "running": bool(addon.running.job.session)}
print("FOUND", json.dumps(found | {"heavy": sorted({"torch", "pycolmap", "numba"} & set(sys.modules))}))
bpy.ops.preferences.addon_disable(module=addon.__name__)
leave(0)
