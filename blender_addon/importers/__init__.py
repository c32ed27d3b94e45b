"""A job folder's public files as Blender objects, in one collection under one parent."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix

from plenoprop.jobfolder import files
from plenoprop.jobfolder.folder import JobFolder, open_result
from plenoprop.jobfolder.result import Result
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.settings import Settings

from ..photo_list import fill_photo_list
from ..placing import carry_region_box, flatten, scan_from_object
from ..scans import FLOOR, FOLDER, FRAME, SETTINGS, SOLVE, VERDICT, find_scan
from ..units import metres_per_unit
from . import ledger
from .cameras import LABEL, import_cameras, look_through
from .gaps import make_gap_arcs
from .ledger import ROLE
from .points import import_ply, import_points
from .prop import import_asset

ID_COLLECTIONS = ("objects", "collections", "cameras", "curves", "meshes", "materials", "images", "node_groups")
POSE_ROLES = ("camera", "gap", "points")  # the roles that a run has before it has a prop
ASSET_ROLES = ("prop", "LOD", "collision")
VISIBLE_ROLES = ("camera", "gap", "prop")  # and the sparse cloud, until there is a prop
VERDICT_KEYS = ("summary", "advice", "cautions", "caution_topics", "rejected_photos")  # of the report


def all_data_blocks() -> set[bpy.types.ID]:
    return {block for kind in ID_COLLECTIONS for block in getattr(bpy.data, kind)}


def leave_edit_mode() -> None:
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")


@contextmanager
def all_or_nothing(source: Path) -> Iterator[None]:
    leave_edit_mode()
    before = all_data_blocks()
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, IndexError) as error:
        bpy.data.batch_remove(all_data_blocks() - before)
        raise Refusal(f"{source} could not be imported ({str(error).strip()}). Run its job again.") from error


def with_role(root: bpy.types.Object, role: str) -> list[bpy.types.Object]:
    """The scan's objects that have this role, by name."""
    return sorted((obj for obj in root.children if obj.get(ROLE) == role), key=lambda obj: obj.name)


def import_parts(folder: Path, report: dict[str, Any]) -> dict[str, list[bpy.types.Object]]:
    """New objects, by their roles."""
    cameras = import_cameras(folder)
    camera_distance = min(camera.location.length for camera in cameras)
    parts = {"camera": cameras, "gap": make_gap_arcs(cameras, report.get("coverage", {}))}
    if report["stages"]["poses"]["points"]:
        parts["points"] = [import_points(folder / files.POINTS, camera_distance)]
    if files.PROP in report["files"]:
        parts |= {
            "dense cloud": [import_points(folder / files.DENSE, camera_distance / 2)],
            "surface": [import_ply(folder / files.SURFACE)],
        }
        parts |= import_asset(folder, report)
    return parts


def make_root(scene: bpy.types.Scene, name: str) -> bpy.types.Object:
    root = bpy.data.objects.new(name, None)
    collection = bpy.data.collections.new(name)
    root.empty_display_size = 0.1
    root.scale = [1 / metres_per_unit()] * 3
    collection.objects.link(root)
    scene.collection.children.link(collection)
    return root


def reset_root(root: bpy.types.Object) -> None:
    """The artist's objects under it stay where they are."""
    world_matrices = {obj: obj.matrix_world.copy() for obj in root.children if ledger.FINGERPRINT not in obj}
    root.matrix_world = Matrix.Scale(1 / metres_per_unit(), 4)
    for obj, matrix in world_matrices.items():
        obj.matrix_world = matrix


def update_frame(scene: bpy.types.Scene, root: bpy.types.Object, report: dict[str, Any]) -> None:
    """A parent that was moved to set the floor has done its work. A region box stays on its part of the scan."""
    world_from_solve = Matrix(report.get("world_from_solve", Matrix()))
    box = scene.plenoprop.region_box
    old_from_box = box and scan_from_object(box, root)
    floor = report.get("settings", {}).get("floor", "")
    if floor and root.get(FLOOR) != floor and FRAME in root:
        reset_root(root)
    if box and scene.plenoprop.root == root and root.get(SOLVE) == report.get("solve_key"):
        old_from_solve = Matrix([root[FRAME][start : start + 4] for start in range(0, 16, 4)])
        carry_region_box(box, root, old_from_box, world_from_solve @ old_from_solve.inverted())
    root[FRAME] = flatten(world_from_solve)
    root[SOLVE] = report.get("solve_key", "")
    root[FLOOR] = floor
    settings = report["settings"]
    root[SETTINGS] = json.dumps({name: settings[name] for name in settings.keys() - Settings.paths_among(settings)})


