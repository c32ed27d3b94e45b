"""Baking onto the artist's own mesh, exporting for an engine, and cut-outs."""

import tempfile
from dataclasses import replace
from pathlib import Path

import bpy

from plenoprop.jobfolder import files
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done
from plenoprop.protocol.settings import CutoutSettings

from ..exporting import ENGINES, SUFFIXES, baked_copy, check_export, export_scan, scratch_objects
from ..importers import all_or_nothing, import_job, ledger, with_role
from ..importers.cutouts import import_cutouts
from ..importers.prop import import_glb
from ..paths import resolved
from ..placing import in_scan
from ..properties import taken
from ..running import job
from ..scans import FOLDER, current_scan, folder_of, needed_result, needed_scan
from ..updating import asked_in_panel, made_with, needs_job, rerun_of
from .base import Action, Choosing, launch
from .jobs import with_backgrounds


class BakeOnto(Action):
    bl_idname, bl_label = "plenoprop.bake_onto", "Bake onto Selected"
    bl_description = "Texture the active mesh from the photos, where it stands on the scan. It needs UVs"

    def act(self, context: bpy.types.Context) -> None:
        root, mesh, own = needed_scan(context), context.view_layer.objects.active, context.scene.plenoprop
        if not mesh or mesh.type != "MESH" or not mesh.select_get():
            raise Refusal("No mesh is selected. Select your own, standing on the scan.")
        if not mesh.data.uv_layers:
            raise Refusal(f"{mesh.name} has no UVs. Unwrap it first.")
        result = needed_result(root)
        folder, (capture, settings) = result.job, rerun_of(result, {"texture": own.texture, "delight": own.delight})
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        file, name = Path(tempfile.mkdtemp(dir=bpy.app.tempdir), "mesh.obj"), mesh.name
        with scratch_objects([]):
            baked_copy(mesh, "mesh", in_scan(mesh, root))
            bpy.ops.wm.obj_export(
                filepath=str(file), export_selected_objects=True, export_materials=False, export_triangulated_mesh=True
            )

        def dress(done: Done) -> None:
            if not (target := bpy.data.objects.get(name)):
                raise Refusal(f"{name} has left the scene. Its maps are in {folder / files.PROP}.")
            with all_or_nothing(folder):
                (baked,) = import_glb(folder / files.PROP)
            target.data.materials.clear()
            target.data.materials.append(baked.active_material)
            bpy.data.batch_remove([baked, baked.data])
            target.select_set(True)
            bpy.context.view_layer.objects.active = target

        launch("reconstruct", capture, folder, replace(settings, retopology=str(file), lods=0), dress)


def export_as_shown(scene: bpy.types.Scene, root: bpy.types.Object, target: Path, engine: str) -> None:
    """If the panel asks for another mesh or other maps, the job runs first."""
    check_export(root, target)
    asked, made = asked_in_panel(scene, root), made_with(root)

    def export(scan: bpy.types.Object) -> None:
        export_scan(scan, target, engine, asked)
        if not job.session:
            job.ending = Done(f"Exported {target.name}.", [target.name])

    if not made or not needs_job(asked, made):
        job.remarks = job.remarks if job.session else []
        return export(root)
    if not ledger.untouched(root).issuperset(with_role(root, "prop")):
        raise Refusal(
            "The panel asks for another mesh or other maps, which would not have your edits to the prop. "
            "Set it back, or press Reconstruct first."
        )
    result = needed_result(root)
    capture, settings = rerun_of(result, asked)
    return launch(
        "reconstruct", capture, result.job, with_backgrounds(settings), lambda done: export(import_job(result.job))
    )


class Export(Choosing):
    bl_idname, bl_label = "plenoprop.export", "Export Prop"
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
        self.filepath = (scan.name if (scan := current_scan(context)) else "prop") + SUFFIXES[self.engine]
        return super().invoke(context, event)

    def act(self, context: bpy.types.Context) -> None:
        export_as_shown(context.scene, needed_scan(context), resolved(self.filepath), self.engine)


class CutOut(Action):
    bl_idname, bl_label = "plenoprop.cut_out", "Make Cut-outs"
    bl_description = "Turn the masked things in the image into textured sheets. A folder of frames becomes an animation"

    def act(self, context: bpy.types.Context) -> None:
        own = context.scene.plenoprop_cutout
        if not own.image.strip():
            raise Refusal("No image is chosen. Choose a picture, or a folder of numbered frames.")
        image, settings, folder = (
            resolved(own.image),
            taken(CutoutSettings, own),
            Path(tempfile.mkdtemp(dir=bpy.app.tempdir)),
        )

        def bring_in(done: Done) -> None:
            scans = (member for member in bpy.context.scene.objects if FOLDER in member)
            scan = next((member for member in scans if str(folder_of(member)) == settings.vertices), None)
            import_cutouts([folder / name for name in done.files], image.stem, image.is_dir(), scan)

        launch("cutout", image, folder / "sheets.glb", settings, bring_in)
