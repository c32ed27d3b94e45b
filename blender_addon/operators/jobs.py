"""Starting, steering and importing a job."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import ClassVar

import bpy

from plenoprop.jobfolder import files
from plenoprop.jobfolder.folder import JobFolder, open_result
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done
from plenoprop.protocol.settings import Settings

from ..framing import frame_scan
from ..importers import import_job, with_role
from ..pace import learn_from
from ..paths import resolved
from ..properties import same_capture
from ..running import job
from ..scans import folder_of, require_scan
from ..selecting import selector
from ..units import metres_per_unit
from .base import Action, FileAction, launch

GOALS = {
    "reconstruct": "Turn the capture into a textured prop, and import it with its cameras and clouds",
    "poses": "Find only where each photo was taken from, and say what to shoot again",
    "train": "Stop after the field, which can then be looked at",
}
PHOTO_SUFFIXES = ".jpg;.jpeg;.png;.tif;.tiff;.webp;.heic;.heif;.avif;.dng;.cr2;.cr3;.nef;.arw;.raf;.orf;.rw2"


def with_backgrounds(settings: Settings) -> Settings:
    """Asks also for the undistorted photos, which the cameras show as their background images."""
    return replace(settings, formats=",".join(sorted({*settings.extra_formats, "undistorted"})))


def show_job(folder: Path, reframe: bool = False) -> None:
    """A scan or a prop that is new to the scene is brought into view."""
    before = bpy.context.scene.plenoprop.root
    had_prop = before and with_role(before, "prop")
    root = import_job(folder)
    if reframe or root != before or (with_role(root, "prop") and not had_prop):
        frame_scan(root)


def run_goal(scene: bpy.types.Scene, goal: str) -> None:
    capture, out, settings = scene.plenoprop.request()

    def on_done(done: Done) -> None:
        report = next(out / name for name in done.files if Path(name).name == files.REPORT)
        show_job(report.parent)
        learn_from(open_result(report.parent).report)
        bpy.context.scene.plenoprop.interrupted = False
        job.remarks = []  # the verdict has them now

    scene.plenoprop.interrupted = True
    launch(goal, capture, out, with_backgrounds(settings), on_done)


def fill_panel_from_job(scene: bpy.types.Scene, folder: Path) -> None:
    """Fill in the panel as for a finished job, so that running it again changes only what is then changed."""
    result = open_result(folder)
    panel = scene.plenoprop
    with same_capture():
        panel.capture = str(result.capture())
        panel.out = str(result.job)
    panel.region_box = None
    panel.interrupted = False
    for name, value in asdict(result.settings()).items():
        setattr(panel, name, value / metres_per_unit() if name == "size" else value)


class Reconstruct(Action):
    bl_idname = "plenoprop.reconstruct"
    bl_label = "Reconstruct"
    bl_description = GOALS["reconstruct"]

    goal: bpy.props.EnumProperty(
        name="Goal",
        description="How far to go",
        items=[(goal, goal.title(), text) for goal, text in GOALS.items()],
        options={"SKIP_SAVE"},
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return GOALS[properties.goal]

    def act(self, context: bpy.types.Context) -> None:
        run_goal(context.scene, self.goal)


class Cancel(Action):
    bl_idname = "plenoprop.cancel"
    bl_label = "Cancel"
    bl_description = "Stop the job. Running it again resumes it"

    def act(self, context: bpy.types.Context) -> None:
        if job.session:
            job.session.cancel()


class Enough(Action):
    bl_idname = "plenoprop.enough"
    bl_label = "Good Enough"
    bl_description = "Stop training, and go on to the mesh"

    def act(self, context: bpy.types.Context) -> None:
        if job.session:
            job.session.enough()


class ImportJob(FileAction):
    bl_idname = "plenoprop.import_job"
    bl_label = "Import Finished Job"
    bl_description = "Import the cameras, clouds and prop from a job's output folder, and take up its settings"
    bl_options: ClassVar = {"UNDO"}

    directory: bpy.props.StringProperty(name="Folder", description="The job's output folder", subtype="DIR_PATH")

    def act(self, context: bpy.types.Context) -> None:
        folder = resolved(self.directory)
        selector.stop()
        show_job(folder)
        fill_panel_from_job(context.scene, folder)


class ClearSetting(Action):
    bl_idname = "plenoprop.clear_setting"
    bl_label = "Clear"
    bl_description = "Take this back, for the next job"
    bl_options: ClassVar = {"UNDO", "INTERNAL"}

    setting: bpy.props.StringProperty(name="Setting", description="Its name; a cut-out's starts with cutout_")

    def act(self, context: bpy.types.Context) -> None:
        name = self.setting.removeprefix("cutout_")
        setattr(context.scene.plenoprop if name == self.setting else context.scene.plenoprop_cutout, name, "")


class Drop(Action):
    bl_idname = "plenoprop.drop"
    bl_label = "Use as Plenoprop Capture"
    bl_description = "Make this video, or the folder of these photos, the capture"
    bl_options: ClassVar = {"UNDO", "INTERNAL"}

    directory: bpy.props.StringProperty(
        name="Folder", description="Where they are", subtype="DIR_PATH", options={"SKIP_SAVE"}
    )
    files: bpy.props.CollectionProperty(
        name="Files", description="What was dropped", type=bpy.types.OperatorFileListElement, options={"SKIP_SAVE"}
    )

    def act(self, context: bpy.types.Context) -> None:
        lone_video = len(self.files) == 1 and Path(self.files[0].name).suffix.lower() in files.VIDEO_SUFFIXES
        context.scene.plenoprop.capture = str(Path(self.directory, self.files[0].name if lone_video else ""))
        context.scene.plenoprop.out = ""
        if context.area and context.area.type == "VIEW_3D":
            context.space_data.show_region_ui = True
        self.report({"INFO"}, "The capture is set. Press Reconstruct, in the sidebar's Plenoprop tab.")


class DropHandler(bpy.types.FileHandler):
    bl_idname = "PLENOPROP_FH_capture"
    bl_label = "Plenoprop capture"
    bl_import_operator = Drop.bl_idname
    bl_file_extensions = ";".join([PHOTO_SUFFIXES, *files.VIDEO_SUFFIXES])

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return bool(context.area and context.area.type == "VIEW_3D")


class OpenReport(Action):
    bl_idname = "plenoprop.open_report"
    bl_label = "Open Report"
    bl_description = "Show the job's report in a web browser"

    def act(self, context: bpy.types.Context) -> None:
        folder = job.out or folder_of(require_scan(context))
        newest_first = [result.path / files.PAGE for result in reversed(JobFolder(folder).results().values())]
        pages = folder / files.REFUSAL, *newest_first, folder / files.PAGE
        page = next(filter(Path.is_file, pages), None)
        if not page:
            raise Refusal(f"{folder} holds no report. Run its job again.")
        bpy.ops.wm.url_open(url=page.as_uri())
