"""Baking the photos onto the artist's own mesh."""

import tempfile
from dataclasses import replace
from pathlib import Path

import bpy

from plenoprop.jobfolder import files
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done

from ..exporting import evaluated_copy, scratch_objects
from ..importers import all_or_nothing
from ..importers.prop import import_glb
from ..placing import scan_from_object
from ..scans import require_result, require_scan
from ..updating import rerun_request
from .base import Action, launch


class BakeOnto(Action):
    bl_idname = "plenoprop.bake_onto"
    bl_label = "Bake onto Selected"
    bl_description = "Texture the active mesh from the photos, where it stands on the scan. It needs UVs"

    def act(self, context: bpy.types.Context) -> None:
        root = require_scan(context)
        obj = context.view_layer.objects.active
        panel = context.scene.plenoprop
        if not obj or obj.type != "MESH" or not obj.select_get():
            raise Refusal("No mesh is selected. Select your own, standing on the scan.")
        if not obj.data.uv_layers:
            raise Refusal(f"{obj.name} has no UVs. Unwrap it first.")
        result = require_result(root)
        folder = result.job
        capture, settings = rerun_request(result, {"texture": panel.texture, "delight": panel.delight})
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        file = Path(tempfile.mkdtemp(dir=bpy.app.tempdir), "mesh.obj")
        name = obj.name
        with scratch_objects([]):
            evaluated_copy(obj, "mesh", scan_from_object(obj, root))
            bpy.ops.wm.obj_export(
                filepath=str(file), export_selected_objects=True, export_materials=False, export_triangulated_mesh=True
            )

        def assign_material(done: Done) -> None:
            target = bpy.data.objects.get(name)
            if not target:
                raise Refusal(f"{name} has left the scene. Its maps are in {folder / files.PROP}.")
            with all_or_nothing(folder):
                (baked,) = import_glb(folder / files.PROP)
            target.data.materials.clear()
            target.data.materials.append(baked.active_material)
            bpy.data.batch_remove([baked, baked.data])
            target.select_set(True)
            bpy.context.view_layer.objects.active = target

        launch("reconstruct", capture, folder, replace(settings, retopology=str(file), lods=0), assign_material)
