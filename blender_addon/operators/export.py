"""Exporting for an engine or an asset library, as the panel asks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done

from ..exporting import ENGINES, SUFFIXES, check_export, export_scan
from ..importers import import_job, leave_edit_mode, ledger, with_role
from ..library import file_in_library, library_file
from ..paths import resolved
from ..running import job
from ..scans import current_scan, require_result, require_scan
from ..updating import made_with, needs_job, requested_in_panel, rerun_request
from .base import Action, FileAction, launch
from .jobs import with_backgrounds

Writer = Callable[[bpy.types.Object, dict[str, Any]], None]  # it takes a scan's parent, and the settings to apply


def write_as_shown(scene: bpy.types.Scene, root: bpy.types.Object, target: Path, write: Writer) -> None:
    """If the panel asks for another mesh or other maps, the job runs first."""
    leave_edit_mode()
    requested = requested_in_panel(scene, root)
    made = made_with(root)

    def export(scan: bpy.types.Object) -> None:
        write(scan, requested)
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
            "Set it back, or press Rebake Edited Prop first."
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
        root = require_scan(context)
        target = resolved(self.filepath)
        engine = self.engine
        check_export(root, target)
        write_as_shown(context.scene, root, target, lambda scan, asked: export_scan(scan, target, engine, asked))


library_items: list[tuple[str, str, str]] = []  # Blender does not keep the texts of a drop-down that is made on demand


def list_libraries(operator: Any, context: bpy.types.Context) -> list[tuple[str, str, str]]:
    libraries = bpy.context.preferences.filepaths.asset_libraries
    library_items[:] = [(library.path, library.name, library.path) for library in libraries if library.path]
    return library_items


class AddToLibrary(Action):
    bl_idname = "plenoprop.add_to_library"
    bl_label = "Add to Asset Library"
    bl_description = "File the prop in one of your asset libraries, with a preview"

    library: bpy.props.EnumProperty(name="Library", description="One of the preferences'", items=list_libraries)
    directory: bpy.props.StringProperty(
        name="Folder", description="In place of that", subtype="DIR_PATH", options={"HIDDEN", "SKIP_SAVE"}
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if len(list_libraries(self, context)) > 1:
            return context.window_manager.invoke_props_dialog(self)
        return self.execute(context)

    def act(self, context: bpy.types.Context) -> None:
        if not self.directory and not list_libraries(self, context):
            raise Refusal("There is no asset library. Add one under File Paths, in Blender's preferences.")
        root = require_scan(context)
        target = library_file(root, resolved(self.directory or self.library))
        write_as_shown(context.scene, root, target, lambda scan, asked: file_in_library(scan, target, asked))
