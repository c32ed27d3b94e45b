"""What has to be done to a scan before its export is what the panel, or the command line, asks for."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import bpy

from plenoprop.jobfolder.folder import JobFolder
from plenoprop.jobfolder.result import Result, is_same
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.notation import read_measure
from plenoprop.protocol.settings import Settings

from .paths import resolved
from .properties import taken
from .scans import FOLDER, SETTINGS, folder_of

BY_EXPORT = ("size", "size_of", "lods", "collision")
BY_JOB = ("triangles", "texture", "delight", "region", "keep", "floor")


def made_with(root: bpy.types.Object) -> dict[str, Any] | None:
    """A scan that 0.3.0 imported leaves it to its job to say."""
    if SETTINGS in root:
        return asdict(Settings()) | json.loads(root[SETTINGS])
    result = JobFolder(folder_of(root)).result()
    return result.report["settings"] if result else None


def panel_is_for(scene: bpy.types.Scene, root: bpy.types.Object) -> bool:
    panel = scene.plenoprop
    if not panel.capture.strip():
        return True
    out = panel.folders()[1]
    return bool(
        out == resolved(root[FOLDER]) or out == folder_of(root)
    )  # the first reads no file, and panels redraw often


def asked_in_panel(scene: bpy.types.Scene, root: bpy.types.Object) -> dict[str, Any]:
    """Nothing, if it is set to another job. With no capture, it asks only for what has been touched."""
    panel = scene.plenoprop
    if not panel_is_for(scene, root):
        return {}
    if panel.capture.strip():
        return {name: getattr(panel.request()[2], name) for name in BY_EXPORT + BY_JOB}
    return {name: getattr(taken(Settings, panel), name) for name in BY_EXPORT + BY_JOB if panel.is_property_set(name)}


def changes(asked: dict[str, Any], made: dict[str, Any]) -> set[str]:
    return {name for name in asked if not is_same(asked[name], made[name])}


def needs_job(asked: dict[str, Any], made: dict[str, Any]) -> bool:
    """A length between two points is measured in the job's frame, or its photos."""
    between_points = bool(read_measure((made | asked)["size_of"]).ends)
    return not changes(asked, made).isdisjoint(BY_JOB + ("size", "size_of") * between_points)


def rerun_of(result: Result, asked: dict[str, Any]) -> tuple[Path, Settings]:
    """The capture and the settings that change a finished job no further than is asked."""
    settings, written = result.settings(), bpy.context.scene.plenoprop.capture
    if Path(settings.retopology).is_relative_to(Path(bpy.app.tempdir).resolve()):  # Bake onto Selected's
        settings = replace(settings, retopology="")
    try:
        capture = result.origin.needed_capture(result.job, "Choose their new place as the Capture.")
    except Refusal:
        if not written.strip() or not result.origin.is_at(capture := bpy.context.scene.plenoprop.folders()[0]):
            raise
    return capture, replace(settings, **asked)
