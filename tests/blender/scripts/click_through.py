"""In a real window: opens the panel, and writes down what it shows while the test clicks its buttons."""

import json
import sys
import traceback
from pathlib import Path

import bpy
from bl_ext.user_default.plenoprop import importers, overlay, panels, running
from bpy_extras.view3d_utils import location_3d_to_region_2d

folder = Path(sys.argv[-2])
fields = json.loads(sys.argv[-1])
bpy.context.preferences.view.show_splash = False
bpy.data.batch_remove([bpy.data.objects["Camera"], bpy.data.objects["Light"]])
for name, value in fields.items():
    setattr(bpy.context.scene.plenoprop, name, value)
bpy.app.timers.register(lambda: bpy.ops.ed.undo_push(message="Start") and None)
state = {"ticks": 0, "draws": 0}
panels.MainPanel.append(lambda panel, context: state.update(draws=state["draws"] + 1))


def part(role):
    return importers.with_role(bpy.context.scene.plenoprop.root, role)[0]


def pixel_of(point):
    region = next(region for region in bpy.context.area.regions if region.type == "WINDOW")
    x, y = location_3d_to_region_2d(region, region.data, point)
    return bpy.context.window.x + region.x + x, bpy.context.window.y + region.y + y


def write_state():
    (folder / "state.partial").write_text(json.dumps(state))
    (folder / "state.partial").replace(folder / "state.json")
    return 0.1


def tick():
    window = bpy.context.window_manager.windows[0]
    area = next((area for area in window.screen.areas if area.type == "VIEW_3D"), None)
    if not area:
        state["ticks"] += 1
        return write_state()
    area.spaces.active.show_region_ui = True
    sidebar = next(region for region in area.regions if region.type == "UI")
    job = running.job
    if state["ticks"] > 5 and not state["draws"]:
        sidebar.active_panel_category = "Plenoprop"
        sidebar.tag_redraw()
    state.update(
        ticks=state["ticks"] + 1,
        sidebar=[window.x + sidebar.x + sidebar.width // 2, window.y + sidebar.y + sidebar.height],
        stage=job.progress and job.progress.stage,
        previewing=bool(job.previews),
        camera=area.spaces.active.camera and area.spaces.active.camera.name,
        colouring=area.spaces.active.shading.color_type,
        marks=[[*mark] for mark in overlay.marks],
        running=bool(job.session),
        ending=job.ending and [type(job.ending).__name__, job.ending.text],
        objects=sorted(obj.name for obj in bpy.data.objects if obj.type == "MESH" and obj.parent),
    )
    script = folder / "order.py"
    if script.exists():
        code = script.read_text()
        script.unlink()
        with bpy.context.temp_override(window=window, area=area):
            try:
                exec(code, globals())
            except Exception:  # the timer must live on; the test finds this in the log
                traceback.print_exc()
    return write_state()


bpy.app.timers.register(tick)
