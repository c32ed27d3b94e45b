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

from .importers import ledger, with_role
from .paths import resolved
from .properties import settings_from
from .scans import FOLDER, SETTINGS, folder_of, require_result

EXPORT_SETTINGS = ("size", "size_of", "lods", "collision")  # an export applies these by itself
# These need the job to run again.
JOB_SETTINGS = ("triangles", "texture", "delight", "topology", "region", "keep", "floor", "pick", "drop", "skip")


def made_with(root: bpy.types.Object) -> dict[str, Any] | None:
    """A scan that 0.3.0 imported leaves it to its job to say."""
    if SETTINGS in root:
        return asdict(Settings()) | json.loads(root[SETTINGS])
    result = JobFolder(folder_of(root)).result()
    return asdict(Settings()) | result.report["settings"] if result else None


def panel_is_for(scene: bpy.types.Scene, root: bpy.types.Object) -> bool:
    panel = scene.plenoprop
    if not panel.capture.strip():
        return True
    out = panel.job_folder()
    if out == resolved(root[FOLDER]):  # this reads no file, and panels redraw often
        return True
    return bool(out == folder_of(root))


def require_panel_job(scene: bpy.types.Scene, root: bpy.types.Object) -> Result:
    result = require_result(root)
    if scene.plenoprop.job_folder() != result.job:
        raise Refusal(f"The panel is set to another job than {root.name}'s. Import its folder first.")
    return result


def require_unedited(scene: bpy.types.Scene) -> None:
    if scene.plenoprop.edited:
        raise Refusal(
            "The prop is your edit, which a change to the scan would not reach. Go back to its scanned shape."
        )


def require_baked(root: bpy.types.Object) -> None:
    """Before a job replaces the prop."""
    if not ledger.untouched(root).issuperset(with_role(root, "prop")):
        raise Refusal("That makes the prop afresh, without your changes to it. Press Rebake Edited Prop first.")


def requested_in_panel(scene: bpy.types.Scene, root: bpy.types.Object) -> dict[str, Any]:
    """Nothing, if it is set to another job. With no capture, it asks only for what has been touched."""
    panel = scene.plenoprop
    if not panel_is_for(scene, root):
        return {}
    names = EXPORT_SETTINGS + JOB_SETTINGS
    if panel.capture.strip():
        _, _, settings = panel.request()
        return {name: getattr(settings, name) for name in names}
    return {name: getattr(settings_from(Settings, panel), name) for name in names if panel.is_property_set(name)}


def changed_names(requested: dict[str, Any], made: dict[str, Any]) -> set[str]:
    return {name for name in requested if not is_same(requested[name], made[name])}


def needs_job(requested: dict[str, Any], made: dict[str, Any]) -> bool:
    """A length between two points is measured in the job's frame, or its photos."""
    job_settings = set(JOB_SETTINGS)
    if read_measure((made | requested)["size_of"]).ends:
        job_settings |= {"size", "size_of"}
    return not changed_names(requested, made).isdisjoint(job_settings)


def rerun_request(result: Result, requested: dict[str, Any]) -> tuple[Path, Settings]:
    """The capture and the settings that change a finished job no further than is asked."""
    settings = result.settings()
    panel = bpy.context.scene.plenoprop
    if Path(settings.retopology).is_relative_to(Path(bpy.app.tempdir).resolve()):  # Bake onto Selected's
        settings = replace(settings, retopology="")
    if panel.edited and not settings.retopology and panel.job_folder() == result.job:  # the job forgot it for that
        settings = replace(settings, edited=str(resolved(panel.edited)))
    try:
        capture = result.origin.needed_capture(result.job, "Choose their new place as the Capture.")
    except Refusal:
        if not panel.capture.strip():
            raise
        capture = panel.capture_path()
        if not result.origin.is_at(capture):
            raise
    return capture, replace(settings, **requested)
