"""The top panel: the capture, its quality, and the job that runs."""

import bpy

from plenoprop.jobfolder.stages import STAGE_NAMES
from plenoprop.protocol.events import Refused, time_left

from ..installing import installer
from ..pace import NOMINAL_SECONDS, expected_time
from ..preferences import addon_preferences, draw_setup, local_backend
from ..running import job
from ..widgets import paragraph
from .base import MAIN, Sidebar
from .messages import ending_icon

ENDING_LINES = 2  # the rest is under Messages


def draw_progress(layout: bpy.types.UILayout) -> None:
    if progress := job.progress:
        step = ""
        if progress.stage in STAGE_NAMES:
            step = f"{STAGE_NAMES.index(progress.stage) + 1}/{len(STAGE_NAMES)} "
        layout.progress(factor=progress.fraction, text=f"{step}{progress.stage.title()}   {time_left(progress)}")
    else:
        layout.progress(factor=0, text="Starting")
    row = layout.row(align=True)
    row.operator("plenoprop.cancel", icon="CANCEL")
    enough = row.row(align=True)
    enough.active = bool(progress and progress.stage == "field")
    enough.operator("plenoprop.enough", icon="CHECKMARK")
    detail = progress.detail if progress else ""
    layout.label(text=detail[:1].upper() + detail[1:], translate=False)
    if job.previews:
        layout.template_icon(job.previews["field"].icon_id, scale=9)


def reconstruct_label(settings: bpy.types.PropertyGroup) -> str:
    if job.session:
        return "Running"
    refused = job.ending and job.ending.status == Refused.status
    return "Resume" if settings.interrupted and not refused else "Reconstruct"


class MainPanel(Sidebar, bpy.types.Panel):
    bl_idname = MAIN
    bl_label = "Plenoprop"

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        settings = context.scene.plenoprop
        if installer.steps or not (addon_preferences().server or local_backend()):
            draw_setup(layout.box(), context, offer=True)
        form = layout.column()
        form.enabled = job.session is None
        form.prop(settings, "capture", text="", placeholder="Photos or a video: choose, or drop here")
        qualities = form.column(align=True)
        qualities.row(align=True).prop(settings, "quality", expand=True)
        times = qualities.row(align=True)
        times.active = False
        for quality in NOMINAL_SECONDS:
            cell = times.split().row()
            cell.alignment = "CENTER"
            cell.label(text=expected_time(quality))
        button = layout.row()
        button.scale_y = 1.5
        button.operator("plenoprop.reconstruct", text=reconstruct_label(settings), icon="PLAY")
        if job.session:
            draw_progress(layout.column())
            return
        others = layout.column(align=True)
        others.operator("plenoprop.reconstruct", text="Check Photos", icon="CAMERA_DATA").goal = "poses"
        others.operator("plenoprop.import_job", icon="IMPORT")
        text, icon = (job.ending.text, ending_icon(job.ending)) if job.ending else ("", "BLANK1")
        paragraph(layout, context, text, icon, alert=icon == "ERROR", lines=ENDING_LINES)
