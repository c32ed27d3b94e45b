"""Cut-outs: textured sheets from the masked things in a picture."""

import tempfile
from pathlib import Path

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done
from plenoprop.protocol.settings import CutoutSettings

from ..importers.cutouts import import_cutouts
from ..paths import resolved
from ..properties import settings_from
from ..scans import FOLDER, folder_of
from .base import Action, launch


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
