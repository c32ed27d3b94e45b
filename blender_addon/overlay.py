"""Draws the clouds in their colours in Solid view, where Blender shows points grey; and the points that are clicked."""

from typing import Any

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix, Vector

from .importers.ledger import ROLE

CLOUD_ROLES = ("points", "dense cloud", "selection")
POINT_PIXELS = 4
DEPTH_SCALE = 0.99  # a little nearer the eye than Blender's own grey points
batches: dict[tuple[int, int], Any] = {}  # by mesh and count of points
MARK_COLOUR = (1.0, 0.8, 0.1, 1.0)
marks: list[Vector] = []  # in the scene


def point_shader() -> Any:
    return gpu.shader.from_builtin("POINT_FLAT_COLOR" if bpy.app.version >= (4, 5) else "FLAT_COLOR")


def batch_of(mesh: bpy.types.Mesh, shader: Any) -> Any:
    positions = np.empty((len(mesh.vertices), 3), np.float32)
    colours = np.empty((len(mesh.vertices), 4), np.float32)
    mesh.attributes["position"].data.foreach_get("vector", positions.ravel())
    mesh.color_attributes[0].data.foreach_get("color_srgb", colours.ravel())
    return batch_for_shader(shader, "POINTS", {"pos": positions, "color": colours})


def has_point_colours(obj: bpy.types.Object) -> bool:
    if obj.type != "MESH" or not obj.data.color_attributes:
        return False
    return len(obj.data.color_attributes[0].data) == len(obj.data.vertices)


def depth_offset(view: bpy.types.RegionView3D) -> Matrix:
    """Moves points along their lines of sight, towards the eye."""
    if not view.is_perspective:
        towards_eye = view.view_rotation @ Vector((0, 0, 1))
        return Matrix.Translation(towards_eye * (1 - DEPTH_SCALE) * view.view_distance)
    eye = view.view_matrix.inverted().translation
    return Matrix.Translation(eye) @ Matrix.Scale(DEPTH_SCALE, 4) @ Matrix.Translation(-eye)


def draw_clouds() -> None:
    context = bpy.context
    if context.space_data.shading.type != "SOLID":
        return
    drawn = {}
    for cloud in context.visible_objects:
        if cloud.get(ROLE) not in CLOUD_ROLES or not has_point_colours(cloud):
            continue
        mesh = cloud.data
        shader = point_shader()
        key = mesh.session_uid, len(mesh.vertices)
        drawn[key] = batches.get(key) or batch_of(mesh, shader)
        gpu.state.depth_test_set("LESS_EQUAL")
        gpu.state.point_size_set(POINT_PIXELS)
        with gpu.matrix.push_pop():
            gpu.matrix.multiply_matrix(depth_offset(context.region_data) @ cloud.matrix_world)
            drawn[key].draw(shader)
        gpu.state.depth_test_set("NONE")
    batches.clear()
    batches.update(drawn)


def draw_marks() -> None:
    if not marks:
        return
    content = {"pos": marks, "color": [MARK_COLOUR] * len(marks)}
    gpu.state.point_size_set(3 * POINT_PIXELS)
    for shader, kind in ((point_shader(), "POINTS"), (gpu.shader.from_builtin("FLAT_COLOR"), "LINE_STRIP")):
        batch_for_shader(shader, kind, content).draw(shader)
