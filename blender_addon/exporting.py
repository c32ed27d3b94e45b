"""A scan's asset as each engine wants it: its names for levels of detail and collision, and its kind of file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from plenoprop.protocol.errors import Refusal

from .importers import everything, with_role

ENGINES = {
    "none": "The prop alone, under its own name",
    "unreal": "FBX with a LOD group, UCX_ collision, and a DirectX normal map",
    "unity": "FBX with _LOD0, _LOD1 and so on, and a _Collider",
    "godot": "GLB with -convcolonly collision. Godot makes its own levels of detail",
}
SUFFIXES = {"unreal": ".fbx", "unity": ".fbx", "godot": ".glb", "none": ".glb"}


def engine_names(engine: str, name: str, levels: int) -> tuple[list[str], str | None]:
    """Of each level of detail that goes out, and of the collision mesh."""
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


def export_scan(root: bpy.types.Object, target: Path, engine: str) -> None:
    """The pivot stays at the base, wherever the scan stands in the scene. The suffix gives the kind of file."""
    levels, hulls = with_role(root, "prop") + with_role(root, "LOD"), with_role(root, "collision")
    if not with_role(root, "prop"):
        raise Refusal(f"{root.name} holds no prop to export. Reconstruct it first.")
    if target.suffix.lower() not in (".glb", ".fbx"):
        raise Refusal(f"{target.name} must end in .glb or .fbx.")
    name, is_fbx = re.sub(r"\W", "_", root.name), target.suffix.lower() == ".fbx"
    chain, collider = engine_names(engine, name, len(levels))
    named = [*zip(chain, levels, strict=False), *([(collider, hulls[0])] if collider and hulls else [])]
    scale = Matrix.Diagonal((*root.matrix_world.to_scale(), 1))
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_objects([own for own, _ in named]):
        copies = [baked_copy(member, own, scale @ member.matrix_local) for own, member in named]
        if not is_fbx:
            bpy.ops.export_scene.gltf(filepath=str(target), use_selection=True, export_tangents=True)
            return
        material = with_saved_maps(levels[0].active_material, target, engine == "unreal")
        for copy in copies[: len(chain)]:
            copy.data.materials[0] = material
        if engine == "unreal" and len(chain) > 1:
            bpy.context.scene.collection.objects.link(group := bpy.data.objects.new(f"SM_{name}", None))
            group["fbx_type"] = "LodGroup"
            group.select_set(True)
            for copy in copies[: len(chain)]:
                copy.parent = group
        unity = {"apply_scale_options": "FBX_SCALE_ALL", "bake_space_transform": True} if engine == "unity" else {}
        bpy.ops.export_scene.fbx(
            filepath=str(target),
            use_selection=True,
            use_tspace=True,
            mesh_smooth_type="FACE",
            path_mode="STRIP",
            bake_anim=False,
            **unity,
        )
