"""A scan in the scene: what its parent remembers of its job, and the way back to that job."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

from plenoprop.jobfolder import places
from plenoprop.jobfolder.folder import JobFolder
from plenoprop.jobfolder.migrations import with_topics
from plenoprop.jobfolder.result import Result
from plenoprop.protocol.errors import Refusal

from .paths import resolved

# Custom properties of a scan's parent.
FOLDER = "plenoprop_folder"
FRAME = "plenoprop_frame"  # world_from_solve
SOLVE = "plenoprop_solve"
VERDICT = "plenoprop_verdict"
FLOOR = "plenoprop_floor"
SETTINGS = "plenoprop_settings"  # those that its prop was made with, less paths


def current_scan(context: bpy.types.Context) -> bpy.types.Object | None:
    """The parent of the scan that the active object belongs to, or else of the last one imported."""
    obj = context.view_layer.objects.active
    while obj and FOLDER not in obj:
        obj = obj.parent
    root = obj or context.scene.plenoprop.root
    return root if root and root.users_collection else None


def require_scan(context: bpy.types.Context) -> bpy.types.Object:
    root = current_scan(context)
    if not root:
        raise Refusal("There is no scan in the scene yet. Run a job, or import a finished one.")
    return root


def folder_of(root: bpy.types.Object) -> Path:
    """Where its job is, if that has been moved up or down against the .blend; failing that, where it was."""
    stated = resolved(root[FOLDER])
    if not JobFolder(stated).record() and bpy.data.filepath:
        start = Path(bpy.data.filepath).resolve().parent / "_"
        for folder in places.candidates([places.portable(stated, start)], start):
            with suppress(Refusal):
                result = JobFolder(folder).result()
                if result and result.report.get("solve_key") == root.get(SOLVE):
                    return folder.resolve()
    return stated


def require_result(root: bpy.types.Object) -> Result:
    folder = folder_of(root)
    result = JobFolder(folder).result()
    if not result:
        raise Refusal(f"{folder} no longer holds the scan's job. If it has been moved, press Import Finished Job.")
    return result


def find_scan(scene: bpy.types.Scene, result: Result) -> bpy.types.Object | None:
    """The parent of the job's earlier import, even if the job has been moved since."""
    folders = {}
    for obj in scene.objects:
        if FOLDER in obj:
            with suppress(Refusal):
                folders[obj] = folder_of(obj)
    here = [root for root, folder in folders.items() if folder == result.job]
    lost = [root for root, folder in folders.items() if not folder.exists()]
    moved = [root for root in lost if root.get(SOLVE) == result.report.get("solve_key")]
    return next(iter(here or moved), None)


def verdict_of(root: bpy.types.Object) -> dict[str, Any]:
    return with_topics(json.loads(root[VERDICT]))
