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
addon, work, out, scratch = install(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
ops = bpy.ops.plenoprop


def panel():
    return bpy.context.scene.plenoprop


def role(name):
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
    (bpy.ops.import_scene.fbx if file.suffix == ".fbx" else bpy.ops.import_scene.gltf)(filepath=str(file))
    bpy.context.view_layer.update()
    found, imported = {}, set(bpy.data.objects) - before
    for member in (member for member in imported if member.type == "MESH"):
        points = np.array([member.matrix_world @ vertex.co for vertex in member.data.vertices])
        found[member.name] = {"triangles": len(member.data.loop_triangles), "sides": np.ptp(points, axis=0).tolist()}
        found[member.name]["closed"] = 2 * len(member.data.edges) == len(member.data.loops)
    bpy.data.batch_remove(imported)
    return found


def exported(name, engine):
    ops.export(filepath=str(scratch / name), engine=engine)
    return read_back(scratch / name)


def following():
    ops.import_job(directory=str(out))
    panel().size, panel().lods, panel().collision = 0.3, 2, True
    found = {"set": exported("a.fbx", "unreal")}
    panel().triangles = 400
    found["rebuilt"] = exported("b.fbx", "unity")
    panel().size, panel().lods, panel().collision = 0.5, 0, False
    found["unset"] = exported("c.fbx", "unreal")
    role("prop")[0].data.vertices[0].co.z += 0.001
    panel().triangles = 300
    found["edited"] = refusal(ops.export, filepath=str(scratch / "d.fbx"), engine="unreal")
    return found


def naming():
    ops.import_job(directory=str(out))
    panel().root.name, panel().collision = "wagon wheel", True
    return sorted(exported("a.glb", "godot"))


def guarded():
    ops.import_job(directory=str(out))
    (scratch / "a.glb").write_text("mine")
    ops.export(filepath=str(scratch / "a.glb"))
    return [
        refusal(ops.export, filepath=str(out / "prop.glb")),
        refusal(ops.export, filepath=str(Path(panel().capture, "a.glb"))),
        refusal(ops.render_field, filepath=panel().capture),
    ]


def sharing():
    """`out` is a capture."""
    panel().capture, panel().quality, panel().seconds, panel().triangles = str(out), "draft", 2, 1000
    ops.reconstruct()
    ops.export(filepath=str(scratch / "before saving.fbx"), engine="unity")
    bpy.ops.wm.save_as_mainfile(filepath=str(scratch / "a.blend"), compress=False)
    ops.export(filepath=str(scratch / "a.fbx"), engine="unreal")
    ops.export(filepath=str(scratch / "a.glb"), engine="godot")
    moved = shutil.move(scratch, scratch.parent.with_name("moved"))
    bpy.ops.wm.open_mainfile(filepath=str(moved / "a.blend"))
    ops.reconstruct()
    return {"props": len(role("prop")), "scans": sum(addon.scans.FOLDER in member for member in bpy.data.objects)}


def cameras_only():
    """`scratch` holds the capture, less a photo."""
    ops.import_job(directory=str(out))
    (prop,), cameras = role("prop"), len(role("camera"))
    panel().capture, panel().out = str(scratch / "set"), str(out)
    ops.reconstruct(goal="poses")
    return {"same": role("prop") == [prop], "lost": cameras - len(role("camera"))}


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
    draw(layout := Layout(), context)
    return layout.texts


def scan_labels():
    return labels_drawn(lambda layout, context: addon.panels.ScanPanel.draw(SimpleNamespace(layout=layout), context))


def cautions():
    ops.import_job(directory=str(out))
    return scan_labels()


def planning():
    labels = labels_drawn(lambda layout, context: addon.preferences.draw_setup(layout, context, offer=True))
    return {"build": addon.installing.build(), "labels": labels}


def saving():
    """For a later release to open."""
    ops.import_job(directory=str(out))
    panel().lods, panel().texture, panel().root.location = 1, "1k", (1, 2, 0)
    ops.add_region()
    bpy.ops.wm.save_as_mainfile(filepath=str(scratch / "old.blend"))
    return settings_shown()


def settings_shown():
    names = [field.identifier for field in panel().bl_rna.properties if field.is_runtime]
    return {name: getattr(value := getattr(panel(), name), "name", value) for name in names}


def reopening():
    bpy.ops.wm.open_mainfile(filepath=str(scratch / "old.blend"))
    found = {"settings": settings_shown(), "labels": scan_labels()}
    found["exported"] = exported("a.fbx", "unreal")
    panel().region_box, panel().root.scale = None, (2, 2, 2)
    ops.apply_placement()
    found["height"] = role("prop")[0].dimensions.z
    bpy.context.scene.collection.objects.link(mine := bpy.data.objects.new("mine", role("prop")[0].data.copy()))
    mine.data.materials.clear()
    mine.select_set(True)
    bpy.context.view_layer.objects.active = mine
    ops.bake_onto()
    found["baked"] = bool(mine.active_material)
    ops.import_job(directory=str(out))
    return found | {
        "props": len(role("prop")),
        "scans": sum(addon.scans.FOLDER in member for member in bpy.data.objects),
    }


def rebaking():
    ops.import_job(directory=str(out))
    bpy.context.view_layer.objects.active = role("prop")[0]
    return refusal(ops.bake_onto)


print("FOUND", json.dumps(globals()[work]()))
bpy.ops.preferences.addon_disable(module=addon.__name__)
leave(0)
