"""Baking the photos again: onto the prop as the artist has edited it, or onto their own mesh."""

from dataclasses import replace

import bpy

from plenoprop.jobfolder import files
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done

from ..importers import all_or_nothing, import_job, leave_edit_mode, ledger, with_role
from ..importers.prop import import_glb
from ..rebaking import can_take_uvs, copy_uvs, store_edit, unwrap_in_blender, write_mesh
from ..scans import require_result, require_scan
from ..updating import require_panel_job, rerun_request
from .base import Action, launch, require_idle

ASSET_SETTINGS = ("triangles", "topology", "texture", "delight", "lods", "collision")


def edited_mesh(context: bpy.types.Context, root: bpy.types.Object) -> bpy.types.Object:
    """The prop, unless the full surface or an earlier edit is selected."""
    obj = context.view_layer.objects.active
    is_chosen = obj and obj.select_get() and obj.parent == root and obj.type == "MESH"
    if is_chosen and obj.get(ledger.ROLE) in (None, "prop", "surface"):
        return obj
    if not (props := with_role(root, "prop")):
        raise Refusal(f"{root.name} holds no prop to bake. Reconstruct it first.")
    return props[0]


def bake_prop(scene: bpy.types.Scene, root: bpy.types.Object, edit: bpy.types.Object | None) -> None:
    """With no edit, the scan's own mesh. What the new prop replaces is hidden, if the artist has touched it."""
    require_idle()
    result = require_panel_job(scene, root)
    requested = {name: getattr(scene.plenoprop, name) for name in ASSET_SETTINGS}
    edited = str(store_edit(edit, root, result.job)) if edit else ""
    capture, settings = rerun_request(result, requested | {"edited": edited, "retopology": ""})
    replaced = [obj.session_uid for obj in (*with_role(root, "prop"), edit) if obj]

    def on_done(done: Done) -> None:
        import_job(result.job, asset_alone=True)
        for obj in bpy.context.view_layer.objects:
            if obj.session_uid in replaced:
                obj.select_set(False)
                obj.hide_set(True)
                obj.hide_render = True
        bpy.context.scene.plenoprop.edited = edited
        bpy.context.scene.plenoprop.retopology = ""

    launch("reconstruct", capture, result.job, settings, on_done)


class Rebake(Action):
    bl_idname = "plenoprop.rebake"
    bl_label = "Rebake Edited Prop"
    bl_description = (
        "After editing or sculpting the prop: close its holes, unwrap it, and bake its maps again, "
        "with its levels of detail and collision"
    )

    def act(self, context: bpy.types.Context) -> None:
        root = require_scan(context)
        leave_edit_mode()
        bake_prop(context.scene, root, edited_mesh(context, root))


class RevertEdit(Action):
    bl_idname = "plenoprop.revert_edit"
    bl_label = "Back to Scanned Shape"
    bl_description = "Make the prop from the scan again. Your edit stays in the job's edits folder"

    def act(self, context: bpy.types.Context) -> None:
        leave_edit_mode()
        bake_prop(context.scene, require_scan(context), None)


class BakeOnto(Action):
    bl_idname = "plenoprop.bake_onto"
    bl_label = "Bake onto Selected"
    bl_description = "Texture your own mesh from the photos, where it stands on the scan. It gets UVs if it has none"

    def act(self, context: bpy.types.Context) -> None:
        require_idle()
        root = require_scan(context)
        obj = context.view_layer.objects.active
        panel = context.scene.plenoprop
        if not obj or obj.type != "MESH" or not obj.select_get():
            raise Refusal("No mesh is selected. Select your own, standing on the scan.")
        result = require_result(root)
        folder = result.job
        capture, settings = rerun_request(result, {"texture": panel.texture, "delight": panel.delight})
        leave_edit_mode()
        if not obj.data.uv_layers and not can_take_uvs(obj):
            unwrap_in_blender(obj)
        file = write_mesh(obj, root, with_uvs=bool(obj.data.uv_layers))
        name = obj.name
        scan_name = root.name

        def assign_material(done: Done) -> None:
            target = bpy.data.objects.get(name)
            scan = bpy.data.objects.get(scan_name)
            if not target or not scan:
                raise Refusal(f"{name} or its scan has left the scene. Its maps are in {folder / files.PROP}.")
            with all_or_nothing(folder):
                (baked,) = import_glb(folder / files.PROP)
            if not target.data.uv_layers:
                copy_uvs(baked.data, target, scan)
            target.data.materials.clear()
            target.data.materials.append(baked.active_material)
            bpy.data.batch_remove([baked, baked.data])
            target.select_set(True)
            bpy.context.view_layer.objects.active = target

        launch(
            "reconstruct", capture, folder, replace(settings, retopology=str(file), edited="", lods=0), assign_material
        )
