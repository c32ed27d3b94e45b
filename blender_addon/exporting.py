"""A scan's asset as each engine wants it: its names for levels of detail and collision, and its kind of file."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from plenoprop.jobfolder.outputs import Outputs
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.notation import read_measure

from .fbx import copy_without_paths
from .importers import all_data_blocks, leave_edit_mode, with_role
from .lod_and_collision import collision_hull, evaluated_mesh, halve, positions
from .maps import with_saved_maps
from .targets import inputs_of, open_outputs
from .units import in_metres, metres_per_unit

ENGINES = {
    "none": "The prop alone, under its own name",
    "unreal": "FBX with a LOD group, UCX_ collision, a DirectX normal map and a packed ORM map",
    "unity": "FBX with _LOD0, _LOD1 and so on, a _Collider, and a metallic-smoothness map",
    "godot": "GLB with -convcolonly collision. Godot makes its own levels of detail",
}
SUFFIXES = {"unreal": ".fbx", "unity": ".fbx", "godot": ".glb", "none": ".glb"}
# Godot deletes or converts a node whose name ends in one of these, whatever digits follow.
GODOT_HINT = re.compile(
    r"_(noimp|col|convcol|colonly|convcolonly|occ|occonly|navmesh|vehicle|wheel|rigid|loop|cycle|alpha|vcol)[\d_]*$",
    re.IGNORECASE,
)


def engine_names(engine: str, name: str, levels: int) -> tuple[list[str], str | None]:
    """Of each level of detail that goes out, and of the collision mesh."""
    if engine == "godot" and GODOT_HINT.search(name):
        name += "_prop"
    base = f"SM_{name}" if engine == "unreal" else name
    if levels > 1 and engine in ("unreal", "unity"):
        lod_names = [f"{base}_LOD{level}" for level in range(levels)]
    else:
        lod_names = [base]
    collider_names = {"unreal": f"UCX_{lod_names[0]}_00", "unity": f"{name}_Collider", "godot": f"{name}-convcolonly"}
    return lod_names, collider_names.get(engine)


@contextmanager
def scratch_objects(names: list[str]) -> Iterator[None]:
    """Whatever is made inside is removed afterwards. Objects that have these names are renamed meanwhile."""
    view_layer = bpy.context.view_layer
    before = all_data_blocks()
    renamed = {name: bpy.data.objects[name] for name in names if name in bpy.data.objects}
    selected = list(view_layer.objects.selected)
    for obj in renamed.values():
        obj.name = "lent"
    for obj in selected:
        obj.select_set(False)
    try:
        yield
    finally:
        bpy.data.batch_remove(all_data_blocks() - before)
        view_layer.update()  # until then it lists what was removed
        for name, obj in renamed.items():
            obj.name = name
        for obj in selected:
            obj.select_set(True)


def add_selected(name: str, mesh: bpy.types.Mesh | None) -> bpy.types.Object:
    obj = bpy.data.objects.new(name, mesh)
    bpy.context.scene.collection.objects.link(obj)
    obj.select_set(True)
    return obj


def evaluated_copy(obj: bpy.types.Object, name: str, matrix: Matrix) -> bpy.types.Object:
    """Selected, with its modifiers and `matrix` applied."""
    mesh = evaluated_mesh(obj)
    mesh.transform(matrix)
    if matrix.is_negative:
        mesh.flip_normals()
    return add_selected(name, mesh)


def export_scale(root: bpy.types.Object, prop: bpy.types.Object, requested: dict[str, Any]) -> Matrix:
    """To metres: the scan's own, or that at which the prop, as it now is, has the requested size."""
    bpy.context.view_layer.update()
    scale = Matrix.Diagonal((*root.matrix_world.to_scale() * metres_per_unit(), 1))
    side = read_measure(requested.get("size_of", "longest")).side
    if not requested.get("size") or not side:
        return scale
    with scratch_objects([]):
        measured = evaluated_copy(prop, "measured", scale @ prop.matrix_local)
        sides = np.ptp(positions(measured.data), axis=0)
    length = float(sides[2] if side == "height" else sides.max())
    return Matrix.Scale(requested["size"] / length, 4) @ scale


