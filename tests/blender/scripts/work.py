"""Uses the add-on as an artist would. Each scenario is a function, named on the command line."""

import contextlib
import json
import os
import sys
from pathlib import Path

import bpy
import numpy as np
from mathutils import Euler, Matrix, Vector

from in_blender import install, leave

bpy.data.batch_remove(bpy.data.objects)
addon = install(sys.argv[1])
scenario = sys.argv[2]
out = Path(sys.argv[3])
scratch = Path(sys.argv[4])
ops = bpy.ops.plenoprop
scene = bpy.context.scene
objects = bpy.data.objects


def with_role(name):
    return addon.importers.with_role(scene.plenoprop.root, name)


def world_bounds(obj):
    bpy.context.view_layer.update()
    points = np.array([obj.matrix_world @ vertex.co for vertex in obj.data.vertices])
    return [points.min(0).tolist(), points.max(0).tolist()]


def import_again():
    ops.import_job(directory=str(out))
    counts = [len(getattr(bpy.data, kind)) for kind in addon.importers.ID_COLLECTIONS]
    ops.import_job(directory=str(out))
    same = counts == [len(getattr(bpy.data, kind)) for kind in addon.importers.ID_COLLECTIONS]
    root = scene.plenoprop.root
    (prop,) = with_role("prop")
    cameras = with_role("camera")
    prop.data.vertices[0].co.z += 0.01
    cameras[0].location.x += 1
    cameras[1].data.lens = 10
    user_object = objects.new("mine", None)
    scene.collection.objects.link(user_object)
    user_object.parent = root
    user_object.constraints.new("TRACK_TO").target = cameras[2]
    copy = cameras[3].copy()
    scene.collection.objects.link(copy)
    before = {obj.session_uid: obj.name for obj in objects}
    ops.import_job(directory=str(out))
    kept = sorted(before[obj.session_uid] for obj in objects if obj.session_uid in before)
    wanted = sorted(before[obj.session_uid] for obj in (root, prop, user_object, copy, *cameras[:3]))
    scene.plenoprop.capture = str(scratch)
    return {
        "out": scene.plenoprop.out,
        "same": same,
        "kept": kept,
        "wanted": wanted,
        "props": len(with_role("prop")),
        "fresh": with_role("prop")[0] != prop,
    }


def pose_dropped_photos():
    ops.drop(directory=str(out), files=[{"name": "00.jpg"}])
    scene.plenoprop.out = str(scratch / "out")
    ops.reconstruct(goal="poses")
    ops.look_through(step=-1)
    (gap,) = with_role("gap")
    middle = gap.data.splines[0].points[12].co.xy.normalized()
    nearest = max(camera.location.xy.normalized().dot(middle) for camera in with_role("camera"))
    return {
        "verdict": json.loads(scene.plenoprop.root["plenoprop_verdict"]),
        "nearest": nearest,
        "camera": scene.camera.name,
    }


def region_and_placement():
    ops.import_job(directory=str(out))
    root = scene.plenoprop.root
    ops.add_region()
    box = scene.plenoprop.region_box
    box.location.z = box.location.z + box.scale.z
    box.rotation_euler.z = 0.3
    ops.reconstruct()
    cut = world_bounds(with_role("prop")[0])
    root.rotation_euler = Euler((1.2, 0.1, 0.5))
    root.scale = (3, 3, 3)
    root.location = Vector((1, 2, 3))
    wanted = world_bounds(with_role("prop")[0])
    box_matrix = box.matrix_world.copy()
    ops.apply_placement()
    report = json.loads((out / "report.json").read_text())
    bpy.context.view_layer.objects.active = None
    found = {
        "cut": cut,
        "wanted": wanted,
        "placed": world_bounds(with_role("prop")[0]),
        "root": [*root.location, *root.scale],
    }
    return found | {
        "box": float(np.abs(np.array(box.matrix_world) - box_matrix).max()),
        "reused": report["stages"]["surface"]["reused"],
    }


def base_colour(obj):
    link = next(link for link in obj.active_material.node_tree.links if link.to_socket.name == "Base Color")
    return np.array(link.from_node.image.pixels)


def bake_onto_mesh():
    ops.import_job(directory=str(out))
    root = scene.plenoprop.root
    root.location = (4, 0, 1)
    root.rotation_euler = (0.5, 0, 1)
    root.scale = (2, 2, 2)
    user_object = objects.new("mine", with_role("prop")[0].data.copy())
    scene.collection.objects.link(user_object)
    bpy.context.view_layer.update()
    user_object.matrix_world = root.matrix_world
    user_object.data.materials.clear()
    user_object.select_set(True)
    bpy.context.view_layer.objects.active = user_object
    before = world_bounds(user_object)
    ops.bake_onto()
    difference = base_colour(user_object) - base_colour(with_role("prop")[0])
    return {
        "moved": before != world_bounds(user_object),
        "difference": float(np.abs(difference).mean()),
        "apart": user_object.active_material != with_role("prop")[0].active_material,
    }