def camera_collection(parent: bpy.types.Collection, name: str) -> bpy.types.Collection:
    collection = next((child for child in parent.children if child.get(ROLE) == "camera"), None)
    if not collection:
        collection = bpy.data.collections.new(f"{name} cameras")
        parent.children.link(collection)
    collection[ROLE] = "camera"
    return collection


def link_to_scan(root: bpy.types.Object, role: str, objects: list[bpy.types.Object], name: str, visible: bool) -> None:
    collection = root.users_collection[0]
    if role == "camera":
        collection = camera_collection(collection, name)
    for number, obj in enumerate(objects, 1):
        move_to_collection(obj, collection)
        part = f"{role}{number}" if role == "LOD" else role
        obj.name = obj.data.name = obj.get(LABEL) or f"{name} {part}"
        obj.parent = root
        obj[ROLE] = role
        obj.hide_render = not visible or role == "gap"


def move_to_collection(obj: bpy.types.Object, collection: bpy.types.Collection) -> None:
    for previous in obj.users_collection:
        previous.objects.unlink(obj)
    collection.objects.link(obj)


def show_parts(parts: dict[str, list[bpy.types.Object]], visible_roles: set[str]) -> None:
    """Hides the other roles in the viewport, and selects the prop."""
    view_layer = bpy.context.view_layer
    view_layer.update()
    for role, objects in parts.items():
        for obj in objects:
            if obj.name not in view_layer.objects:  # its collection may be excluded
                continue
            obj.select_set(role == "prop")
            obj.hide_set(role not in visible_roles)
            if role == "prop":
                view_layer.objects.active = obj


def stands_as(root: bpy.types.Object, report: dict[str, Any]) -> bool:
    """Whether the scan has the job's very cameras and frame."""
    frame = flatten(Matrix(report["world_from_solve"]))
    return bool(root.get(SOLVE) == report["solve_key"] and list(root[FRAME]) == frame)


def import_job(folder: Path, asset_alone: bool = False) -> bpy.types.Object:
    """Returns the scan's parent. An earlier import of the job is replaced, less what the artist has touched.

    A newer run that stopped short of the prop brings its cameras and points, and leaves the prop.
    `asset_alone` leaves all but the asset, if the scan stands as it did.
    """
    scene = bpy.context.scene
    result = open_result(folder)
    is_newer_run = bool(result.name)
    furthest: Result = JobFolder(result.job).result() or result
    root = find_scan(scene, furthest)
    if not root and is_newer_run:
        root = import_job(result.job)
    report = result.report
    name = report["name"]
    asset_alone = asset_alone and bool(root and stands_as(root, report))
    with all_or_nothing(folder):
        parts = (import_asset if asset_alone else import_parts)(result.path, report)
    root = root or make_root(scene, name)

    only = ASSET_ROLES if asset_alone else POSE_ROLES if is_newer_run else ()
    replaced = {obj for obj in root.children if not only or obj.get(ROLE) in only}
    removed = ledger.untouched(root) & replaced
    for obj in replaced - removed:
        obj.pop(ledger.FINGERPRINT, None)
        obj.pop(ROLE, None)  # it is the artist's from now on
    camera_label = scene.camera.get(LABEL) if scene.camera in removed else None
    ledger.remove(removed)

    if not is_newer_run:
        update_frame(scene, root, report)
    root[FOLDER] = str(result.job)
    root[VERDICT] = json.dumps({key: report.get(key, []) for key in VERDICT_KEYS})

    visible_roles = set(VISIBLE_ROLES)
    if "prop" not in parts and not with_role(root, "prop"):
        visible_roles.add("points")
    for role, objects in parts.items():
        link_to_scan(root, role, objects, name, role in visible_roles)
    show_parts(parts, visible_roles)
    if cameras := parts.get("camera"):
        fill_photo_list(report, [camera[LABEL] for camera in cameras])
    if cameras and not scene.camera:
        look_through(scene, next((camera for camera in cameras if camera[LABEL] == camera_label), cameras[0]))
    ledger.stamp(obj for objects in parts.values() for obj in objects)
    scene.plenoprop.root = root
    return root
