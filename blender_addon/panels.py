"""The sidebar."""

import textwrap
from dataclasses import fields

import bpy

from plenoprop.protocol.events import Cancelled, Caution, Done, time_left
from plenoprop.protocol.files import STAGE_NAMES
from plenoprop.protocol.settings import Settings

from .running import job

LETTER_WIDTH, MARGINS = 6.3, 75  # pixels, at a scale of 1


def paragraph(
    layout: bpy.types.UILayout, context: bpy.types.Context, text: str, icon: str, alert: bool = False
) -> None:
    """Labels do not wrap by themselves."""
    letters = (context.region.width / context.preferences.system.ui_scale - MARGINS) / LETTER_WIDTH
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.8
    for number, line in enumerate(textwrap.wrap(text, max(12, int(letters)))):
        column.label(text=line, icon="BLANK1" if number else icon, translate=False)


def draw_progress(layout: bpy.types.UILayout) -> None:
    if progress := job.progress:
        step = f"{STAGE_NAMES.index(progress.stage) + 1}/{len(STAGE_NAMES)} {progress.stage.title()}"
        layout.progress(factor=progress.fraction, text=f"{step}   {time_left(progress)}")
        layout.label(text=progress.detail.capitalize())
    else:
        layout.progress(factor=0, text="Starting")
    layout.operator("plenoprop.cancel", icon="CANCEL")


class Sidebar:
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "Plenoprop"


class MainPanel(Sidebar, bpy.types.Panel):
    bl_idname, bl_label = "PLENOPROP_PT_main", "Plenoprop"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.scene.plenoprop
        form = layout.column()
        form.enabled = job.session is None
        form.prop(settings, "capture", text="", placeholder="Folder of photos")
        form.row().prop(settings, "quality", expand=True)
        button = layout.row()
        button.scale_y = 1.5
        button.operator("plenoprop.reconstruct", text="Running" if job.session else "Reconstruct", icon="PLAY")
        if job.session:
            draw_progress(layout.column())
        if ending := job.ending:
            icon = "CHECKMARK" if isinstance(ending, Done) else "CANCEL" if isinstance(ending, Cancelled) else "ERROR"
            paragraph(layout, context, ending.text, icon, alert=icon == "ERROR")
        for remark in job.remarks:
            paragraph(layout, context, remark.text, "ERROR" if isinstance(remark, Caution) else "INFO")
        tools = layout.column(align=True)
        tools.operator("plenoprop.import_job", icon="IMPORT")
        tools.operator("plenoprop.look_through", icon="VIEW_CAMERA")


class SettingsPanel(Sidebar, bpy.types.Panel):
    bl_idname, bl_label, bl_parent_id = "PLENOPROP_PT_settings", "Settings", MainPanel.bl_idname

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.scene.plenoprop
        layout.use_property_split, layout.use_property_decorate, layout.enabled = True, False, job.session is None
        layout.prop(settings, "out", placeholder="Beside the capture")
        for setting in fields(Settings):
            if setting.name != "quality":
                layout.prop(settings, setting.name)
