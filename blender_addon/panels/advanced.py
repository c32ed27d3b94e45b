"""The panels that most scans never need: the job's own settings, the field's tools, and cut-outs."""

import bpy

from plenoprop.protocol.notation import split_clicks

from .base import SubPanel, controls, draw_fields
from .finishing import draw_clear


class AdvancedPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_advanced"
    bl_label = "Advanced"

    def draw(self, context: bpy.types.Context) -> None:
        layout = controls(self.layout)
        panel = context.scene.plenoprop
        draw_fields(layout, panel, "mask_choice", out="Beside the capture")
        if panel.mask_choice == "folder":
            draw_fields(layout, panel, masks="Choose a folder")
        draw_fields(layout, panel, "holdout", "seconds", "scene", "device", "memory")
        if panel.retopology:
            draw_fields(layout, panel, "retopology")
        tools = layout.column(align=True)
        tools.operator("plenoprop.reconstruct", text="Train Field Only").goal = "train"
        row = tools.row(align=True)
        row.operator("plenoprop.view_field", icon="RESTRICT_RENDER_OFF")
        row.operator("plenoprop.render_field", text="Animation", icon="RENDER_ANIMATION")


class CutoutPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_cutout"
    bl_label = "Cut-outs"
    bl_parent_id = AdvancedPanel.bl_idname

    def draw(self, context: bpy.types.Context) -> None:
        layout = controls(self.layout)
        panel = context.scene.plenoprop_cutout
        draw_fields(layout, panel, image="Or a folder of frames", masks="Labels, or a folder", vertices="Flat cards")
        layout.operator("plenoprop.pick_cutouts", icon="EYEDROPPER")
        if count := len(split_clicks(panel.pick)):
            draw_clear(layout, "cutout_pick", f"Things picked: {count}", "ADD")
        draw_fields(layout, panel, "lens_numbers", "depth_scale", "outline_step", "grid_step", "least_depth")
        draw_fields(layout, panel, "background")
        layout.prop_search(panel, "photo", context.scene.plenoprop, "photos")
        layout.operator("plenoprop.cut_out", icon="MOD_MASK")
