"""The panels that take a scan to a prop: its photos, its repair, its size and floor, and its delivery."""

from contextlib import suppress
from typing import Any

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.notation import read_names, split_clicks
from plenoprop.protocol.settings import FORMATS

from ..importers import with_role
from ..photo_list import POSED, PhotoList
from ..running import job
from ..scans import current_scan
from ..selecting import selector
from ..updating import panel_is_for
from ..widgets import paragraph
from .base import SubPanel, controls, draw_fields

CLICK_ICONS = {"pick": "ADD", "drop": "REMOVE"}


def follows_panel(scene: bpy.types.Scene, root: bpy.types.Object) -> bool:
    try:
        return panel_is_for(scene, root)
    except Refusal:
        return True  # the export will say what is wrong


def draw_clear(layout: bpy.types.UILayout, setting: str, text: str, icon: str) -> None:
    """For a setting that a tool has written."""
    row = layout.row()
    row.label(text=text, icon=icon)
    row.operator("plenoprop.clear_setting", text="", icon="X", emboss=False).setting = setting


class PhotosPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_photos"
    bl_label = "Photos"

    def draw(self, context: bpy.types.Context) -> None:
        layout = controls(self.layout)
        panel = context.scene.plenoprop
        if panel.photos:
            row = layout.row(align=True)
            row.operator("plenoprop.look_through", text="", icon="TRIA_LEFT").step = -1
            row.operator("plenoprop.look_through", icon="VIEW_CAMERA")
            row.operator("plenoprop.look_through", text="", icon="TRIA_RIGHT").step = 1
            layout.template_list(PhotoList.bl_idname, "", panel, "photos", panel, "photo_index", rows=4, maxrows=4)
        else:
            paragraph(layout, context, "Check Photos lists them here.", "INFO")
        if count := len(read_names(panel.skip)):
            draw_clear(layout, "skip", f"Switched off: {count}", "X")
        layout.prop(panel, "largest_group", text="Go On with the Largest Group")
        for photo in panel.photos[panel.photo_index : panel.photo_index + 1]:
            if photo.state != POSED:
                paragraph(layout, context, f"Left out: {photo.state}.", "INFO")


def draw_clicks(layout: bpy.types.UILayout, panel: Any) -> None:
    row = layout.row(align=True)
    row.operator("plenoprop.click_thing", text="Keep", icon="ADD").setting = "pick"
    row.operator("plenoprop.click_thing", text="Remove", icon="REMOVE").setting = "drop"
    listing = layout.column(align=True)
    for setting, icon in CLICK_ICONS.items():
        for click in split_clicks(getattr(panel, setting)):
            row = listing.row()
            row.label(text=click, icon=icon, translate=False)
            button = row.operator("plenoprop.remove_click", text="", icon="X", emboss=False)
            button.setting, button.click = setting, click
    if selector.waiting:
        listing.label(text="Looking", icon="SORTTIME")


class RepairPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_repair"
    bl_label = "Repair"

    def draw(self, context: bpy.types.Context) -> None:
        layout = controls(self.layout)
        panel = context.scene.plenoprop
        root = current_scan(context)
        if root and not job.session:
            with suppress(Refusal, OSError):  # each takes seconds to start, which a click should not wait for
                job.warm_up()
                selector.start(root)
        scanning = layout.column()
        scanning.active = not panel.edited
        draw_clicks(scanning, panel)
        if panel.region_box:
            scanning.prop(panel, "region_box", text="")
        else:
            scanning.operator("plenoprop.add_region", icon="CUBE")
            if panel.region:
                draw_clear(scanning, "region", "Cut to a region", "CUBE")
        scanning.prop(panel, "keep", text="")
        scanning.operator("plenoprop.reconstruct", text="Rebuild", icon="FILE_REFRESH")
        layout.separator()
        baking = layout.column(align=True)
        baking.operator("plenoprop.rebake", icon="SCULPTMODE_HLT")
        baking.operator("plenoprop.bake_onto", icon="TEXTURE")
        if panel.edited:
            baking.operator("plenoprop.revert_edit", icon="LOOP_BACK")


class SizePanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_size"
    bl_label = "Size and Floor"

    def draw(self, context: bpy.types.Context) -> None:
        layout = controls(self.layout)
        panel = context.scene.plenoprop
        row = layout.row(align=True)
        row.operator("plenoprop.measure", icon="DRIVER_DISTANCE")
        row.operator("plenoprop.click_floor", icon="MESH_PLANE")
        draw_fields(layout, panel, "size", "side_choice")
        if panel.floor:
            draw_clear(layout, "floor", "The floor is set", "MESH_PLANE")
        layout.operator("plenoprop.apply_placement", icon="ORIENTATION_GLOBAL")
        layout.operator("plenoprop.save_sheet", icon="TEXTURE_DATA")


class DeliverPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_deliver"
    bl_label = "Deliver"

    def draw(self, context: bpy.types.Context) -> None:
        layout = controls(self.layout)
        panel = context.scene.plenoprop
        draw_fields(layout, panel, "topology", "triangles", "texture", "lods", "collision", "delight")
        root = current_scan(context)
        buttons = layout.column(align=True)
        buttons.enabled = bool(root and with_role(root, "prop"))
        row = buttons.row(align=True)
        for engine in ("unreal", "unity", "godot"):
            row.operator("plenoprop.export", text=engine.title()).engine = engine
        buttons.operator("plenoprop.add_to_library", icon="ASSET_MANAGER")
        layout.label(text="Also write, with the job")
        grid = layout.grid_flow(row_major=True, columns=2, align=True)
        for name in FORMATS:
            grid.prop(panel, f"format_{name}")
        draw_fields(layout, panel, "normals")
        if root and not follows_panel(context.scene, root):
            paragraph(layout, context, "The settings are another job's, so this scan is exported as it is.", "INFO")
