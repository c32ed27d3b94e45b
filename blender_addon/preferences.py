"""Where the backend is."""

import os
import shutil

import bpy

from plenoprop.protocol.errors import Refusal


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    backend: bpy.props.StringProperty(
        name="Backend",
        description="The `plenoprop` program of the Python environment in which Plenoprop is installed",
        subtype="FILE_PATH",
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(self, "backend")


def find_backend() -> str:
    chosen = bpy.path.abspath(bpy.context.preferences.addons[__package__].preferences.backend)
    if program := os.environ.get("PLENOPROP_BACKEND") or chosen or shutil.which("plenoprop"):
        return program
    raise Refusal(
        "No backend was found. Name its `plenoprop` program in the add-on's preferences, or in PLENOPROP_BACKEND."
    )
