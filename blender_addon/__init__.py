"""Plenoprop's Blender extension. Of the `plenoprop` package it uses the protocol, the job folder and the card check."""

import atexit
from typing import Any

import bpy

from . import command, overlay, panels, preferences, properties, saving
from .command import process
from .installing import installer
from .operators import bake, cutouts, export, jobs, placing, viewing
from .running import job

__all__ = ["process", "register", "unregister"]

CLASSES = (
    preferences.Preferences,
    preferences.SetUp,
    preferences.Doctor,
    preferences.CancelSetup,
    properties.JobSettings,
    properties.CutoutFields,
    jobs.Reconstruct,
    jobs.Cancel,
    jobs.Enough,
    jobs.ImportJob,
    jobs.Drop,
    jobs.DropHandler,
    jobs.OpenReport,
    placing.AddRegion,
    placing.ApplyPlacement,
    viewing.LookThrough,
    viewing.ViewField,
    viewing.RenderField,
    bake.BakeOnto,
    export.Export,
    cutouts.MakeCutouts,
    panels.MainPanel,
    panels.ScanPanel,
    panels.PhotosPanel,
    panels.PlacePanel,
    panels.AssetPanel,
    panels.JobPanel,
    panels.CutoutPanel,
)
handles: dict[str, Any] = {}


@bpy.app.handlers.persistent
def reset_job(*_args: Any) -> None:
    job.reset()


def stop_processes() -> None:
    """Blender's own data is gone by the time that Python exits."""
    if job.session:
        job.session.close()
    installer.stop()


def register() -> None:
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.Scene.plenoprop = bpy.props.PointerProperty(type=properties.JobSettings)
    bpy.types.Scene.plenoprop_cutout = bpy.props.PointerProperty(type=properties.CutoutFields)
    bpy.app.handlers.load_pre.append(reset_job)
    for event, handler in saving.HANDLERS.items():
        getattr(bpy.app.handlers, event).append(handler)
    handles["command"] = bpy.utils.register_cli_command("plenoprop", command.main)
    handles["clouds"] = bpy.types.SpaceView3D.draw_handler_add(overlay.draw_clouds, (), "WINDOW", "POST_VIEW")
    atexit.register(stop_processes)


def unregister() -> None:
    job.reset()
    installer.stop()
    if bpy.app.timers.is_registered(installer.timer):
        bpy.app.timers.unregister(installer.timer)
    atexit.unregister(stop_processes)
    bpy.types.SpaceView3D.draw_handler_remove(handles.pop("clouds"), "WINDOW")
    overlay.batches.clear()
    bpy.utils.unregister_cli_command(handles.pop("command"))
    bpy.app.handlers.load_pre.remove(reset_job)
    for event, handler in saving.HANDLERS.items():
        getattr(bpy.app.handlers, event).remove(handler)
    del bpy.types.Scene.plenoprop, bpy.types.Scene.plenoprop_cutout
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)
