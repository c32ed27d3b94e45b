"""Clicks that keep or remove a thing. `plenoprop select` waits with its model loaded, and says what each selects."""

import base64
import json
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Vector

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Refused
from plenoprop.protocol.notation import MOST_CLICKS, split_clicks
from plenoprop.protocol.session import start_program

from .importers import ledger, with_role
from .importers.points import make_cloud
from .preferences import find_backend
from .running import job
from .scans import folder_of

ROLE = "selection"
CLICK = "plenoprop_click"
COLOURS = {"pick": (0.05, 0.8, 0.1), "drop": (1.0, 0.04, 0.02)}
PUMP_SECONDS = 0.05
IDLE_SECONDS = 600


def show_selection(root: bpy.types.Object, setting: str, click: str, points: np.ndarray) -> None:
    camera_distance = min((camera.location.length for camera in with_role(root, "camera")), default=1)
    cloud = make_cloud(f"{root.name} {setting}", points, COLOURS[setting], camera_distance)
    root.users_collection[0].objects.link(cloud)
    cloud.parent = root
    cloud.hide_render = cloud.hide_select = True
    cloud[ledger.ROLE] = ROLE
    cloud[CLICK] = click
    ledger.stamp([cloud])


def remove_click(panel: Any, setting: str, click: str) -> None:
    setattr(panel, setting, "; ".join(other for other in split_clicks(getattr(panel, setting)) if other != click))
    ledger.remove(obj for obj in panel.id_data.objects if obj.get(CLICK) == click)


class Selector:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.folder: Path | None = None
        self.read_bytes = 0
        self.waiting: list[tuple[str, str]] = []  # for each click that is not answered, its scan's name and setting
        self.last_used = 0.0
        self.timer: Callable[[], float | None] = self.tick  # Blender knows a timer by this very object

    @property
    def log(self) -> Path:
        return Path(bpy.app.tempdir, "selections.log")

    def start(self, root: bpy.types.Object) -> None:
        """Unless it has been started for that scan."""
        self.last_used = time.monotonic()
        folder = folder_of(root)
        if folder == self.folder:
            return
        self.stop()
        self.folder = folder
        self.process = start_program([str(find_backend(may_be_remote=False)), "select", str(folder)], self.log)
        if not bpy.app.background:
            bpy.app.timers.register(self.timer)

    def ask(self, root: bpy.types.Object, setting: str, origin: Vector, direction: Vector, photo: str) -> None:
        """The ray is in the scan's frame."""
        if len(split_clicks(getattr(bpy.context.scene.plenoprop, setting))) + len(self.waiting) >= MOST_CLICKS:
            raise Refusal(f"A job takes at most {MOST_CLICKS} clicks of each kind. Take one back first.")
        if not self.process or self.process.poll() is not None:
            self.stop()
        self.start(root)
        self.waiting.append((root.name, setting))
        request = json.dumps({"origin": [*origin], "direction": [*direction], "photo": photo})
        if self.process and self.process.stdin:
            with suppress(OSError):  # `pump` tells why it has ended
                self.process.stdin.write(f"{request}\n".encode())
                self.process.stdin.flush()

    def take(self, answer: dict[str, Any]) -> None:
        name, setting = self.waiting.pop(0)
        if "refusal" in answer:
            raise Refusal(answer["refusal"])
        if root := bpy.data.objects.get(name):
            panel = bpy.context.scene.plenoprop
            click = answer["click"]
            for other in COLOURS:
                remove_click(panel, other, click)
            setattr(panel, setting, "; ".join([*split_clicks(getattr(panel, setting)), click]))
            show_selection(root, setting, click, np.frombuffer(base64.b64decode(answer["points"]), "<f4"))

    def pump(self) -> None:
        """Takes the next answer, if it is whole. The log holds the program's errors too."""
        ended = not self.process or self.process.poll() is not None
        with self.log.open("rb") as stream:
            stream.seek(self.read_bytes)
            line = stream.readline()
        if line.endswith(b"\n"):
            self.read_bytes += len(line)
            if line.startswith((b'{"click"', b'{"refusal"')):
                self.take(json.loads(line))
        elif ended:
            self.waiting.clear()
            last_logged = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise Refusal(f"The click could not be answered. {last_logged.removeprefix('plenoprop: ')[:300]}")

    def wait(self) -> None:
        while self.waiting:
            time.sleep(PUMP_SECONDS / 5)
            self.pump()

    def tick(self) -> float | None:
        if time.monotonic() - self.last_used > IDLE_SECONDS:
            self.end_process()
            return None
        if count := len(self.waiting):
            try:
                self.pump()
            except Refusal as refusal:
                job.ending = Refused(str(refusal))
            if len(self.waiting) < count:
                job.redraw()
                with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
                    bpy.ops.ed.undo_push(message="Plenoprop click")
        return PUMP_SECONDS

    def end_process(self) -> None:
        if self.process:
            self.process.kill()
            with suppress(OSError):
                self.process.communicate()
        self.process = self.folder = None
        self.read_bytes = 0
        self.waiting.clear()

    def stop(self) -> None:
        self.end_process()
        if bpy.app.timers.is_registered(self.timer):
            bpy.app.timers.unregister(self.timer)


selector = Selector()
