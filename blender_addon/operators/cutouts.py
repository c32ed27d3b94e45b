"""Cut-outs: textured sheets from the masked things in a picture."""

import tempfile
from pathlib import Path
from typing import ClassVar

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done
from plenoprop.protocol.notation import split_clicks
from plenoprop.protocol.settings import CutoutSettings

from ..importers.cutouts import import_cutouts
from ..paths import resolved
from ..properties import settings_from
from ..scans import FOLDER, folder_of
from .base import Action, launch, show_refusal
from .pointing import ENDING_EVENTS, region_under


class PickCutouts(Action):
    bl_idname = "plenoprop.pick_cutouts"
    bl_label = "Click Things in Image"
    bl_description = "Show the image here, and click each thing to cut out, in place of masks"
    bl_options: ClassVar = {"INTERNAL"}

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        try:
            image = bpy.data.images.load(str(resolved(context.scene.plenoprop_cutout.image)))
        except (Refusal, RuntimeError):
            image = None
        if not image or not image.size[0]:
            return show_refusal(self, Refusal("There is no picture to click in. Choose one that Blender can show."))
        context.area.ui_type = "IMAGE_EDITOR"
        context.area.spaces.active.image = image
        context.area.header_text_set("Click each thing to cut out. Right-click or Esc to stop")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        area = context.area
        image = area.spaces.active.image
        if event.value == "PRESS" and event.type in ENDING_EVENTS:
            bpy.data.images.remove(image)
            area.header_text_set(None)
            area.ui_type = "VIEW_3D"
            return {"FINISHED"}
        region = region_under(area, event)
        if event.value != "PRESS" or event.type != "LEFTMOUSE" or not region:
            return {"PASS_THROUGH"}
        u, v = region.view2d.region_to_view(event.mouse_x - region.x, event.mouse_y - region.y)
        if 0 <= u < 1 and 0 < v <= 1:
            panel = context.scene.plenoprop_cutout
            clicks = [*split_clicks(panel.pick), f"{int(u * image.size[0])},{int((1 - v) * image.size[1])}"]
            panel.pick = "; ".join(clicks)
            area.header_text_set(f"Things picked: {len(clicks)}. Right-click or Esc to stop")
        return {"RUNNING_MODAL"}


class MakeCutouts(Action):
    bl_idname = "plenoprop.cut_out"
    bl_label = "Make Cut-outs"
    bl_description = "Turn the masked things in the image into textured sheets. A folder of frames becomes an animation"

    def act(self, context: bpy.types.Context) -> None:
        panel = context.scene.plenoprop_cutout
        if not panel.image.strip():
            raise Refusal("No image is chosen. Choose a picture, or a folder of numbered frames.")
        image = resolved(panel.image)
        settings = settings_from(CutoutSettings, panel)
        folder = Path(tempfile.mkdtemp(dir=bpy.app.tempdir))

        def on_done(done: Done) -> None:
            roots = (obj for obj in bpy.context.scene.objects if FOLDER in obj)
            root = next((obj for obj in roots if str(folder_of(obj)) == settings.vertices), None)
            import_cutouts([folder / name for name in done.files], image.stem, image.is_dir(), root)

        launch("cutout", image, folder / "sheets.glb", settings, on_done)
