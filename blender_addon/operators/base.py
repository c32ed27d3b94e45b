"""What the operators share: a refusal becomes a message in the panel, and a job blocks only when headless."""

from pathlib import Path

import bpy

from plenoprop.protocol.errors import Refusal, error_message
from plenoprop.protocol.events import Done, Refused, Transcript
from plenoprop.protocol.settings import BaseSettings

from ..running import Callback, job
from ..selecting import selector


def show_refusal(operator: bpy.types.Operator, error: Exception) -> set[str]:
    if bpy.app.background or job.session:
        operator.report({"ERROR"}, error_message(error))
    if not job.session:
        job.ending = Refused(error_message(error))
        job.remarks = []
    return {"CANCELLED"}


class Action(bpy.types.Operator):
    def act(self, context: bpy.types.Context) -> None:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            self.act(context)
        except (Refusal, OSError) as error:
            return show_refusal(self, error)
        return {"FINISHED"}


class FileAction(Action):
    """Asks for a file or a folder first."""

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


def require_idle() -> None:
    if job.session:  # not a poll: a button that is disabled under the pointer stays so until the pointer leaves
        raise Refusal("A job is running already. Wait for it, or cancel it.")


def launch(goal: str, source: Path, target: Path, settings: BaseSettings, callback: Callback) -> None:
    require_idle()
    selector.stop()  # a job may move the frame that it answers in
    job.start(goal, source, target, settings, callback)
    if not bpy.app.background:
        job.start_timer()
        return
    ending = job.wait(Transcript(print))  # timers never run headless
    if not isinstance(ending, Done):
        raise Refusal(ending.text)
