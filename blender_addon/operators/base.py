"""What the operators share: a refusal becomes a message in the panel, and a job blocks only when headless."""

from pathlib import Path

import bpy

from plenoprop.protocol.errors import Refusal, explained
from plenoprop.protocol.events import Done, Refused, Transcript
from plenoprop.protocol.settings import Checked

from ..importers import FOLDER
from ..running import Sequel, job


class Action(bpy.types.Operator):
    def act(self, context: bpy.types.Context) -> None:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            self.act(context)
        except (Refusal, OSError) as error:
            if bpy.app.background or job.session:
                self.report({"ERROR"}, explained(error))
            if not job.session:
                job.ending, job.remarks = Refused(explained(error)), []
            return {"CANCELLED"}
        return {"FINISHED"}


class Choosing(Action):
    """Asks for a file or a folder first."""

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


def launch(goal: str, source: Path, target: Path, settings: Checked, sequel: Sequel) -> None:
    if job.session:  # not a poll: a button that is disabled under the pointer stays so until the pointer leaves
        raise Refusal("A job is running already. Wait for it, or cancel it.")
    job.start(goal, source, target, settings, sequel)
    if not bpy.app.background:
        job.watch()
    elif not isinstance(ending := job.wait(Transcript(print)), Done):  # timers never run headless
        raise Refusal(ending.text)


def current_scan(context: bpy.types.Context) -> bpy.types.Object | None:
    """The parent of the scan that the active object belongs to, or else of the last one imported."""
    member = context.view_layer.objects.active
    while member and FOLDER not in member:
        member = member.parent
    root = member or context.scene.plenoprop.root
    return root if root and root.users_collection else None


def needed_scan(context: bpy.types.Context) -> tuple[bpy.types.Object, Path]:
    if not (root := current_scan(context)):
        raise Refusal("There is no scan in the scene yet. Run a job, or import a finished one.")
    return root, Path(root[FOLDER])
