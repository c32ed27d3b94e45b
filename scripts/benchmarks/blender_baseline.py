"""Blender's own way from a heavy, coloured PLY to a light GLB with three maps. Run it with `bpy`'s Python."""

import os
import sys

import bpy

TRIANGLES, SIZE = 20_000, 2048
BAKES = {"DIFFUSE": 1, "NORMAL": 1, "AO": 16}  # samples: the fewest that give a usable map

if __name__ == "__main__":
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.wm.ply_import(filepath=sys.argv[1])
    scene, heavy = bpy.context.scene, bpy.context.object
    heavy.data.shade_smooth()
    bpy.ops.object.duplicate()
    light = bpy.context.object
    light.modifiers.new("Decimate", "DECIMATE").ratio = TRIANGLES / len(heavy.data.polygons)
    bpy.ops.object.modifier_apply(modifier="Decimate")
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.smart_project(island_margin=0.002)
    bpy.ops.object.mode_set(mode="OBJECT")
    for member in (heavy, light):
        member.data.materials.append(bpy.data.materials.new("own"))
        member.active_material.use_nodes = True
        member.select_set(True)
    source, nodes = heavy.active_material.node_tree, light.active_material.node_tree.nodes
    source.links.new(source.nodes.new("ShaderNodeVertexColor").outputs[0], source.nodes["Principled BSDF"].inputs[0])
    scene.render.engine = "CYCLES"
    for kind, samples in BAKES.items():
        scene.cycles.samples, nodes.active = samples, nodes.new("ShaderNodeTexImage")
        nodes.active.image = bpy.data.images.new(kind, SIZE, SIZE)
        bpy.ops.object.bake(
            type=kind,
            pass_filter={"COLOR"} if kind == "DIFFUSE" else set(),
            use_selected_to_active=True,
            cage_extrusion=0.01,
        )
        nodes.active.image.save(filepath=f"{sys.argv[1]}.{kind}.png")
    heavy.select_set(False)
    bpy.ops.export_scene.gltf(filepath=f"{sys.argv[1]}.blender.glb", use_selection=True)
    os._exit(0)
