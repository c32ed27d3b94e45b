"""Runs one job through Python, a server or the add-on, and prints how long its caller waited.

    in_door.py python|server|ADDON.zip GOAL SOURCE TARGET SETTINGS_AS_JSON

The add-on needs `bpy`'s Python. Starting Blender, or the server, is not timed.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

FUNCTIONS = {  # where the Python function's name is not the command's
    "poses": "solve_poses",
    "train": "train_field",
    "render": "render_views",
    "mesh": "mesh_field",
    "cutout": "cut_out",
}


def settings_for(goal: str, given: dict[str, Any]) -> Any:
    module = importlib.import_module("plenoprop.protocol.settings")
    settings_class = getattr(module, f"{goal.title()}Settings", module.Settings)
    return settings_class(**given)


def in_python(goal: str, source: Path, target: Path, given: dict[str, Any]) -> float:
    began = time.perf_counter()
    function = getattr(importlib.import_module("plenoprop"), FUNCTIONS.get(goal, goal))
    paths = [source] if goal == "evaluate" else [source, target]
    function(*paths, settings_for(goal, given))
    return time.perf_counter() - began


def on_server(goal: str, source: Path, target: Path, given: dict[str, Any]) -> float:
    from plenoprop.protocol.client import Client, read_ticket
    from plenoprop.protocol.events import Done

    with tempfile.TemporaryDirectory() as state:
        ticket = Path(state, "ticket.json")
        command = [os.environ["PLENOPROP_BACKEND"], "serve", "--attached", "--state", state]
        with subprocess.Popen(command, stdin=subprocess.PIPE):
            while not ticket.exists():
                time.sleep(0.02)
            began = time.perf_counter()
            with Client(read_ticket(ticket)) as client:
                client.submit(source, target, settings_for(goal, given), goal)
                while client.jobs:
                    events = client.events(wait=0.1)
            _, ending = events[-1]
            if not isinstance(ending, Done):
                sys.exit(str(ending))
            return time.perf_counter() - began


def in_addon(archive: str, goal: str, source: Path, target: Path, given: dict[str, Any]) -> float:
    """Until the result is in the scene."""
    addon = importlib.import_module("in_blender").install(archive)

    def import_result(done: Any) -> None:
        if goal == "cutout":
            addon.importers.cutouts.import_cutouts([target.parent / name for name in done.files], "cut", False, None)
        elif goal != "render":
            addon.importers.import_job(target)

    began = time.perf_counter()
    settings = settings_for(goal, given)
    if isinstance(settings, addon.command.Settings):
        settings = addon.command.with_backgrounds(settings)
    addon.running.job.start(goal, source, target, settings, import_result)
    ending = addon.running.job.wait(lambda event: None)
    if ending.status:
        sys.exit(ending.text)
    return time.perf_counter() - began


if __name__ == "__main__":
    interface, goal, source, target, given = sys.argv[1:]
    invocation = (goal, Path(source), Path(target), json.loads(given))
    if interface == "python":
        seconds = in_python(*invocation)
    elif interface == "server":
        seconds = on_server(*invocation)
    else:
        seconds = in_addon(interface, *invocation)
    print("FOUND", seconds, flush=True)
    os._exit(0)  # bpy can hang on a normal exit
