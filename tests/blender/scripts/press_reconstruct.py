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


def describe(member):
    facts = {"type": member.type, "parent": member.parent and member.parent.name}
    if member.type == "MESH":
        corners = [member.matrix_world @ vertex.co for vertex in member.data.vertices]
        nodes = [node for material in member.data.materials for node in material.node_tree.nodes]
        facts["heights"] = [pick(corner.z for corner in corners) for pick in (min, max)]
        facts["triangles"] = len(member.data.polygons)
        facts["colours"] = len({tuple(item.color) for layer in member.data.color_attributes for item in layer.data})
        facts["packed"] = [bool(node.image.packed_file) for node in nodes if node.type == "TEX_IMAGE"]
    if member.type == "CAMERA":
        facts["background"] = list(member.data.background_images[0].image.size)
    return facts


objects = {member.name: describe(member) for member in bpy.data.objects}
found = {"objects": objects, "panel": addon.running.job.ending.text, "running": bool(addon.running.job.session)}
print("FOUND", json.dumps(found | {"heavy": sorted({"torch", "pycolmap", "numba"} & set(sys.modules))}))
bpy.ops.preferences.addon_disable(module=addon.__name__)
leave(0)
