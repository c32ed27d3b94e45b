"""The one job that this Blender runs. A timer pumps it in a window, and a loop does headless."""

import base64
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import bpy
import bpy.utils.previews

from plenoprop.protocol.errors import Refusal, error_message
from plenoprop.protocol.events import Caution, Done, Ending, Event, Failed, Listener, Note, Preview, Progress, Refused
from plenoprop.protocol.session import LocalServer, Session
from plenoprop.protocol.settings import BaseSettings, Settings

from .photo_list import list_refused_photos
from .preferences import find_backend

PUMP_SECONDS = 0.1
TRANSFER_PUMP_SECONDS = 0.005  # while files go to or from a server
STANDBY_SECONDS = 1800
Callback = Callable[[Done], object]


@cache
def load_first_picture() -> None:
    """Blender takes as long over its first preview as a pump may last."""
    file = str(Path(bpy.app.tempdir, "blank.png"))
    image = bpy.data.images.new("blank", 8, 8)
    image.save(filepath=file)
    bpy.data.images.remove(image)
    previews = bpy.utils.previews.new()
    previews.load("blank", file, "IMAGE", True).image_size[:]
    bpy.utils.previews.remove(previews)


class Job:
    def __init__(self) -> None:
        self.session: Session | None = None
        self.progress: Progress | None = None
        self.remarks: list[Note | Caution] = []
        self.ending: Ending | None = None
        self.callback: Callback = lambda done: None
        self.previews: Any = None
        self.out: Path | None = None  # the job folder, if it has one
        self.timer: Callable[[], float | None] = self.tick  # Blender knows a timer by this very object
        self.standby: dict[str, LocalServer] = {}  # by its program
        self.standby_timer: Callable[[], None] = self.close_standby

    def warm_up(self) -> None:
        """Start the next job's server now, so that a rebake does not wait for it."""
        program = find_backend()
        if isinstance(program, str) and not self.standby:
            self.standby[program] = LocalServer(program, warm=True)
            bpy.app.timers.register(self.standby_timer, first_interval=STANDBY_SECONDS, persistent=True)

    def close_standby(self) -> None:
        while self.standby:
            self.standby.popitem()[1].close(0)

    def start(self, goal: str, source: Path, target: Path, settings: BaseSettings, callback: Callback) -> None:
        """`callback` brings the result into the scene."""
        backend = find_backend(isinstance(settings, Settings))
        standby = self.standby.pop(backend, None) if isinstance(backend, str) else None
        self.reset()
        self.callback = callback
        load_first_picture()
        self.session = Session(standby or backend, source, target, settings, goal, previews=not bpy.app.background)
        self.out = target if isinstance(settings, Settings) else None

    def load_preview(self, file: Path) -> None:
        if self.previews is None:
            self.previews = bpy.utils.previews.new()
        self.previews.clear()
        self.previews.load("field", str(file), "IMAGE", True).image_size[:]  # asking for its size loads it now

    def pump(self, listener: Listener = lambda event: None) -> None:
        if not self.session:
            return
        for event in self.session.pump():
            listener(event)
            if isinstance(event, Ending):
                self.ending = event
                self.close()
                if isinstance(event, Refused) and self.out:
                    list_refused_photos(self.out)
            elif isinstance(event, Progress):
                self.progress = event
            elif isinstance(event, Preview):
                file = Path(bpy.app.tempdir, "preview.jpg")
                file.write_bytes(base64.b64decode(event.jpeg))
                self.load_preview(file)
            else:
                self.remarks.append(event)

    def run_callback(self) -> None:
        if isinstance(self.ending, Done):
            try:
                self.callback(self.ending)
            except Refusal as refusal:
                self.ending = Refused(str(refusal))
            except OSError as error:
                self.ending = Failed(error_message(error))

    def poll_interval(self) -> float:
        """Seconds until the next pump."""
        transferring = self.progress and self.progress.stage in ("upload", "download")
        return TRANSFER_PUMP_SECONDS if transferring else PUMP_SECONDS

    def wait(self, listener: Listener) -> Ending:
        try:
            while not self.ending:
                time.sleep(self.poll_interval())
                self.pump(listener)
            self.run_callback()
            return self.ending
        finally:
            self.close()

    def start_timer(self) -> None:
        bpy.app.timers.register(self.timer)

    def redraw(self) -> None:
        """The sidebars while the job runs, and whole viewports once it has ended."""
        windows = bpy.context.window_manager.windows
        viewports = [area for window in windows for area in window.screen.areas if area.type == "VIEW_3D"]
        for area in viewports:
            for region in area.regions:
                if region.type == "UI" or not self.session:
                    region.tag_redraw()

    def tick(self) -> float | None:
        events: list[Event] = []
        self.pump(events.append)
        if events:
            self.redraw()
        if isinstance(self.ending, Done):
            window = bpy.context.window_manager.windows[0]
            with bpy.context.temp_override(window=window):  # a timer has no window, and the importers need one
                self.run_callback()
                bpy.ops.ed.undo_push(message="Plenoprop")
        return self.poll_interval() if self.session else None

    def close(self) -> None:
        if self.session:
            self.session.close()
        if self.previews is not None:
            bpy.utils.previews.remove(self.previews)
        self.session = self.progress = self.previews = None

    def reset(self) -> None:
        """A job on a paired server runs on there, and the same job started again picks it up."""
        self.close()
        self.remarks = []
        self.ending = None
        self.out = None
        self.close_standby()
        for timer in filter(bpy.app.timers.is_registered, (self.timer, self.standby_timer)):
            bpy.app.timers.unregister(timer)


job = Job()
