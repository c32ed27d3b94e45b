"""Where jobs run: the backend that the add-on sets up, another that is named, or a paired server."""

import os
import shutil
import time
from typing import ClassVar

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.messages import Ticket

from .installing import DOWNLOAD_GB, cached_card_problem, installed_program, installer, torch_build
from .widgets import paragraph

OFFLINE = "Blender is offline. Turn on Allow Online Access, under System in its preferences."


def addon_preferences() -> "Preferences":
    return bpy.context.preferences.addons[__package__].preferences


def local_backend() -> str | None:
    named = bpy.path.abspath(addon_preferences().backend.strip().strip('"'))
    if named and os.path.isdir(named):  # noqa: PTH112
        search_path = os.pathsep.join(f"{named}/{subfolder}" for subfolder in ("", "bin", "Scripts"))
        named = shutil.which("plenoprop", path=search_path) or named
    return os.environ.get("PLENOPROP_BACKEND") or named or installed_program() or shutil.which("plenoprop")


def find_backend(may_be_remote: bool = True) -> str | Ticket:
    if may_be_remote and addon_preferences().server.strip():
        if not bpy.app.online_access:
            raise Refusal(f"{OFFLINE} Or clear the server there.")
        return Ticket.from_line(addon_preferences().server)
    if program := local_backend():
        return program
    raise Refusal("No backend was found. Press Set Up Backend, or name one in the add-on's preferences.")


def draw_setup(layout: bpy.types.UILayout, context: bpy.types.Context, offer: bool) -> None:
    if installer.steps:
        row = layout.row(align=True)
        row.progress(factor=installer.fraction, text=installer.activity)
        row.operator("plenoprop.cancel_setup", text="", icon="CANCEL")
    elif offer:
        layout.operator("plenoprop.set_up", text=f"Set Up Backend ({DOWNLOAD_GB[torch_build()]} GB)", icon="IMPORT")
    if offer or installer.steps:
        card_problem = cached_card_problem()
        if card_problem and card_problem not in installer.problems:
            paragraph(layout, context, f"{card_problem} As it is, jobs run on the CPU.", "INFO")
    for problem in installer.problems:
        paragraph(layout, context, problem, "ERROR", alert=True)


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    backend: bpy.props.StringProperty(
        name="Own Environment",
        description="A Python environment in which Plenoprop is installed, or its `plenoprop` program, to use instead",
        subtype="FILE_PATH",
    )
    server: bpy.props.StringProperty(
        name="Server",
        description="The line that `plenoprop pair` printed on another machine. Jobs then run there",
        subtype="PASSWORD",
    )

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        program = local_backend()
        draw_setup(layout, context, offer=True)
        if program:
            row = layout.split(factor=0.75)
            row.label(text=program, icon="CONSOLE", translate=False)
            row.operator("plenoprop.doctor")
        for line in installer.findings:
            paragraph(layout, context, line, "INFO")
        layout.use_property_split = True
        layout.prop(self, "backend")
        layout.prop(self, "server", placeholder="Paste a pairing line")


class InstallerOperator:
    """Headless, where timers never run, it pumps the installer itself."""

    bl_options: ClassVar = {"INTERNAL"}

    def finish(self: bpy.types.Operator) -> set[str]:
        while bpy.app.background and installer.pump():
            time.sleep(0.1)
        if bpy.app.background and installer.problems:
            self.report({"ERROR"}, installer.problems[0])
        return {"FINISHED"}


class SetUp(InstallerOperator, bpy.types.Operator):
    bl_idname = "plenoprop.set_up"
    bl_label = "Set Up Backend"
    bl_description = "Download the libraries that suit this machine into a folder of the add-on's own"

    def execute(self, context: bpy.types.Context) -> set[str]:
        cached_card_problem.cache_clear()  # the driver may have been updated
        if bpy.app.online_access:
            if card_problem := cached_card_problem():
                self.report({"WARNING"}, card_problem)
            installer.start(installer.install_steps())
        else:
            installer.problems = [OFFLINE]
        return self.finish()


class Doctor(InstallerOperator, bpy.types.Operator):
    bl_idname = "plenoprop.doctor"
    bl_label = "Check"
    bl_description = "Show the device that the backend runs on, and anything that is wrong with it"

    def execute(self, context: bpy.types.Context) -> set[str]:
        if not installer.steps:
            installer.start(installer.doctor_steps(local_backend() or "plenoprop"))
        return self.finish()


class CancelSetup(bpy.types.Operator):
    bl_idname = "plenoprop.cancel_setup"
    bl_label = "Cancel"
    bl_options: ClassVar = {"INTERNAL"}
    bl_description = "Stop. What was downloaded is kept for the next try"

    def execute(self, context: bpy.types.Context) -> set[str]:
        installer.stop()
        return {"FINISHED"}
