"""Times the add-on's import beside Blender's glTF importer, and its pump during a job. Run it with `bpy`'s Python."""

import json
import sys
import time
from pathlib import Path

import bpy

from in_blender import install, leave

if __name__ == "__main__":
    addon = install(sys.argv[1])
    job, heavy, capture, out = map(Path, sys.argv[2:])

    began = time.perf_counter()
    bpy.ops.import_scene.gltf(filepath=str(heavy), loglevel=30)
    gltf_seconds = time.perf_counter() - began

    began = time.perf_counter()
    addon.importers.import_job(job)
    addon_seconds = time.perf_counter() - began

    running = addon.running.job
    running.start("reconstruct", capture, out, addon.command.Settings(quality="draft", seconds=10), lambda done: None)
    running.session.previews = True
    longest_pump = 0.0
    while running.session:
        time.sleep(running.poll_interval())
        began = time.perf_counter()
        running.pump()
        longest_pump = max(longest_pump, time.perf_counter() - began)
    print("FOUND", json.dumps([addon_seconds, gltf_seconds, longest_pump]))
    leave(running.ending.status)
