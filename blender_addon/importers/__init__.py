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

from ..placing import carry, flat, in_scan
from ..scans import FLOOR, FOLDER, FRAME, SETTINGS, SOLVE, VERDICT, find_scan
from . import ledger
from .cameras import LABEL, import_cameras, look_through
from .gaps import draw_gaps
from .ledger import ROLE
from .points import import_ply, import_points
from .prop import import_asset

KINDS = ("objects", "collections", "cameras", "curves", "meshes", "materials", "images", "node_groups")
SOLVED = ("camera", "gap", "points")  # the roles that a run has before it has a prop
SHOWN = ("camera", "gap", "prop")  # and the sparse cloud, until there is a prop


def everything() -> set[bpy.types.ID]:
    return {block for kind in KINDS for block in getattr(bpy.data, kind)}


@contextmanager
def all_or_nothing(source: Path) -> Iterator[None]:
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    before = everything()
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, IndexError) as error:
        bpy.data.batch_remove(everything() - before)
        raise Refusal(f"{source} could not be imported ({str(error).strip()}). Run its job again.") from error


def with_role(root: bpy.types.Object, role: str) -> list[bpy.types.Object]:
    return sorted((member for member in root.children if member.get(ROLE) == role), key=lambda member: member.name)


def read_parts(folder: Path, report: dict[str, Any]) -> dict[str, list[bpy.types.Object]]:
    """New objects, by their roles."""
    cameras = import_cameras(folder)
    reach = min(camera.location.length for camera in cameras)
    parts = {"camera": cameras, "gap": draw_gaps(cameras, report.get("coverage", {}))}
    if report["stages"]["poses"]["points"]:
        parts["points"] = [import_points(folder / files.POINTS, reach)]
    if files.PROP in report["files"]:
        parts |= {
            "dense cloud": [import_points(folder / files.DENSE, reach / 2)],
            "surface": [import_ply(folder / files.SURFACE)],
        }
        parts |= import_asset(folder, report["files"])
    return parts


def make_root(scene: bpy.types.Scene, name: str) -> bpy.types.Object:
    root, collection = bpy.data.objects.new(name, None), bpy.data.collections.new(name)
    root.empty_display_size = 0.3
    collection.objects.link(root)
    scene.collection.children.link(collection)
    return root


def take_frame(scene: bpy.types.Scene, root: bpy.types.Object, report: dict[str, Any]) -> None:
    """A parent that was moved to set the floor has done its work. A region box stays on its part of the scan."""
    frame, box = Matrix(report.get("world_from_solve", Matrix())), scene.plenoprop.region_box
    before, floor = box and in_scan(box, root), report.get("settings", {}).get("floor", "")
    if floor and root.get(FLOOR) != floor and FRAME in root:
        standing = {member: member.matrix_world.copy() for member in root.children if ledger.MARK not in member}
        root.matrix_world = Matrix()
        for member, matrix in standing.items():
            member.matrix_world = matrix
    if box and scene.plenoprop.root == root and root.get(SOLVE) == report.get("solve_key"):
        carry(box, root, before, frame @ Matrix([root[FRAME][row : row + 4] for row in range(0, 16, 4)]).inverted())
    root[FRAME], root[SOLVE], root[FLOOR] = flat(frame), report.get("solve_key", ""), floor
    settings = report["settings"]
    root[SETTINGS] = json.dumps({name: settings[name] for name in settings.keys() - Settings.paths_among(settings)})


def settle(root: bpy.types.Object, role: str, members: list[bpy.types.Object], name: str, shown: bool) -> None:
    collection = root.users_collection[0]
    if role == "camera":
        if not (inner := next((child for child in collection.children if child.get(ROLE) == role), None)):
            collection.children.link(inner := bpy.data.collections.new(f"{name} cameras"))
        collection, inner[ROLE] = inner, role
    for number, member in enumerate(members, 1):
        for previous in member.users_collection:
            previous.objects.unlink(member)
        collection.objects.link(member)
        member.name = member.data.name = member.get(LABEL) or f"{name} {role}{number if role == 'LOD' else ''}"
        member.parent, member[ROLE], member.hide_render = root, role, not shown or role == "gap"


def import_job(folder: Path) -> bpy.types.Object:
    """Returns the scan's parent. An earlier import of the job is replaced, less what the artist has touched.

    A newer run that stopped short of the prop brings its cameras and points, and leaves the prop.
    """
    scene, result = bpy.context.scene, open_result(folder)
    furthest: Result = JobFolder(result.job).result() or result
    root = find_scan(scene, furthest) or (import_job(result.job) if result.name else None)
    report, name = result.report, result.report["name"]
    with all_or_nothing(folder):
        parts = read_parts(result.path, report)
    root = root or make_root(scene, name)
    replaced = {member for member in root.children if not result.name or member.get(ROLE) in SOLVED}
    old = ledger.untouched(root) & replaced
    for member in replaced - old:
        member.pop(ledger.MARK, None)
        member.pop(ROLE, None)  # it is the artist's from now on
    looking = scene.camera.get(LABEL) if scene.camera in old else None
    ledger.remove(old)
    if not result.name:
        take_frame(scene, root, report)
    root[FOLDER] = str(result.job)
    said = ("summary", "advice", "cautions", "caution_topics", "rejected_photos")
    root[VERDICT] = json.dumps({entry: report.get(entry, []) for entry in said})
    shown = (*SHOWN, *([] if "prop" in parts or with_role(root, "prop") else ["points"]))
    for role, members in parts.items():
        settle(root, role, members, name, role in shown)
    bpy.context.view_layer.update()
    for role, member in ((role, member) for role, members in parts.items() for member in members):
        if member.name in bpy.context.view_layer.objects:  # its collection may be excluded
            member.select_set(role == "prop")
            member.hide_set(role not in shown)
            bpy.context.view_layer.objects.active = member if role == "prop" else bpy.context.view_layer.objects.active
    if not scene.camera:
        look_through(scene, next((own for own in parts["camera"] if own[LABEL] == looking), parts["camera"][0]))
    ledger.stamp(member for members in parts.values() for member in members)
    scene.plenoprop.root = root
    return root
