"""The real size and the floor, from points that are clicked or from a printed sheet."""

from pathlib import Path
from typing import Any, ClassVar

import bpy
import numpy as np
from mathutils import Matrix, Vector

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.session import start_program
from plenoprop.protocol.settings import PAPERS

from .. import overlay
from ..importers import with_role
from ..lod_and_collision import positions
from ..paths import resolved
from ..placing import floor_through, format_vectors
from ..preferences import find_backend
from ..scans import require_scan
from ..units import metres_per_unit
from ..updating import require_baked, require_panel_job, rerun_request
from .base import Action, FileAction, launch
from .jobs import show_job, with_backgrounds
from .pointing import PointingAction

AIM = 0.012  # radians: how near a ray must pass to a sparse point, where it misses the prop


def point_on_scan(root: bpy.types.Object, origin: Vector, direction: Vector) -> Vector:
    """On the prop, or else a sparse point, as of a ruler or the table. All are in the scene."""
    for prop in with_role(root, "prop"):
        prop_from_scene = prop.matrix_world.inverted_safe()
        hit, point, *_ = prop.ray_cast(prop_from_scene @ origin, prop_from_scene.to_3x3() @ direction)
        if hit:
            return prop.matrix_world @ point
    for cloud in with_role(root, "points"):
        scene_from_cloud = np.array(cloud.matrix_world)
        points = positions(cloud.data) @ scene_from_cloud[:3, :3].T + scene_from_cloud[:3, 3]
        cosines = (points - origin) @ direction.normalized() / np.linalg.norm(points - origin, axis=1)
        if cosines.max() > np.cos(AIM):
            return Vector(points[cosines.argmax()])
    raise Refusal("There is nothing under the pointer. Click the prop, or one of the points round it.")


def place_by(scene: bpy.types.Scene, root: bpy.types.Object, **placement: Any) -> None:
    """Gives the job's files those settings, and no other change that waits in the panel."""
    result = require_panel_job(scene, root)
    require_baked(root)
    capture, settings = rerun_request(result, placement)
    name = root.name

    def on_done(done: object) -> None:
        if "size" in placement and (scan := bpy.data.objects.get(name)):
            scan.scale = [1 / metres_per_unit()] * 3
        show_job(result.job, reframe=True)
        for setting, value in placement.items():
            setattr(bpy.context.scene.plenoprop, setting, value / metres_per_unit() if setting == "size" else value)

    launch(result.goal, capture, result.job, with_backgrounds(settings), on_done)


def in_scan(root: bpy.types.Object, *points: Any) -> list[Vector]:
    bpy.context.view_layer.update()
    scan_from_scene: Matrix = root.matrix_world.inverted_safe()
    return [scan_from_scene @ Vector(point) for point in points]


def point_property(name: str) -> Any:
    return bpy.props.FloatVectorProperty(name=name, description="A point in the scene", options={"HIDDEN"})


class SetLength(Action):
    bl_idname = "plenoprop.set_length"
    bl_label = "Real Distance"
    bl_description = "Scale the job so that two points are this far apart"
    bl_property = "length"

    first: point_property("First")
    second: point_property("Second")
    length: bpy.props.FloatProperty(
        name="Distance", description="Between the two points", unit="LENGTH", min=0, precision=4
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.length = (Vector(self.second) - Vector(self.first)).length
        return context.window_manager.invoke_props_dialog(self)

    def cancel(self, context: bpy.types.Context) -> None:
        overlay.marks.clear()

    def act(self, context: bpy.types.Context) -> None:
        overlay.marks.clear()
        if not self.length:
            raise Refusal("The distance is 0. Measure again, and type how far apart the points really are.")
        root = require_scan(context)
        ends = format_vectors(*in_scan(root, self.first, self.second))
        place_by(context.scene, root, size=self.length * metres_per_unit(), size_of=ends)


class SetFloor(Action):
    bl_idname = "plenoprop.set_floor"
    bl_label = "Stand on Three Points"
    bl_description = "Make the plane through three points the floor"

    first: point_property("First")
    second: point_property("Second")
    third: point_property("Third")

    def act(self, context: bpy.types.Context) -> None:
        overlay.marks.clear()
        root = require_scan(context)
        parts = with_role(root, "prop") or with_role(root, "camera")
        middles = [part.matrix_world @ (Vector(part.bound_box[0]) + Vector(part.bound_box[6])) / 2 for part in parts]
        *corners, above = in_scan(root, self.first, self.second, self.third, sum(middles, Vector()) / len(middles))
        place_by(context.scene, root, floor=floor_through(corners, above))


class PointPicker(PointingAction):
    prompt: ClassVar[str]
    count: ClassVar[int]

    def use(self, points: list[Vector]) -> None:
        raise NotImplementedError

    def begin(self, context: bpy.types.Context) -> str:
        root = require_scan(context)
        require_panel_job(context.scene, root)
        require_baked(root)
        overlay.marks.clear()
        self.shown = [cloud.name for cloud in with_role(root, "points") if cloud.hide_get()]
        self.hide_clouds(False)
        return self.prompt

    def hide_clouds(self, hidden: bool) -> None:
        for cloud in filter(None, map(bpy.data.objects.get, self.shown)):
            cloud.hide_set(hidden)

    def take(self, context: bpy.types.Context, origin: Vector, direction: Vector) -> bool:
        overlay.marks.append(point_on_scan(require_scan(context), origin, direction))
        return len(overlay.marks) == self.count

    def end(self, context: bpy.types.Context) -> None:
        super().end(context)
        self.hide_clouds(True)
        if len(overlay.marks) == self.count:
            self.use(list(overlay.marks))
        else:
            overlay.marks.clear()


class Measure(PointPicker):
    bl_idname = "plenoprop.measure"
    bl_label = "Measure"
    bl_description = "Click two points, and type how far apart they really are"
    prompt = "Click two points whose distance you know"
    count = 2

    def use(self, points: list[Vector]) -> None:
        bpy.ops.plenoprop.set_length("INVOKE_DEFAULT", first=points[0], second=points[1])


class ClickFloor(PointPicker):
    bl_idname = "plenoprop.click_floor"
    bl_label = "Set Floor"
    bl_description = "Click three points that lie on the floor"
    prompt = "Click three points on the floor, far apart"
    count = 3

    def use(self, points: list[Vector]) -> None:
        bpy.ops.plenoprop.set_floor(first=points[0], second=points[1], third=points[2])


class SaveSheet(FileAction):
    bl_idname = "plenoprop.save_sheet"
    bl_label = "Save Marker Sheet"
    bl_description = "Save a sheet to print and stand the prop on. A scan of it has its real size and floor by itself"

    filepath: bpy.props.StringProperty(name="File", description="A PDF", subtype="FILE_PATH", default="markers.pdf")
    paper: bpy.props.EnumProperty(
        name="Paper", description="Its size", items=[(paper, paper.title(), "") for paper in PAPERS]
    )

    def act(self, context: bpy.types.Context) -> None:
        target = resolved(bpy.path.ensure_ext(self.filepath, ".pdf"))
        log = Path(bpy.app.tempdir, "markers.log")
        command = [str(find_backend(may_be_remote=False)), "markers", f"--out={target}", f"--paper={self.paper}"]
        with start_program(command, log) as process:
            status = process.wait()
        last_logged = log.read_text(errors="replace").strip().rpartition("\n")[2]
        if status:
            raise Refusal(last_logged.removeprefix("plenoprop: "))
        self.report({"INFO"}, last_logged)
