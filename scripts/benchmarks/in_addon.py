"""Times the add-on's import beside Blender's glTF importer, and its pump during a job. Run it with `bpy`'s Python."""

import json
import sys
import time
from pathlib import Path

import bpy

from in_blender import install, leave

if __name__ == "__main__":
    addon, (job, heavy, capture, out) = install(sys.argv[1]), map(Path, sys.argv[2:])
    began = time.perf_counter()
    bpy.ops.import_scene.gltf(filepath=str(heavy), loglevel=30)
    theirs, began = time.perf_counter() - began, time.perf_counter()
    addon.importers.import_job(job)
    ours, running, longest = time.perf_counter() - began, addon.running.job, 0.0
    running.start("reconstruct", capture, out, addon.command.Settings(quality="draft", seconds=10), lambda done: None)
    running.session.previews = True
    while running.session:
        time.sleep(running.pause())
        began = time.perf_counter()
        running.pump()
        longest = max(longest, time.perf_counter() - began)
    print("FOUND", json.dumps([ours, theirs, longest]))
    leave(running.ending.status)
