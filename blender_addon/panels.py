"""The sidebar."""

from typing import Any, ClassVar

import bpy

from plenoprop.jobfolder.result import cautions_of
from plenoprop.jobfolder.stages import STAGE_NAMES
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Cancelled, Caution, Done, Ending, Refused, Topic, time_left

from .importers import with_role
from .installing import installer
from .preferences import addon_preferences, draw_setup, local_backend
from .running import job
from .scans import current_scan, verdict_of
from .updating import panel_is_for
from .widgets import paragraph

MAX_LISTED = 12  # remarks, or photos that were left out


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


def draw_fields(layout: bpy.types.UILayout, group: Any, *names: str, **placeholders: str) -> None:
    column = layout.column()
    column.use_property_split = True
    column.use_property_decorate = False
    column.enabled = job.session is None
    for name in (*placeholders, *names):
        column.prop(group, name, placeholder=placeholders.get(name, ""))


def reconstruct_label(settings: bpy.types.PropertyGroup) -> str:
    if job.session:
        return "Running"
    refused = job.ending and job.ending.status == Refused.status
    return "Resume" if settings.interrupted and not refused else "Reconstruct"


def ending_icon(ending: Ending) -> str:
    if isinstance(ending, Done):
        return "CHECKMARK"
    return "CANCEL" if isinstance(ending, Cancelled) else "ERROR"


def follows_panel(scene: bpy.types.Scene, root: bpy.types.Object) -> bool:
    try:
        return panel_is_for(scene, root)
    except Refusal:
        return True  # the export will say what is wrong


class Sidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Plenoprop"


class MainPanel(Sidebar, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_main"
    bl_label = "Plenoprop"

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        settings = context.scene.plenoprop
        if installer.steps or not (addon_preferences().server or local_backend()):
            draw_setup(layout.box(), context, offer=True)
        form = layout.column()
        form.enabled = job.session is None
        form.prop(settings, "capture", text="", placeholder="Photos or a video: choose, or drop here")
        form.row().prop(settings, "quality", expand=True)
        button = layout.row()
        button.scale_y = 1.5
        button.operator("plenoprop.reconstruct", text=reconstruct_label(settings), icon="PLAY")
        if job.session:
            draw_progress(layout.column())
        else:
            steps = layout.row(align=True)
            steps.operator("plenoprop.reconstruct", text="Cameras Only").goal = "poses"
            steps.operator("plenoprop.reconstruct", text="Up to Field").goal = "train"
        if ending := job.ending:
            icon = ending_icon(ending)
            paragraph(layout, context, ending.text, icon, alert=icon == "ERROR")
            if ending.status == Refused.status and job.out:
                layout.operator("plenoprop.open_report", icon="URL")
        for remark in job.remarks[-MAX_LISTED:]:
            paragraph(layout, context, remark.text, "ERROR" if isinstance(remark, Caution) else "INFO")


class SubPanel(Sidebar):
    bl_parent_id = MainPanel.bl_idname
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}


class ScanPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_scan"
    bl_label = "Scan"
    bl_options: ClassVar[set[str]] = set()

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(current_scan(context)) and not job.session

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        root = current_scan(context)
        if not root:
            return
        verdict = verdict_of(root)
        paragraph(layout, context, verdict["summary"] or root.name, "CAMERA_DATA")
        left_out = [f"{name}: {verdict['rejected_photos'][name]}" for name in verdict["rejected_photos"]]
        others = [caution.text for caution in cautions_of(verdict) if caution.topic != Topic.PHOTO_LEFT_OUT]
        for lines, icon in ((verdict["advice"], "LIGHT"), (others, "ERROR"), (left_out[:MAX_LISTED], "X")):
            for line in lines:
                paragraph(layout, context, line, icon)
        if len(left_out) > MAX_LISTED:
            layout.label(text=f"The report names {len(left_out) - MAX_LISTED} more")
        tools = layout.column(align=True)
        tools.operator("plenoprop.open_report", icon="URL")
        row = tools.row(align=True)
        row.operator("plenoprop.look_through", text="", icon="TRIA_LEFT").step = -1
        row.operator("plenoprop.look_through", icon="VIEW_CAMERA")
        row.operator("plenoprop.look_through", text="", icon="TRIA_RIGHT").step = 1
        row = tools.row(align=True)
        row.operator("plenoprop.view_field", icon="RESTRICT_RENDER_OFF")
        row.operator("plenoprop.render_field", text="Animation", icon="RENDER_ANIMATION")
        layout.operator("plenoprop.bake_onto", icon="TEXTURE")
        if with_role(root, "prop"):
            row = layout.row(align=True)
            for engine in ("unreal", "unity", "godot"):
                row.operator("plenoprop.export", text=engine.title(), icon="EXPORT").engine = engine
            if not follows_panel(context.scene, root):
                paragraph(layout, context, "The settings are another job's, so this scan is exported as it is.", "INFO")


class PhotosPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_photos"
    bl_label = "Photos"

    def draw(self, context: bpy.types.Context) -> None:
        draw_fields(self.layout, context.scene.plenoprop, "largest_group", skip="NAME, NAME")


class PlacePanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_place"
    bl_label = "Region and Size"

    def draw(self, context: bpy.types.Context) -> None:
        settings = context.scene.plenoprop
        names = ["region_box", "keep"]
        if settings.region and not settings.region_box:
            names.append("region")
        draw_fields(self.layout, settings, *names)
        self.layout.operator("plenoprop.add_region", icon="CUBE")
        draw_fields(self.layout, settings, pick="PHOTO x,y", drop="PHOTO x,y")
        draw_fields(self.layout, settings, "size", "size_of", "floor")
        self.layout.operator("plenoprop.apply_placement", icon="ORIENTATION_GLOBAL")


class AssetPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_asset"
    bl_label = "Asset"

    def draw(self, context: bpy.types.Context) -> None:
        names = ["triangles", "texture", "lods", "collision", "delight", "formats", "normals"]
        draw_fields(self.layout, context.scene.plenoprop, *names)


class JobPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_job"
    bl_label = "Job"

    def draw(self, context: bpy.types.Context) -> None:
        settings = context.scene.plenoprop
        names = ["masks", "holdout", "seconds", "scene", "device", "memory"]
        if settings.retopology:
            names.append("retopology")
        draw_fields(self.layout, settings, *names, out="Beside the capture")
        self.layout.operator("plenoprop.import_job", icon="IMPORT")


class CutoutPanel(SubPanel, bpy.types.Panel):
    bl_idname = "PLENOPROP_PT_cutout"
    bl_label = "Cut-outs"

    def draw(self, context: bpy.types.Context) -> None:
        names = "pick", "lens", "depth_scale", "photo", "outline_step", "grid_step", "least_depth", "background"
        draw_fields(
            self.layout,
            context.scene.plenoprop_cutout,
            *names,
            image="Or a folder of frames",
            masks="Labels, or a folder",
            vertices="Flat cards",
        )
        self.layout.operator("plenoprop.cut_out", icon="MOD_MASK")
