"""A job folder's public files as Blender objects, in one collection under one parent."""

import json
from pathlib import Path

import bpy

from plenoprop.protocol import files
from plenoprop.protocol.errors import Refusal

from .cameras import import_cameras, look_through
from .points import import_points
from .prop import import_prop

KINDS = ("objects", "collections", "cameras", "meshes", "materials", "images", "node_groups")


def prop_name(capture: Path) -> str:
    return capture.parent.name if capture.name == "images" else capture.name


def everything() -> set[bpy.types.ID]:
    return {block for kind in KINDS for block in getattr(bpy.data, kind)}


def import_job(folder: Path) -> list[bpy.types.Object]:
    """Returns the textured meshes. If anything fails, the scene is left as it was."""
    if not (folder / files.REPORT).is_file():
        raise Refusal(f"{folder} holds no finished job. Choose the output folder of one.")
    before = everything()
    try:
        return assemble(folder)
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        bpy.data.batch_remove(everything() - before)
        raise Refusal(f"{folder} could not be imported ({error}). Run its job again.") from error


def assemble(folder: Path) -> list[bpy.types.Object]:
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    scene, report = bpy.context.scene, json.loads((folder / files.REPORT).read_bytes())
    name = prop_name(Path(report["capture"]))
    cameras = import_cameras(folder / files.CAMERAS)
    size = min(camera.location.length for camera in cameras)
    clouds = (
        [import_points(folder / files.POINTS, f"{name} points", size)] if report["stages"]["poses"]["points"] else []
    )
    props = import_prop(folder / files.PROP, f"{name} prop") if files.PROP in report["files"] else []

    root, collection = bpy.data.objects.new(name, None), bpy.data.collections.new(name)
    root.empty_display_size = size / 4
    camera_collection = bpy.data.collections.new(f"{name} cameras")
    collection.objects.link(root)
    collection.children.link(camera_collection)
    scene.collection.children.link(collection)
    for member in (*cameras, *clouds, *props):
        for previous in member.users_collection:
            previous.objects.unlink(member)
        (camera_collection if member.type == "CAMERA" else collection).objects.link(member)
        member.parent = root
    if not scene.camera:
        look_through(scene, cameras[0])
    bpy.context.view_layer.update()
    for prop in props:
        prop.select_set(True)
        bpy.context.view_layer.objects.active = prop
    return props
