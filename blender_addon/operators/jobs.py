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

from ..importers import import_job, with_role
from ..paths import resolved
from ..properties import same_capture
from ..running import job
from ..scans import folder_of, needed_scan
from ..widgets import first_viewport
from .base import Action, Choosing, launch

GOALS = {
    "reconstruct": "Turn the capture into a textured prop, and import it with its cameras and clouds",
    "poses": "Only find the cameras, and show the verdict on the capture",
    "train": "Stop after the field, which can then be looked at",
}
PHOTOS = ".jpg;.jpeg;.png;.tif;.tiff;.webp;.heic;.heif;.avif;.dng;.cr2;.cr3;.nef;.arw;.raf;.orf;.rw2"


def with_backgrounds(settings: Settings) -> Settings:
    return replace(settings, formats=",".join(sorted({*settings.extras, "undistorted"})))


def show_job(folder: Path) -> None:
    """A scan that is new to the scene is brought into view, with its texture showing."""
    before = bpy.context.scene.plenoprop.root
    if (root := import_job(folder)) != before and (space := first_viewport()):
        reach = max(camera.location.length for camera in with_role(root, "camera"))
        space.region_3d.view_location, space.region_3d.view_distance = (0, 0, reach / 6), 2.2 * reach
        if space.shading.color_type == "MATERIAL":  # Blender's default, which draws it grey
            space.shading.color_type = "TEXTURE"


def run_goal(scene: bpy.types.Scene, goal: str) -> None:
    capture, out, settings = scene.plenoprop.request()

    def bring_in(done: Done) -> None:
        show_job(next(out / name for name in done.files if Path(name).name == files.REPORT).parent)
        bpy.context.scene.plenoprop.interrupted, job.remarks = False, []  # the verdict has them now

    scene.plenoprop.interrupted = True
    launch(goal, capture, out, with_backgrounds(settings), bring_in)


def adopt(scene: bpy.types.Scene, folder: Path) -> None:
    """Fill in the panel as for a finished job, so that running it again changes only what is then changed."""
    result, own = open_result(folder), scene.plenoprop
    with same_capture():
        own.capture, own.out = str(result.capture()), str(result.job)
    own.region_box, own.interrupted = None, False
    for name, value in asdict(result.settings()).items():
        setattr(own, name, value)


class Reconstruct(Action):
    bl_idname, bl_label = "plenoprop.reconstruct", "Reconstruct"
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
    bl_idname, bl_label = "plenoprop.cancel", "Cancel"
    bl_description = "Stop the job. Running it again resumes it"

    def act(self, context: bpy.types.Context) -> None:
        if job.session:
            job.session.cancel()


class Enough(Action):
    bl_idname, bl_label = "plenoprop.enough", "Good Enough"
    bl_description = "Stop training, and go on to the mesh"

    def act(self, context: bpy.types.Context) -> None:
        if job.session:
            job.session.enough()


class ImportJob(Choosing):
    bl_idname, bl_label = "plenoprop.import_job", "Import Finished Job"
    bl_description = "Import the cameras, clouds and prop from a job's output folder, and take up its settings"
    bl_options: ClassVar = {"UNDO"}

    directory: bpy.props.StringProperty(name="Folder", description="The job's output folder", subtype="DIR_PATH")

    def act(self, context: bpy.types.Context) -> None:
        show_job(folder := resolved(self.directory))
        adopt(context.scene, folder)


class Drop(Action):
    bl_idname, bl_label = "plenoprop.drop", "Use as Plenoprop Capture"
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
    bl_idname, bl_label, bl_import_operator = "PLENOPROP_FH_capture", "Plenoprop capture", Drop.bl_idname
    bl_file_extensions = ";".join([PHOTOS, *files.VIDEO_SUFFIXES])

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return bool(context.area and context.area.type == "VIEW_3D")


class OpenReport(Action):
    bl_idname, bl_label = "plenoprop.open_report", "Open Report"
    bl_description = "Show the job's report in a web browser"

    def act(self, context: bpy.types.Context) -> None:
        folder = job.out or folder_of(needed_scan(context))
        newest_first = [result.path / files.PAGE for result in reversed(JobFolder(folder).results().values())]
        pages = folder / files.REFUSAL, *newest_first, folder / files.PAGE
        if not (page := next(filter(Path.is_file, pages), None)):
            raise Refusal(f"{folder} holds no report. Run its job again.")
        bpy.ops.wm.url_open(url=page.as_uri())
