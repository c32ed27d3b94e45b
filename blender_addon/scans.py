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

FOLDER = "plenoprop_folder"
FRAME = "plenoprop_frame"  # world_from_solve
SOLVE = "plenoprop_solve"
VERDICT = "plenoprop_verdict"
FLOOR = "plenoprop_floor"
SETTINGS = "plenoprop_settings"  # those that its prop was made with, less paths


def current_scan(context: bpy.types.Context) -> bpy.types.Object | None:
    """The parent of the scan that the active object belongs to, or else of the last one imported."""
    member = context.view_layer.objects.active
    while member and FOLDER not in member:
        member = member.parent
    root = member or context.scene.plenoprop.root
    return root if root and root.users_collection else None


def needed_scan(context: bpy.types.Context) -> bpy.types.Object:
    if not (root := current_scan(context)):
        raise Refusal("There is no scan in the scene yet. Run a job, or import a finished one.")
    return root


def folder_of(root: bpy.types.Object) -> Path:
    """Where its job is, if that has been moved up or down against the .blend; failing that, where it was."""
    stated = resolved(root[FOLDER])
    if not JobFolder(stated).record() and bpy.data.filepath:
        start = Path(bpy.data.filepath).resolve().parent / "_"
        for folder in places.candidates([places.portable(stated, start)], start):
            with suppress(Refusal):
                if (result := JobFolder(folder).result()) and result.report.get("solve_key") == root.get(SOLVE):
                    return folder.resolve()
    return stated


def needed_result(root: bpy.types.Object) -> Result:
    if not (result := JobFolder(folder := folder_of(root)).result()):
        raise Refusal(f"{folder} no longer holds the scan's job. If it has been moved, press Import Finished Job.")
    return result


def find_scan(scene: bpy.types.Scene, result: Result) -> bpy.types.Object | None:
    """The parent of the job's earlier import, even if the job has been moved since."""
    folders = {}
    for root in (member for member in scene.objects if FOLDER in member):
        with suppress(Refusal):
            folders[root] = folder_of(root)
    here = [root for root, folder in folders.items() if folder == result.job]
    lost = [root for root, folder in folders.items() if not folder.exists()]
    return next(iter(here or [root for root in lost if root.get(SOLVE) == result.report.get("solve_key")]), None)


def verdict_of(root: bpy.types.Object) -> dict[str, Any]:
    return with_topics(json.loads(root[VERDICT]))