def copy_levels(levels: list[bpy.types.Object], names: list[str], scale: Matrix) -> list[bpy.types.Object]:
    """One for each name. Past the last that the scan has, each is half of the one before."""
    copies = [
        evaluated_copy(level, name, scale @ level.matrix_local) for name, level in zip(names, levels, strict=False)
    ]
    for name in names[len(levels) :]:
        copies.append(evaluated_copy(copies[-1], name, Matrix()))
        halve(copies[-1])
    return copies


def write_fbx(outputs: Outputs, target: Path, engine: str, levels: list[bpy.types.Object], name: str) -> None:
    """Of what is selected."""
    if engine == "unreal" and len(levels) > 1:
        group = add_selected(f"SM_{name}", None)
        group["fbx_type"] = "LodGroup"
        for level in levels:
            level.parent = group
    with tempfile.TemporaryDirectory(dir=bpy.app.tempdir) as scratch:
        scratch_fbx = Path(scratch, target.name)
        material = with_saved_maps(levels[0].active_material, scratch_fbx, engine)
        for level in levels:
            level.data.materials[0] = material
        maps = sorted(Path(scratch).iterdir())
        unity = {"apply_scale_options": "FBX_SCALE_ALL", "bake_space_transform": True} if engine == "unity" else {}
        bpy.ops.export_scene.fbx(
            filepath=str(scratch_fbx),
            use_selection=True,
            use_tspace=True,
            mesh_smooth_type="FACE",
            path_mode="STRIP",
            bake_anim=False,
            **unity,
        )
        for picture in maps:
            with outputs.writing(target.with_name(picture.name)) as file:
                shutil.copyfile(picture, file)
        replacements = {f"{scratch_fbx.parent}{os.sep}": "", bpy.data.filepath: Path(bpy.data.filepath).name}
        with outputs.writing(target) as file:
            copy_without_paths(scratch_fbx, file, replacements)


def check_export(root: bpy.types.Object, target: Path) -> None:
    if not with_role(root, "prop"):
        raise Refusal(f"{root.name} holds no prop to export. Reconstruct it first.")
    if target.suffix.lower() not in (".glb", ".fbx"):
        raise Refusal(f"{target.name} must end in .glb or .fbx.")
    open_outputs(inputs_of(root)).prepare(target)


def export_scan(root: bpy.types.Object, target: Path, engine: str, requested: dict[str, Any]) -> None:
    """The pivot stays at the base, wherever the scan stands in the scene. The suffix gives the kind of file.

    `requested` may hold size, size_of, lods and collision. For the settings that it lacks, the scan goes as it is.
    """
    check_export(root, target)
    leave_edit_mode()
    bpy.context.view_layer.update()
    levels = with_role(root, "prop")[:1] + with_role(root, "LOD")
    hulls = with_role(root, "collision")
    name = re.sub(r"\W", "_", root.name)
    level_count = 1 + requested.get("lods", len(levels) - 1)
    lod_names, collider = engine_names(engine, name, level_count)
    if not requested.get("collision", bool(hulls)):
        collider = None
    scale = export_scale(root, levels[0], requested)
    names = [*lod_names, collider] if collider else lod_names
    with in_metres(), scratch_objects(names), open_outputs(inputs_of(root)) as outputs:
        copies = copy_levels(levels, lod_names, scale)
        if collider and hulls:
            evaluated_copy(hulls[0], collider, scale @ hulls[0].matrix_local)
        elif collider:
            add_selected(collider, collision_hull(copies[0].data))
        if target.suffix.lower() == ".fbx":
            write_fbx(outputs, target, engine, copies, name)
        else:
            with outputs.writing(target) as file:
                bpy.ops.export_scene.gltf(filepath=str(file), use_selection=True, export_tangents=True)
