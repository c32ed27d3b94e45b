"""PLY files: the full surface, and clouds as vertices that geometry nodes turn into coloured points."""

from itertools import pairwise
from pathlib import Path

import bpy
import numpy as np

RADIUS = 0.0015  # of the cameras' distance


def point_material(attribute: str) -> bpy.types.Material:
    material = bpy.data.materials.new("Plenoprop points")
    material.use_nodes = True
    tree = material.node_tree
    colour = tree.nodes.new("ShaderNodeAttribute")
    emission = tree.nodes.new("ShaderNodeEmission")
    colour.attribute_name = attribute
    colour.location = (-200, 0)
    tree.nodes.remove(next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED"))
    tree.links.new(colour.outputs["Color"], emission.inputs[0])
    tree.links.new(emission.outputs[0], tree.get_output_node("ALL").inputs[0])
    return material


def point_nodes(radius: float, material: bpy.types.Material) -> bpy.types.NodeTree:
    tree = bpy.data.node_groups.new("Plenoprop points", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    kinds = ("NodeGroupInput", "GeometryNodeMeshToPoints", "GeometryNodeSetMaterial", "NodeGroupOutput")
    chain = [tree.nodes.new(kind) for kind in kinds]
    _, to_points, set_material, _ = chain
    to_points.inputs["Radius"].default_value = radius
    set_material.inputs["Material"].default_value = material
    for column, (previous, node) in enumerate(pairwise(chain), 1):
        node.location.x = 200 * column
        tree.links.new(previous.outputs[0], node.inputs[0])
    return tree


def import_ply(path: Path) -> bpy.types.Object:
    before = set(bpy.data.objects)
    bpy.ops.wm.ply_import(filepath=str(path), forward_axis="Y", up_axis="Z")
    (obj,) = set(bpy.data.objects) - before
    obj.data.shade_smooth()
    return obj


def as_points(cloud: bpy.types.Object, camera_distance: float) -> bpy.types.Object:
    material = point_material(cloud.data.color_attributes[0].name)
    cloud.modifiers.new("Points", "NODES").node_group = point_nodes(RADIUS * camera_distance, material)
    return cloud


def import_points(path: Path, camera_distance: float) -> bpy.types.Object:
    return as_points(import_ply(path), camera_distance)


def make_cloud(name: str, points: np.ndarray, colour: tuple[float, ...], camera_distance: float) -> bpy.types.Object:
    """Of one colour. `points` is flat."""
    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(len(points) // 3)
    mesh.vertices.foreach_set("co", points)
    colours = np.tile(np.array([*colour, 1], np.float32), len(mesh.vertices))
    mesh.color_attributes.new("Colour", "FLOAT_COLOR", "POINT").data.foreach_set("color", colours)
    return as_points(bpy.data.objects.new(name, mesh), camera_distance)
