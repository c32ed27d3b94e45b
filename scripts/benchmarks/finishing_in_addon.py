"""Times a click and a rebake through the add-on, cold and as the Repair section warms them. Run it with `bpy`."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import bpy
from mathutils import Vector

from in_blender import install, leave

WARMING_SECONDS = 15  # that the artist spends on an edit


def timed(function: Callable[..., object], log: list[float]) -> Callable[..., object]:
    def wrapper(*arguments: Any, **options: Any) -> object:
        began = time.perf_counter()
        result = function(*arguments, **options)
        log.append(time.perf_counter() - began)
        return result

    return wrapper


def cut_off_top(prop: bpy.types.Object) -> None:
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.bisect(plane_co=(0, 0, 0.9 * prop.dimensions.z), plane_no=(0, 0, 1), clear_outer=True)


if __name__ == "__main__":
    addon = install(sys.argv[1])
    job = addon.running.job
    selector = addon.selecting.selector
    clicks: list[float] = []
    rebakes: list[float] = []
    pumps: list[float] = []
    imports: list[float] = []
    job.pump = timed(job.pump, pumps)
    job.run_callback = timed(job.run_callback, imports)
    selector.pump = timed(selector.pump, pumps)
    bpy.ops.plenoprop.import_job(directory=sys.argv[2])
    root = bpy.context.scene.plenoprop.root

    for camera in addon.importers.with_role(root, "camera")[:2]:
        aim = Vector((0, 0, bpy.context.object.dimensions.z / 2))
        click = timed(bpy.ops.plenoprop.click_thing, clicks)
        click(setting="drop", origin=camera.location, direction=aim - camera.location)
    for warm in (False, True):
        if warm:
            job.warm_up()
            time.sleep(WARMING_SECONDS)
        cut_off_top(bpy.context.object)
        timed(bpy.ops.plenoprop.rebake, rebakes)()
    found = {"click": clicks[::-1], "rebake": rebakes[::-1], "pump": [1000 * max(pumps), 1000 * max(imports)]}
    print("FOUND", json.dumps(found))
    leave(0)
