"""The one job that this Blender runs. A timer pumps it in a window, and a loop does headless."""

import time
from collections.abc import Callable
from pathlib import Path

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Caution, Done, Ending, Listener, Note, Progress, Refused
from plenoprop.protocol.session import Session
from plenoprop.protocol.settings import Settings

from .importers import import_job, prop_name
from .preferences import find_backend

PUMP_SECONDS = 0.1


def folder_name(capture: Path) -> str:
    return f"{prop_name(capture)}_plenoprop"


class Job:
    def __init__(self) -> None:
        self.session: Session | None = None
        self.out = Path()
        self.progress: Progress | None = None
        self.remarks: list[Note | Caution] = []
        self.ending: Ending | None = None
        self.timer: Callable[[], float | None] = self.tick  # Blender knows a timer by this very object

    def start(self, capture: Path, out: Path, settings: Settings) -> None:
        self.forget()
        self.session, self.out = Session(find_backend(), capture, out, settings), out

    def pump(self, listener: Listener = lambda event: None) -> None:
        for event in self.session.pump() if self.session else []:
            listener(event)
            if isinstance(event, Ending):
                self.ending = event
                self.close()
            elif isinstance(event, Progress):
                self.progress = event
            else:
                self.remarks.append(event)

    def wait(self, listener: Listener) -> Ending:
        try:
            while not self.ending:
                time.sleep(PUMP_SECONDS)
                self.pump(listener)
            return self.ending
        finally:
            self.close()

    def watch(self) -> None:
        bpy.app.timers.register(self.timer)

    def tick(self) -> float | None:
        self.pump()
        windows = bpy.context.window_manager.windows
        for area in (area for window in windows for area in window.screen.areas if area.type == "VIEW_3D"):
            area.tag_redraw()
        if isinstance(self.ending, Done):
            with bpy.context.temp_override(window=windows[0]):  # a timer has no window, and the importers need one
                try:
                    import_job(self.out)
                    bpy.ops.ed.undo_push(message="Import Prop")
                except Refusal as refusal:
                    self.ending = Refused(str(refusal))
        return PUMP_SECONDS if self.session else None

    def close(self) -> None:
        if self.session:
            self.session.close()
        self.session = self.progress = None

    def forget(self) -> None:
        self.close()
        self.remarks, self.ending = [], None
        if bpy.app.timers.is_registered(self.timer):
            bpy.app.timers.unregister(self.timer)


job = Job()
