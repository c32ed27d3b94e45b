"""Draws the clouds in their colours in Solid view, where Blender shows points grey."""

from typing import Any

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from .importers.ledger import ROLE

ROLES, POINT_PIXELS, NEARER = ("points", "dense cloud"), 4, 0.99
batches: dict[tuple[int, int], Any] = {}  # by mesh and count of points


def batch_of(mesh: bpy.types.Mesh, shader: Any) -> Any:
    places, colours = np.empty((len(mesh.vertices), 3), np.float32), np.empty((len(mesh.vertices), 4), np.float32)
    mesh.attributes["position"].data.foreach_get("vector", places.ravel())
    mesh.color_attributes[0].data.foreach_get("color_srgb", colours.ravel())
    return batch_for_shader(shader, "POINTS", {"pos": places, "color": colours})


def draw_clouds() -> None:
    context, drawn = bpy.context, {}
    if context.space_data.shading.type != "SOLID":
        return
    for cloud in (member for member in context.visible_objects if member.get(ROLE) in ROLES):
        mesh, eye = cloud.data, context.region_data.view_matrix.inverted().translation
        if cloud.type == "MESH" and mesh.color_attributes and len(mesh.color_attributes[0].data) == len(mesh.vertices):
            shader = gpu.shader.from_builtin("POINT_FLAT_COLOR" if bpy.app.version >= (4, 5) else "FLAT_COLOR")
            key = mesh.session_uid, len(mesh.vertices)
            drawn[key] = batches.get(key) or batch_of(mesh, shader)
            gpu.state.depth_test_set("LESS_EQUAL")
            gpu.state.point_size_set(POINT_PIXELS)
            with gpu.matrix.push_pop():  # a little nearer the eye than Blender's own grey points
                nearer = Matrix.Translation(eye) @ Matrix.Scale(NEARER, 4) @ Matrix.Translation(-eye)
                gpu.matrix.multiply_matrix(
                    (nearer if context.region_data.is_perspective else Matrix()) @ cloud.matrix_world
                )
                drawn[key].draw(shader)
            gpu.state.depth_test_set("NONE")
    batches.clear()
    batches.update(drawn)
