"""A real Blender window on an X display, driven by the mouse and the keyboard."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from programs import until

SCREEN = (1500, 950)


class Window:
    def __init__(self, blender, display, folder, fields):
        self.folder = folder
        self.environment = os.environ | blender.variables | {"DISPLAY": display}
        script = Path(__file__).with_name("blender") / "scripts" / "click_through.py"
        arguments = ["-p", "0", "0", *map(str, SCREEN), "--python", script]
        with (folder / "log").open("w") as log:
            command = [blender.path, *arguments, "--", folder, json.dumps(fields)]
            self.process = psutil.Popen(command, env=self.environment, stdout=log, stderr=log)

    def state(self):
        path = self.folder / "state.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def wait_for_redraw(self):
        ticks = self.state()["ticks"]
        until(lambda: self.state()["ticks"] > ticks + 3)

    def xdotool(self, *actions):
        for action in actions:
            subprocess.run(["xdotool", *map(str, action)], env=self.environment, check=True)
            self.wait_for_redraw()

    def point_at(self, x, y):
        """From the screen's bottom left, as Blender counts."""
        self.xdotool(["mousemove", round(x) - 2, SCREEN[1] - 1 - round(y)], ["mousemove_relative", 2, 0])

    def click(self, below, aside=-10):
        """In the sidebar, from the middle of its top."""
        x, top = self.state()["sidebar"]
        self.point_at(x + aside, top - below)
        self.xdotool(["click", 1])

    def pixel_of(self, point):
        """`point` is an expression for a place in the scene."""
        return self.evaluate(f"pixel_of({point})")

    def click_on(self, point):
        self.point_at(*self.pixel_of(point))
        self.xdotool(["click", 1])

    def drag(self, start, end):
        self.point_at(*self.pixel_of(start))
        pixel = self.pixel_of(end)
        self.xdotool(["mousedown", 1], ["mousemove_relative", 0, 4])
        self.point_at(*pixel)
        self.xdotool(["mouseup", 1])

    def evaluate(self, expression):
        self.run_python(f"state['value'] = {expression}")
        self.wait_for_redraw()
        return self.state()["value"]

    @contextmanager
    def running_a_job(self):
        self.run_python("running.job.ending = None")
        self.wait_for_redraw()
        yield
        until(lambda: self.state()["ending"], 400)
        self.wait_for_redraw()
        assert self.state()["ending"][0] == "Done", self.state()["ending"]

    def screenshot(self, name):
        self.wait_for_redraw()
        subprocess.run(["xwd", "-root", "-out", self.folder / f"{name}.xwd"], env=self.environment, check=True)

    def run_python(self, code):
        (self.folder / "order.partial").write_text(code)
        (self.folder / "order.partial").replace(self.folder / "order.py")
        until(lambda: not (self.folder / "order.py").exists())
