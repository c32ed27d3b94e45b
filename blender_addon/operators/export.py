"""Exporting for an engine, as the panel asks."""

from pathlib import Path

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done

from ..exporting import ENGINES, SUFFIXES, check_export, export_scan
from ..importers import import_job, ledger, with_role
from ..paths import resolved
from ..running import job
from ..scans import current_scan, require_result, require_scan
from ..updating import made_with, needs_job, requested_in_panel, rerun_request
from .base import FileAction, launch
from .jobs import with_backgrounds


def export_as_shown(scene: bpy.types.Scene, root: bpy.types.Object, target: Path, engine: str) -> None:
    """If the panel asks for another mesh or other maps, the job runs first."""
    check_export(root, target)
    requested = requested_in_panel(scene, root)
    made = made_with(root)

    def export(scan: bpy.types.Object) -> None:
        export_scan(scan, target, engine, requested)
        if not job.session:
            job.ending = Done(f"Exported {target.name}.", [target.name])

    if not made or not needs_job(requested, made):
        if not job.session:
            job.remarks = []
        export(root)
        return
    if not ledger.untouched(root).issuperset(with_role(root, "prop")):
        raise Refusal(
            "The panel asks for another mesh or other maps, which would not have your edits to the prop. "
            "Set it back, or press Reconstruct first."
        )
    result = require_result(root)
    capture, settings = rerun_request(result, requested)
    launch("reconstruct", capture, result.job, with_backgrounds(settings), lambda done: export(import_job(result.job)))


class Export(FileAction):
    bl_idname = "plenoprop.export"
    bl_label = "Export Prop"
    bl_description = "Export the prop at the size, levels of detail and collision that are set, under an engine's names"

    filepath: bpy.props.StringProperty(name="File", description="An .fbx or .glb file", subtype="FILE_PATH")
    check_existing: bpy.props.BoolProperty(
        name="Check", description="Warn of overwriting", default=True, options={"HIDDEN"}
    )
    engine: bpy.props.EnumProperty(
        name="Engine",
        description="Whose names to use",
        items=[(name, name.title(), text) for name, text in ENGINES.items()],
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        root = current_scan(context)
        stem = root.name if root else "prop"
        self.filepath = stem + SUFFIXES[self.engine]
        return super().invoke(context, event)

    def act(self, context: bpy.types.Context) -> None:
        export_as_shown(context.scene, require_scan(context), resolved(self.filepath), self.engine)
