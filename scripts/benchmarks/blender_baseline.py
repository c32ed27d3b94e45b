"""Blender's own way from a heavy, coloured PLY to a light GLB with three maps. Run it with `bpy`'s Python."""

import os
import sys

import bpy

TRIANGLES = 20_000
MAP_SIZE = 2048  # pixels
BAKES = {"DIFFUSE": 1, "NORMAL": 1, "AO": 16}  # samples: the fewest that give a usable map

if __name__ == "__main__":
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.wm.ply_import(filepath=sys.argv[1])
    scene = bpy.context.scene
    high_poly = bpy.context.object
    high_poly.data.shade_smooth()
    bpy.ops.object.duplicate()
    low_poly = bpy.context.object
    low_poly.modifiers.new("Decimate", "DECIMATE").ratio = TRIANGLES / len(high_poly.data.polygons)
    bpy.ops.object.modifier_apply(modifier="Decimate")
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.smart_project(island_margin=0.002)
    bpy.ops.object.mode_set(mode="OBJECT")
    for member in (high_poly, low_poly):
        member.data.materials.append(bpy.data.materials.new("bake"))
        member.active_material.use_nodes = True
        member.select_set(True)
    source = high_poly.active_material.node_tree
    source.links.new(source.nodes.new("ShaderNodeVertexColor").outputs[0], source.nodes["Principled BSDF"].inputs[0])
    nodes = low_poly.active_material.node_tree.nodes
    scene.render.engine = "CYCLES"
    for kind, samples in BAKES.items():
        scene.cycles.samples = samples
        nodes.active = nodes.new("ShaderNodeTexImage")
        nodes.active.image = bpy.data.images.new(kind, MAP_SIZE, MAP_SIZE)
        bpy.ops.object.bake(
            type=kind,
            pass_filter={"COLOR"} if kind == "DIFFUSE" else set(),
            use_selected_to_active=True,
            cage_extrusion=0.01,
        )
        nodes.active.image.save(filepath=f"{sys.argv[1]}.{kind}.png")
    high_poly.select_set(False)
    bpy.ops.export_scene.gltf(filepath=f"{sys.argv[1]}.blender.glb", use_selection=True)
    os._exit(0)
