"""Finishes a prop with no window. Each scenario is a function, named on the command line."""

import json
import sys
from pathlib import Path

import bpy  # isort: skip (the wheel has no bmesh until this is imported)
import bmesh
import numpy as np

from in_blender import install, leave

bpy.data.batch_remove(bpy.data.objects)
addon = install(sys.argv[1])
scenario = sys.argv[2]
out = Path(sys.argv[3])
scratch = Path(sys.argv[4])
ops = bpy.ops.plenoprop
scene = bpy.context.scene
panel = scene.plenoprop


def with_role(name):
    return addon.importers.with_role(panel.root, name)


def world_points(obj):
    bpy.context.view_layer.update()
    return np.array([obj.matrix_world @ vertex.co for vertex in obj.data.vertices])


def describe(obj):
    mesh = bmesh.new()
    mesh.from_mesh(obj.data)
    return {
        "open edges": sum(not edge.is_manifold for edge in mesh.edges),
        "quad share": np.mean([len(face.verts) == 4 for face in mesh.faces]),
        "top": world_points(obj)[:, 2].max(),
    }


def refusal_of(operator, **properties):
    try:
        operator(**properties)
    except RuntimeError as error:
        return str(error)


def edit_and_rebake():
    ops.import_job(directory=str(out))
    panel.topology = "quads"
    panel.triangles = 2000
    ops.reconstruct()
    (prop,) = with_role("prop")
    found = {"quads": describe(prop)}
    bpy.ops.object.mode_set(mode="EDIT")
    mesh = bmesh.from_edit_mesh(prop.data)
    bmesh.ops.delete(mesh, geom=[vertex for vertex in mesh.verts if vertex.co.z > 0.8])
    panel.lods = 1
    panel.collision = True
    cameras = with_role("camera")
    ops.rebake()
    found["rebaked"] = describe(with_role("prop")[0])
    found["parts"] = [world_points(with_role(role)[0])[:, 2].max() for role in ("LOD", "collision")]
    found["kept"] = [prop.hide_get(), with_role("camera") == cameras]
    found["region"] = refusal_of(ops.add_region)
    panel.texture = "2k"
    ops.export(filepath=str(scratch / "edited.glb"))
    ops.revert_edit()
    return found | {"reverted": describe(with_role("prop")[0])}


def bake_without_uvs():
    ops.import_job(directory=str(out))
    found = {}
    for name in ("plain", "modified"):
        bpy.ops.mesh.primitive_uv_sphere_add(radius=0.3, location=(0.05, 0, 0.62), calc_uvs=False)
        ball = bpy.context.object
        if name == "modified":
            ball.modifiers.new("Smooth", "SUBSURF")
        ops.bake_onto()
        link = next(link for link in ball.active_material.node_tree.links if link.to_socket.name == "Base Color")
        image = link.from_node.image
        pixels = np.reshape(image.pixels[:], (*image.size, 4))
        faces = [face for face in ball.data.polygons if 0 < face.normal.z < 0.8]
        uvs = np.array([np.mean([ball.data.uv_layers[0].uv[n].vector for n in face.loop_indices], 0) for face in faces])
        columns, rows = (uvs * image.size[0]).astype(int).T
        points = [[*ball.matrix_world @ face.center] for face in faces]
        found[name] = {"points": points, "colours": pixels[rows, columns, :3].tolist()}
    return found


def measure_in_centimetres():
    scene.unit_settings.scale_length = 0.01
    ops.import_job(directory=str(out))
    found = {"imported": np.ptp(world_points(with_role("prop")[0])[:, 2])}
    found["surface"] = np.ptp(world_points(with_role("surface")[0])[:, 2])
    ops.set_length(first=(0, 0, 0), second=(0, 0, 50), length=10)
    found["measured"] = np.ptp(world_points(with_role("prop")[0])[:, 2])
    ops.export(filepath=str(scratch / "measured.glb"))
    found["in line"] = refusal_of(ops.set_floor, first=(0, 0, 0), second=(1, 0, 0), third=(2, 0, 0))
    before = world_points(with_role("prop")[0])
    ops.set_floor(first=(20, 0, 0), second=(20, 5, 0), third=(20, 0, 5))
    heights = world_points(with_role("prop")[0])[:, 2]
    found["floor"] = [[heights.min(), heights.max()], [20 - before[:, 0].max(), 20 - before[:, 0].min()]]
    ops.save_sheet(filepath=str(scratch / "sheet"), paper="letter")
    return found


def photos_and_clicks():
    ops.import_job(directory=str(out))
    found = {"listed": [[photo.name, photo.state, photo.group, photo.used] for photo in panel.photos]}
    panel.photos[3].used = panel.photos[5].used = False
    panel.photos[5].used = True
    found["skip"] = panel.skip
    untouched = addon.importers.ledger.untouched(panel.root)
    ops.look_through(photo="07")
    found["photo"] = [scene.camera.name, *scene.camera.data.background_images[0].image.size]
    found["untouched"] = untouched == addon.importers.ledger.untouched(panel.root)
    ops.click_thing(setting="drop", origin=(0, -3, 0.75), direction=(0, 1, 0))
    found["drop"] = panel.drop
    found["selected"] = np.quantile(world_points(with_role("selection")[0])[:, 2], [0.05, 0.95]).tolist()
    camera = scene.camera.matrix_world
    ops.click_thing(setting="pick", origin=camera.translation, direction=-camera.col[2].xyz, photo="07")
    found["pick"] = panel.pick
    found["miss"] = refusal_of(ops.click_thing, setting="drop", origin=(0, 0, 5), direction=(0, 0, 1))
    ops.remove_click(setting="drop", click=panel.drop)
    return found | {"left": [panel.drop, len(with_role("selection"))]}


def read_library():
    with bpy.data.libraries.load(str(out), assets_only=True) as (stored, loaded):
        loaded.objects = stored.objects
    (asset,) = loaded.objects
    pixels = np.reshape(asset.preview.image_pixels_float[:], (-1, 4))
    shown = pixels[pixels[:, 3] > 0.5]
    images = [node.image for node in asset.active_material.node_tree.nodes if node.type == "TEX_IMAGE"]
    return {
        "name": asset.name,
        "height": np.ptp([vertex.co.z for vertex in asset.data.vertices]),
        "covered": len(shown) / len(pixels),
        "colour": shown[:, :3].mean(0).tolist(),
        "packed": all(image.packed_file for image in images),
    }


print("FOUND", json.dumps(globals()[scenario]()))
bpy.ops.preferences.addon_disable(module=addon.__name__)
leave(0)
