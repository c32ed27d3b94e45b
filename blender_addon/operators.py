"""The panel's buttons."""

from typing import ClassVar

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done, Refused, Transcript

from .importers import import_job
from .importers.cameras import is_photo_camera, look_through
from .properties import resolved
from .running import job


class Reconstruct(bpy.types.Operator):
    bl_idname, bl_label = "plenoprop.reconstruct", "Reconstruct"
    bl_description = "Turn the capture into a textured prop, and import it with its cameras and point cloud"

    def execute(self, context: bpy.types.Context) -> set[str]:
        if job.session:  # not a poll: a button that is disabled under the pointer stays so until the pointer leaves
            self.report({"INFO"}, "A job is already running.")
            return {"CANCELLED"}
        job.forget()
        try:
            job.start(*context.scene.plenoprop.request())
            if not bpy.app.background:
                job.watch()
                return {"FINISHED"}
            if isinstance(job.wait(Transcript(print)), Done):  # timers never run headless
                import_job(job.out)
                return {"FINISHED"}
        except Refusal as refusal:
            job.ending = Refused(str(refusal))
        if bpy.app.background and job.ending:  # a window shows it in the panel
            self.report({"ERROR"}, job.ending.text)
        return {"CANCELLED"}


class Cancel(bpy.types.Operator):
    bl_idname, bl_label = "plenoprop.cancel", "Cancel"
    bl_description = "Stop the job. Running it again resumes after its last finished stage"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return job.session is not None

    def execute(self, context: bpy.types.Context) -> set[str]:
        if job.session:
            job.session.cancel()
        return {"FINISHED"}


class ImportJob(bpy.types.Operator):
    bl_idname, bl_label = "plenoprop.import_job", "Import Finished Job"
    bl_description = "Import the cameras, point cloud and prop from a job's output folder"
    bl_options: ClassVar = {"UNDO"}

    directory: bpy.props.StringProperty(subtype="DIR_PATH")

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            import_job(resolved(self.directory))
        except Refusal as refusal:
            self.report({"ERROR"}, str(refusal))
            return {"CANCELLED"}
        return {"FINISHED"}


class LookThrough(bpy.types.Operator):
    bl_idname, bl_label = "plenoprop.look_through", "Look Through Camera"
    bl_description = "Make the selected photo's camera the scene's, at that photo's resolution"
    bl_options: ClassVar = {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return is_photo_camera(context.active_object)

    def execute(self, context: bpy.types.Context) -> set[str]:
        look_through(context.scene, context.active_object)
        if context.area and context.area.type == "VIEW_3D":
            context.space_data.region_3d.view_perspective = "CAMERA"
        return {"FINISHED"}
