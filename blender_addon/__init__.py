"""Plenoprop's Blender extension. Of the `plenoprop` package it uses the protocol, the job folder and the card check."""

import atexit
from typing import Any

import bpy

from . import command, overlay, panels, photo_list, preferences, properties, region_box, saving
from .command import process
from .installing import installer
from .operators import bake, clicking, cutouts, export, jobs, measuring, placing, viewing
from .running import job
from .selecting import selector

__all__ = ["process", "register", "unregister"]

CLASSES = (
    preferences.Preferences,
    preferences.SetUp,
    preferences.Doctor,
    preferences.CancelSetup,
    photo_list.PhotoEntry,
    photo_list.PhotoList,
    properties.JobSettings,
    properties.CutoutFields,
    jobs.Reconstruct,
    jobs.Cancel,
    jobs.Enough,
    jobs.ImportJob,
    jobs.Drop,
    jobs.DropHandler,
    jobs.OpenReport,
    jobs.ClearSetting,
    clicking.ClickThing,
    clicking.RemoveClick,
    measuring.Measure,
    measuring.SetLength,
    measuring.ClickFloor,
    measuring.SetFloor,
    measuring.SaveSheet,
    region_box.RegionHandles,
    placing.AddRegion,
    placing.ApplyPlacement,
    viewing.LookThrough,
    viewing.ViewField,
    viewing.RenderField,
    bake.Rebake,
    bake.RevertEdit,
    bake.BakeOnto,
    export.Export,
    export.AddToLibrary,
    cutouts.PickCutouts,
    cutouts.MakeCutouts,
    *panels.PANELS,
)
DRAWINGS = overlay.draw_clouds, overlay.draw_marks, region_box.draw_cut
handles: dict[str, Any] = {}


@bpy.app.handlers.persistent
def reset_job(*_args: Any) -> None:
    job.reset()
    selector.stop()
    photo_list.forget_thumbnails()


def stop_processes() -> None:
    """Blender's own data is gone by the time that Python exits."""
    if job.session:
        job.session.close()
    installer.stop()
    selector.end_process()
    job.close_standby()


def register() -> None:
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.Scene.plenoprop = bpy.props.PointerProperty(type=properties.JobSettings)
    bpy.types.Scene.plenoprop_cutout = bpy.props.PointerProperty(type=properties.CutoutFields)
    bpy.app.handlers.load_pre.append(reset_job)
    for event, handler in saving.HANDLERS.items():
        getattr(bpy.app.handlers, event).append(handler)
    handles["command"] = bpy.utils.register_cli_command("plenoprop", command.main)
    for drawing in DRAWINGS:
        handles[drawing.__name__] = bpy.types.SpaceView3D.draw_handler_add(drawing, (), "WINDOW", "POST_VIEW")
    atexit.register(stop_processes)


def unregister() -> None:
    reset_job()
    installer.stop()
    if bpy.app.timers.is_registered(installer.timer):
        bpy.app.timers.unregister(installer.timer)
    atexit.unregister(stop_processes)
    for drawing in DRAWINGS:
        bpy.types.SpaceView3D.draw_handler_remove(handles.pop(drawing.__name__), "WINDOW")
    overlay.batches.clear()
    region_box.batches.clear()
    region_box.cut_shader.cache_clear()
    bpy.utils.unregister_cli_command(handles.pop("command"))
    bpy.app.handlers.load_pre.remove(reset_job)
    for event, handler in saving.HANDLERS.items():
        getattr(bpy.app.handlers, event).remove(handler)
    del bpy.types.Scene.plenoprop, bpy.types.Scene.plenoprop_cutout
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)
