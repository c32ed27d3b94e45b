"""Work that must lose nothing, leak nothing and follow the panel. The command line names the function to run."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import bpy
import numpy as np

from in_blender import install, leave

bpy.data.batch_remove(bpy.data.objects)
addon = install(sys.argv[1])
scenario = sys.argv[2]
out = Path(sys.argv[3])
scratch = Path(sys.argv[4])
ops = bpy.ops.plenoprop


def panel():
    return bpy.context.scene.plenoprop


def with_role(name):
    return addon.importers.with_role(panel().root, name)


def refusal(operator, **options):
    try:
        operator(**options)
    except RuntimeError as error:
        return str(error)
    return None


def read_back(file):
    """Each mesh's triangles and sides."""
    before = set(bpy.data.objects)
    importer = bpy.ops.import_scene.fbx if file.suffix == ".fbx" else bpy.ops.import_scene.gltf
    importer(filepath=str(file))
    bpy.context.view_layer.update()
    found = {}
    imported = set(bpy.data.objects) - before
    for obj in imported:
        if obj.type != "MESH":
            continue
        mesh = obj.data
        points = np.array([obj.matrix_world @ vertex.co for vertex in mesh.vertices])
        found[obj.name] = {
            "triangles": len(mesh.loop_triangles),
            "sides": np.ptp(points, axis=0).tolist(),
            "closed": 2 * len(mesh.edges) == len(mesh.loops),
        }
    bpy.data.batch_remove(imported)
    return found


def exported(name, engine):
    ops.export(filepath=str(scratch / name), engine=engine)
    return read_back(scratch / name)


def export_follows_panel():
    ops.import_job(directory=str(out))
    panel().size = 0.3
    panel().lods = 2
    panel().collision = True
    found = {"set": exported("a.fbx", "unreal")}
    panel().triangles = 400
    found["rebuilt"] = exported("b.fbx", "unity")
    panel().size = 0.5
    panel().lods = 0
    panel().collision = False
    found["unset"] = exported("c.fbx", "unreal")
    with_role("prop")[0].data.vertices[0].co.z += 0.001
    panel().triangles = 300
    found["edited"] = refusal(ops.export, filepath=str(scratch / "d.fbx"), engine="unreal")
    return found


def godot_names():
    ops.import_job(directory=str(out))
    panel().root.name = "wagon wheel"
    panel().collision = True
    return sorted(exported("a.glb", "godot"))


def guarded_targets():
    ops.import_job(directory=str(out))
    (scratch / "a.glb").write_text("mine")
    ops.export(filepath=str(scratch / "a.glb"))
    return [
        refusal(ops.export, filepath=str(out / "prop.glb")),
        refusal(ops.export, filepath=str(Path(panel().capture, "a.glb"))),
        refusal(ops.render_field, filepath=panel().capture),
    ]


def save_and_move():
    """`out` is a capture."""
    panel().capture = str(out)
    panel().quality = "draft"
    panel().seconds = 2
    panel().triangles = 1000
    ops.reconstruct()
    ops.export(filepath=str(scratch / "before saving.fbx"), engine="unity")
    bpy.ops.wm.save_as_mainfile(filepath=str(scratch / "a.blend"), compress=False)
    ops.export(filepath=str(scratch / "a.fbx"), engine="unreal")
    ops.export(filepath=str(scratch / "a.glb"), engine="godot")
    moved = shutil.move(scratch, scratch.parent.with_name("moved"))
    bpy.ops.wm.open_mainfile(filepath=str(moved / "a.blend"))
    ops.reconstruct()
    return {"props": len(with_role("prop")), "scans": sum(addon.scans.FOLDER in obj for obj in bpy.data.objects)}


def cameras_only():
    """`scratch` holds the capture, less a photo."""
    ops.import_job(directory=str(out))
    (prop,) = with_role("prop")
    cameras = len(with_role("camera"))
    panel().capture = str(scratch / "set")
    panel().out = str(out)
    ops.reconstruct(goal="poses")
    return {"same": with_role("prop") == [prop], "lost": cameras - len(with_role("camera"))}


class Layout:
    """Notes the labels that a panel draws."""

    def __init__(self):
        self.texts = []

    def label(self, text, **options):
        self.texts.append(text)

    def __getattr__(self, name):
        return lambda *arguments, **options: self


def labels_drawn(draw):
    context = SimpleNamespace(scene=bpy.context.scene, view_layer=bpy.context.view_layer)
    context.region = SimpleNamespace(width=10**6)  # so that no line is wrapped
    context.preferences = SimpleNamespace(system=SimpleNamespace(ui_scale=1))
    layout = Layout()
    draw(layout, context)
    return layout.texts


def scan_labels():
    return labels_drawn(
        lambda layout, context: addon.panels.MessagesPanel.draw(SimpleNamespace(layout=layout), context)
    )


def cautions():
    ops.import_job(directory=str(out))
    return scan_labels()


def set_up_offer():
    labels = labels_drawn(lambda layout, context: addon.preferences.draw_setup(layout, context, offer=True))
    return {"build": addon.installing.torch_build(), "labels": labels}


def saving():
    """For a later release to open. It runs against each earlier release's add-on, so it uses only their names."""
    ops.import_job(directory=str(out))
    panel().lods = 1
    panel().texture = "1k"
    panel().root.location = (1, 2, 0)
    ops.add_region()
    bpy.ops.wm.save_as_mainfile(filepath=str(scratch / "old.blend"))
    return settings_shown()


def settings_shown():
    names = [field.identifier for field in panel().bl_rna.properties if field.is_runtime and field.type != "COLLECTION"]
    values = {name: getattr(panel(), name) for name in names}
    return {name: getattr(value, "name", value) for name, value in values.items()}  # objects, by their names


def reopening():
    bpy.ops.wm.open_mainfile(filepath=str(scratch / "old.blend"))
    found = {"settings": settings_shown(), "labels": scan_labels()}
    found["exported"] = exported("a.fbx", "unreal")
    panel().region_box = None
    panel().root.scale = (2, 2, 2)
    ops.apply_placement()
    found["height"] = with_role("prop")[0].dimensions.z
    user_object = bpy.data.objects.new("mine", with_role("prop")[0].data.copy())
    bpy.context.scene.collection.objects.link(user_object)
    user_object.data.materials.clear()
    user_object.select_set(True)
    bpy.context.view_layer.objects.active = user_object
    ops.bake_onto()
    found["baked"] = bool(user_object.active_material)
    ops.import_job(directory=str(out))
    return found | {
        "props": len(with_role("prop")),
        "scans": sum(addon.scans.FOLDER in obj for obj in bpy.data.objects),
    }


def bake_again():
    ops.import_job(directory=str(out))
    bpy.context.view_layer.objects.active = with_role("prop")[0]
    return refusal(ops.bake_onto)


print("FOUND", json.dumps(globals()[scenario]()))
bpy.ops.preferences.addon_disable(module=addon.__name__)
leave(0)