def export_for_engines():
    ops.import_job(directory=str(out))
    scene.plenoprop.lods = 1
    scene.plenoprop.collision = True
    ops.reconstruct()
    scene.plenoprop.root.location = (5, 5, 5)
    names = sorted(objects.keys())
    found = {}
    for engine, suffix in (("unreal", "fbx"), ("unity", "fbx"), ("godot", "glb")):
        ops.export(filepath=str(scratch / f"{engine}.{suffix}"), engine=engine)
    found["tidy"] = names == sorted(objects.keys())
    found["size"] = list(with_role("prop")[0].dimensions)
    bpy.ops.wm.save_as_mainfile(filepath=str(scratch / "a.blend"))
    found["packed"] = all(image.packed_file for image in bpy.data.images if image.type == "IMAGE")
    for file in ("unreal.fbx", "unity.fbx", "godot.glb"):
        bpy.data.batch_remove(bpy.data.objects)
        importer = bpy.ops.import_scene.fbx if file.endswith("fbx") else bpy.ops.import_scene.gltf
        importer(filepath=str(scratch / file))
        found[file] = {obj.name: obj.type == "MESH" and world_bounds(obj) for obj in bpy.data.objects}
    return found


def render_field():
    ops.import_job(directory=str(out))
    photo = scene.camera
    scene.frame_end = 2
    scene.render.resolution_percentage = 100
    scene.plenoprop.root.scale = (2, 2, 2)
    photo.data.shift_x = 0.25
    photo.data.keyframe_insert("shift_x", frame=2)
    photo.data.shift_x = 0
    photo.data.keyframe_insert("shift_x", frame=1)
    ops.render_field(filepath=str(scratch / "frames"))
    return {"photo": json.loads((out / "transforms.json").read_text())["frames"][0]["file_path"]}


def cutouts():
    scene.plenoprop_cutout.image = str(scratch / "frames")
    scene.plenoprop_cutout.masks = str(scratch / "labels")
    ops.cut_out()
    shown = []
    for frame in (1, 2, 3):
        scene.frame_set(frame)
        shown.append([world_bounds(obj)[0][0] for obj in objects if obj.type == "MESH" and not obj.hide_render])
    return shown


def render_clay():
    """The asset with its normal map, the same without, and the full surface: each as clay, under a low sun."""
    ops.import_job(directory=str(out))
    (prop,) = with_role("prop")
    (surface,) = with_role("surface")
    render = scene.render
    mesh = prop.data
    tree = prop.active_material.node_tree
    mesh.calc_tangents()
    tangents = [
        [*mesh.vertices[loop.vertex_index].co, *mesh.uv_layers[0].uv[loop.index].vector, *loop.tangent]
        for loop in mesh.loops
    ]
    shader = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED")
    tree.links.remove(shader.inputs["Base Color"].links[0])
    bare = prop.active_material.copy()
    surface.data.materials.append(bare)
    next(node for node in bare.node_tree.nodes if node.type == "NORMAL_MAP").inputs["Strength"].default_value = 0
    scene.world = None
    bpy.ops.object.light_add(type="SUN", rotation=(scene.camera.matrix_world @ Matrix.Rotation(1.1, 4, "Y")).to_euler())
    render.resolution_percentage = 300
    render.engine = "CYCLES"
    scene.cycles.samples = 8
    scene.cycles.max_bounces = 0
    scene.cycles.use_denoising = False
    for name, obj, material in (
        ("mapped", prop, prop.active_material),
        ("bare", prop, bare),
        ("full", surface, bare),
    ):
        prop.hide_render = obj != prop
        surface.hide_render = obj != surface
        obj.visible_shadow = False
        obj.active_material = material
        render.filepath = str(scratch / f"{name}.png")
        bpy.ops.render.render(write_still=True)
    return tangents[::7]


def tooltips():
    operators = [cls for cls in addon.CLASSES if issubclass(cls, bpy.types.Operator)]
    groups = scene.plenoprop, scene.plenoprop_cutout, addon.preferences.addon_preferences()
    fields = [
        field
        for group in groups
        for field in group.bl_rna.properties
        if field.is_runtime and field.identifier not in ("name", "bl_idname")
    ]
    lacking = [operator.bl_idname for operator in operators if not operator.bl_description]
    lacking += [field.name for field in fields if not field.description]
    return {"lacking": lacking, "count": len(fields)}


def set_up_backend():
    del os.environ["PLENOPROP_BACKEND"]
    installer = addon.installing.installer
    found = {}
    bpy.context.preferences.system.use_online_access = False
    with contextlib.suppress(RuntimeError):
        ops.set_up()
    found["offline"] = installer.problems
    bpy.context.preferences.system.use_online_access = True
    installer.start(installer.install_steps())
    while installer.activity != "Downloading":
        installer.pump()
    process = installer.process
    ops.cancel_setup()
    found["cancelled"] = [process.poll() is not None, addon.installing.installed_program()]
    ops.set_up()
    settings = addon.command.Settings(quality="draft", seconds=2)
    (ending,) = addon.process([out], scratch / "out", settings=settings).values()
    return found | {"lines": installer.findings, "program": addon.preferences.find_backend(), "status": ending.status}


def run_on_server():
    addon.preferences.addon_preferences().server = (scratch / "line").read_text()
    bpy.context.preferences.system.use_online_access = True
    os.environ["PLENOPROP_BACKEND"] = "none-here"
    scene.plenoprop.capture = str(out)
    scene.plenoprop.out = str(scratch / "out")
    ops.reconstruct(goal="poses")
    return [list(camera.data.background_images[0].image.size) for camera in with_role("camera")]


print("FOUND", json.dumps(globals()[scenario]()))
bpy.ops.preferences.addon_disable(module=addon.__name__)
leave(0)
