"""Uses the add-on as an artist would. Each piece of work is a function, named on the command line."""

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
addon, work, out, scratch = install(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
ops, scene, objects = bpy.ops.plenoprop, bpy.context.scene, bpy.data.objects


def role(name):
    return addon.importers.with_role(scene.plenoprop.root, name)


def corners(member):
    bpy.context.view_layer.update()
    points = np.array([member.matrix_world @ vertex.co for vertex in member.data.vertices])
    return [points.min(0).tolist(), points.max(0).tolist()]


def again():
    ops.import_job(directory=str(out))
    counts = [len(getattr(bpy.data, kind)) for kind in addon.importers.KINDS]
    ops.import_job(directory=str(out))
    same = counts == [len(getattr(bpy.data, kind)) for kind in addon.importers.KINDS]
    root, (prop,), cameras = scene.plenoprop.root, role("prop"), role("camera")
    prop.data.vertices[0].co.z += 0.01
    cameras[0].location.x += 1
    cameras[1].data.lens = 10
    scene.collection.objects.link(own := objects.new("mine", None))
    own.parent = root
    own.constraints.new("TRACK_TO").target = cameras[2]
    scene.collection.objects.link(copy := cameras[3].copy())
    before = {member.session_uid: member.name for member in objects}
    ops.import_job(directory=str(out))
    kept = sorted(before[member.session_uid] for member in objects if member.session_uid in before)
    wanted = sorted(before[member.session_uid] for member in (root, prop, own, copy, *cameras[:3]))
    scene.plenoprop.capture = str(scratch)
    return {
        "out": scene.plenoprop.out,
        "same": same,
        "kept": kept,
        "wanted": wanted,
        "props": len(role("prop")),
        "fresh": role("prop")[0] != prop,
    }


def stages():
    ops.drop(directory=str(out), files=[{"name": "00.jpg"}])
    scene.plenoprop.out = str(scratch / "out")
    ops.reconstruct(goal="poses")
    ops.look_through(step=-1)
    (gap,) = role("gap")
    middle = gap.data.splines[0].points[12].co.xy.normalized()
    nearest = max(camera.location.xy.normalized().dot(middle) for camera in role("camera"))
    return {
        "verdict": json.loads(scene.plenoprop.root["plenoprop_verdict"]),
        "nearest": nearest,
        "camera": scene.camera.name,
    }


def placing():
    ops.import_job(directory=str(out))
    root = scene.plenoprop.root
    ops.add_region()
    box = scene.plenoprop.region_box
    box.location.z, box.rotation_euler.z = box.location.z + box.scale.z, 0.3
    ops.reconstruct()
    cut = corners(role("prop")[0])
    root.rotation_euler, root.scale, root.location = Euler((1.2, 0.1, 0.5)), (3, 3, 3), Vector((1, 2, 3))
    wanted, boxed = corners(role("prop")[0]), box.matrix_world.copy()
    ops.apply_placement()
    report, bpy.context.view_layer.objects.active = json.loads((out / "report.json").read_text()), None
    found = {"cut": cut, "wanted": wanted, "placed": corners(role("prop")[0]), "root": [*root.location, *root.scale]}
    return found | {
        "box": float(np.abs(np.array(box.matrix_world) - boxed).max()),
        "reused": report["stages"]["surface"]["reused"],
    }


def baking():
    ops.import_job(directory=str(out))
    root = scene.plenoprop.root
    root.location, root.rotation_euler, root.scale = (4, 0, 1), (0.5, 0, 1), (2, 2, 2)
    scene.collection.objects.link(own := objects.new("mine", role("prop")[0].data.copy()))
    bpy.context.view_layer.update()
    own.matrix_world = root.matrix_world
    own.data.materials.clear()
    own.select_set(True)
    bpy.context.view_layer.objects.active, before = own, corners(own)
    ops.bake_onto()
    first, second = (
        np.array(
            next(
                link.from_node.image.pixels
                for link in member.active_material.node_tree.links
                if link.to_socket.name == "Base Color"
            )
        )
        for member in (own, role("prop")[0])
    )
    return {
        "moved": before != corners(own),
        "difference": float(np.abs(first - second).mean()),
        "apart": own.active_material != role("prop")[0].active_material,
    }


def exports():
    ops.import_job(directory=str(out))
    scene.plenoprop.lods, scene.plenoprop.collision = 1, True
    ops.reconstruct()
    scene.plenoprop.root.location, names, found = (5, 5, 5), sorted(objects.keys()), {}
    for engine, suffix in (("unreal", "fbx"), ("unity", "fbx"), ("godot", "glb")):
        ops.export(filepath=str(scratch / f"{engine}.{suffix}"), engine=engine)
    found["tidy"], found["size"] = names == sorted(objects.keys()), list(role("prop")[0].dimensions)
    bpy.ops.wm.save_as_mainfile(filepath=str(scratch / "a.blend"))
    found["packed"] = all(image.packed_file for image in bpy.data.images if image.type == "IMAGE")
    for file in ("unreal.fbx", "unity.fbx", "godot.glb"):
        bpy.data.batch_remove(bpy.data.objects)
        (bpy.ops.import_scene.fbx if file.endswith("fbx") else bpy.ops.import_scene.gltf)(filepath=str(scratch / file))
        found[file] = {member.name: member.type == "MESH" and corners(member) for member in bpy.data.objects}
    return found


def field():
    ops.import_job(directory=str(out))
    photo, scene.frame_end, scene.render.resolution_percentage = scene.camera, 2, 100
    scene.plenoprop.root.scale, photo.data.shift_x = (2, 2, 2), 0.25
    photo.data.keyframe_insert("shift_x", frame=2)
    photo.data.shift_x = 0
    photo.data.keyframe_insert("shift_x", frame=1)
    ops.render_field(filepath=str(scratch / "frames"))
    return {"photo": json.loads((out / "transforms.json").read_text())["frames"][0]["file_path"]}


def cutouts():
    scene.plenoprop_cutout.image, scene.plenoprop_cutout.masks = str(scratch / "frames"), str(scratch / "labels")
    ops.cut_out()
    shown = []
    for frame in (1, 2, 3):
        scene.frame_set(frame)
        shown.append([corners(member)[0][0] for member in objects if member.type == "MESH" and not member.hide_render])
    return shown


def shading():
    """The asset with its normal map, the same without, and the full surface: each as clay, under a low sun."""
    ops.import_job(directory=str(out))
    (prop,), (surface,), render = role("prop"), role("surface"), scene.render
    mesh, tree = prop.data, prop.active_material.node_tree
    mesh.calc_tangents()
    tangents = [
        [*mesh.vertices[loop.vertex_index].co, *mesh.uv_layers[0].uv[loop.index].vector, *loop.tangent]
        for loop in mesh.loops
    ]
    shader = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED")
    tree.links.remove(shader.inputs["Base Color"].links[0])
    surface.data.materials.append(bare := prop.active_material.copy())
    next(node for node in bare.node_tree.nodes if node.type == "NORMAL_MAP").inputs["Strength"].default_value = 0
    scene.world = None
    bpy.ops.object.light_add(type="SUN", rotation=(scene.camera.matrix_world @ Matrix.Rotation(1.1, 4, "Y")).to_euler())
    render.resolution_percentage = 300
    render.engine, scene.cycles.samples, scene.cycles.max_bounces, scene.cycles.use_denoising = "CYCLES", 8, 0, False
    for name, member, material in (
        ("mapped", prop, prop.active_material),
        ("bare", prop, bare),
        ("full", surface, bare),
    ):
        prop.hide_render, surface.hide_render, member.visible_shadow = member != prop, member != surface, False
        member.active_material, render.filepath = material, str(scratch / f"{name}.png")
        bpy.ops.render.render(write_still=True)
    return tangents[::7]


def tooltips():
    kinds = [kind for kind in addon.CLASSES if issubclass(kind, bpy.types.Operator)]
    groups = scene.plenoprop, scene.plenoprop_cutout, addon.preferences.chosen()
    fields = [
        field
        for group in groups
        for field in group.bl_rna.properties
        if field.is_runtime and field.identifier not in ("name", "bl_idname")
    ]
    return {
        "lacking": [own.bl_idname for own in kinds if not own.bl_description]
        + [own.name for own in fields if not own.description],
        "count": len(fields),
    }


def setting_up():
    del os.environ["PLENOPROP_BACKEND"]
    installer, found = addon.installing.installer, {}
    bpy.context.preferences.system.use_online_access = False
    with contextlib.suppress(RuntimeError):
        ops.set_up()
    found["offline"] = installer.problems
    bpy.context.preferences.system.use_online_access = True
    installer.start(installer.installing())
    while installer.doing != "Downloading":
        installer.pump()
    process = installer.process
    ops.cancel_setup()
    found["cancelled"] = [process.poll() is not None, addon.installing.installed_program()]
    ops.set_up()
    (ending,) = addon.process(
        [out], scratch / "out", settings=addon.command.Settings(quality="draft", seconds=2)
    ).values()
    return found | {"lines": installer.lines, "program": addon.preferences.find_backend(), "status": ending.status}


def remotely():
    addon.preferences.chosen().server, bpy.context.preferences.system.use_online_access = (
        (scratch / "line").read_text(),
        True,
    )
    os.environ["PLENOPROP_BACKEND"], scene.plenoprop.capture, scene.plenoprop.out = (
        "none-here",
        str(out),
        str(scratch / "out"),
    )
    ops.reconstruct(goal="poses")
    return [list(camera.data.background_images[0].image.size) for camera in role("camera")]


print("FOUND", json.dumps(globals()[work]()))
bpy.ops.preferences.addon_disable(module=addon.__name__)
leave(0)
