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
from .importers import everything, with_role
from .lightening import halve, hull_round, positions
from .targets import inputs_of, open_outputs

ENGINES = {
    "none": "The prop alone, under its own name",
    "unreal": "FBX with a LOD group, UCX_ collision, and a DirectX normal map",
    "unity": "FBX with _LOD0, _LOD1 and so on, and a _Collider",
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
    name += "_prop" * bool(engine == "godot" and GODOT_HINT.search(name))
    base = f"SM_{name}" if engine == "unreal" else name
    chain = (
        [f"{base}_LOD{level}" for level in range(levels)] if levels > 1 and engine in ("unreal", "unity") else [base]
    )
    return chain, {"unreal": f"UCX_{chain[0]}_00", "unity": f"{name}_Collider", "godot": f"{name}-convcolonly"}.get(
        engine
    )


@contextmanager
def scratch_objects(names: list[str]) -> Iterator[None]:
    """Whatever is made inside goes afterwards. Objects that have these names lend them meanwhile."""
    layer, before = bpy.context.view_layer, everything()
    lenders, selected = (
        {name: bpy.data.objects[name] for name in names if name in bpy.data.objects},
        [*layer.objects.selected],
    )
    for lender in lenders.values():
        lender.name = "lent"
    for member in selected:
        member.select_set(False)
    try:
        yield
    finally:
        bpy.data.batch_remove(everything() - before)
        layer.update()  # until then it lists what was removed
        for name, lender in lenders.items():
            lender.name = name
        for member in selected:
            member.select_set(True)


def baked_copy(member: bpy.types.Object, name: str, matrix: Matrix) -> bpy.types.Object:
    """Selected, with its modifiers and `matrix` applied."""
    graph = bpy.context.evaluated_depsgraph_get()
    copy = bpy.data.objects.new(
        name,
        bpy.data.meshes.new_from_object(member.evaluated_get(graph), preserve_all_data_layers=True, depsgraph=graph),
    )
    copy.data.transform(matrix)
    if matrix.is_negative:
        copy.data.flip_normals()
    bpy.context.scene.collection.objects.link(copy)
    copy.select_set(True)
    return copy


def with_saved_maps(material: bpy.types.Material, target: Path, directx: bool) -> bpy.types.Material:
    """An FBX file names its maps, so they go beside it."""
    material = material.copy()
    for node in (node for node in material.node_tree.nodes if node.type == "TEX_IMAGE" and node.image):
        fed = {name for link in node.outputs[0].links for name in (link.to_node.type, link.to_socket.name)}
        kind, image = (
            "N" if "NORMAL_MAP" in fed else "BC" if "Base Color" in fed else "AO",
            bpy.data.images.new("map", *node.image.size),
        )
        node.image.pixels.foreach_get(pixels := np.empty(len(node.image.pixels), np.float32))
        if kind == "N" and directx:
            pixels[1::4] = 1 - pixels[1::4]
        image.pixels.foreach_set(pixels)
        image.filepath_raw, image.file_format = str(target.with_name(f"T_{target.stem}_{kind}.png")), "PNG"
        image.save()
        node.image = image
    return material


def sized(prop: bpy.types.Object, scale: Matrix, asked: dict[str, Any]) -> Matrix:
    """The scale at which the prop, as it now is, has the size that is asked for."""
    side = read_measure(asked.get("size_of", "longest")).side
    if not asked.get("size") or not side:
        return scale
    with scratch_objects([]):
        sides = np.ptp(positions(baked_copy(prop, "measured", scale @ prop.matrix_local).data), axis=0)
    return Matrix.Scale(asked["size"] / float(sides[2] if side == "height" else sides.max()), 4) @ scale


def copy_levels(levels: list[bpy.types.Object], names: list[str], scale: Matrix) -> list[bpy.types.Object]:
    """One for each name. Past the last that the scan has, each is half of the one before."""
    copies = [baked_copy(level, name, scale @ level.matrix_local) for name, level in zip(names, levels, strict=False)]
    for name in names[len(levels) :]:
        copies.append(baked_copy(copies[-1], name, Matrix()))
        halve(copies[-1])
    return copies


def write_fbx(outputs: Outputs, target: Path, engine: str, levels: list[bpy.types.Object], name: str) -> None:
    """Of what is selected."""
    if engine == "unreal" and len(levels) > 1:
        bpy.context.scene.collection.objects.link(group := bpy.data.objects.new(f"SM_{name}", None))
        group["fbx_type"] = "LodGroup"
        group.select_set(True)
        for level in levels:
            level.parent = group
    with tempfile.TemporaryDirectory(dir=bpy.app.tempdir) as scratch:
        whole = Path(scratch, target.name)
        material = with_saved_maps(levels[0].active_material, whole, engine == "unreal")
        for level in levels:
            level.data.materials[0] = material
        maps = sorted(Path(scratch).iterdir())
        unity = {"apply_scale_options": "FBX_SCALE_ALL", "bake_space_transform": True} if engine == "unity" else {}
        bpy.ops.export_scene.fbx(
            filepath=str(whole),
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
        names = {f"{whole.parent}{os.sep}": "", bpy.data.filepath: Path(bpy.data.filepath).name}
        with outputs.writing(target) as file:
            copy_without_paths(whole, file, names)


def check_export(root: bpy.types.Object, target: Path) -> None:
    if not with_role(root, "prop"):
        raise Refusal(f"{root.name} holds no prop to export. Reconstruct it first.")
    if target.suffix.lower() not in (".glb", ".fbx"):
        raise Refusal(f"{target.name} must end in .glb or .fbx.")
    open_outputs(inputs_of(root)).prepare(target)


def export_scan(root: bpy.types.Object, target: Path, engine: str, asked: dict[str, Any]) -> None:
    """The pivot stays at the base, wherever the scan stands in the scene. The suffix gives the kind of file.

    `asked` may hold the settings size, size_of, lods and collision. For those that it lacks, the scan goes as it is.
    """
    check_export(root, target)
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    bpy.context.view_layer.update()
    levels, hulls = with_role(root, "prop")[:1] + with_role(root, "LOD"), with_role(root, "collision")
    name = re.sub(r"\W", "_", root.name)
    chain, collider = engine_names(engine, name, 1 + asked.get("lods", len(levels) - 1))
    collider = collider if asked.get("collision", bool(hulls)) else None
    scale = sized(levels[0], Matrix.Diagonal((*root.matrix_world.to_scale(), 1)), asked)
    with scratch_objects([*chain, *filter(None, [collider])]), open_outputs(inputs_of(root)) as outputs:
        copies = copy_levels(levels, chain, scale)
        if collider and hulls:
            baked_copy(hulls[0], collider, scale @ hulls[0].matrix_local)
        elif collider:
            bpy.context.scene.collection.objects.link(
                hull := bpy.data.objects.new(collider, hull_round(copies[0].data))
            )
            hull.select_set(True)
        if target.suffix.lower() == ".fbx":
            write_fbx(outputs, target, engine, copies, name)
        else:
            with outputs.writing(target) as file:
                bpy.ops.export_scene.gltf(filepath=str(file), use_selection=True, export_tangents=True)
