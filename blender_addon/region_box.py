"""The region box in the viewport: a handle on each face, and red on what it will cut."""

from functools import cache, partial
from itertools import product
from typing import Any, ClassVar

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix, Vector

from .importers import with_role
from .lod_and_collision import positions
from .overlay import depth_offset

FACES = list(product(range(3), (-1, 1)))  # an axis, and which end of it
AXIS_COLOURS = ((1.0, 0.3, 0.3), (0.5, 0.85, 0.2), (0.3, 0.55, 1.0))
THINNEST = 0.01  # of the box's longest side
VERTEX_SOURCE = """void main() {
    in_box = (box_from_mesh * vec4(position, 1.0)).xyz;
    gl_Position = clip_from_mesh * vec4(position, 1.0);
}"""
FRAGMENT_SOURCE = """void main() {
    if (all(lessThan(abs(in_box), vec3(1.01)))) { discard; }
    colour = vec4(1.0, 0.04, 0.02, 0.6);
}"""
batches: dict[tuple[int, int], Any] = {}  # by mesh and count of vertices


def visible_box(context: bpy.types.Context) -> bpy.types.Object | None:
    box = context.scene.plenoprop.region_box
    return box if box and context.mode == "OBJECT" and box.visible_get() else None


def side_length(box: bpy.types.Object, axis: int) -> float:
    return float(2 * box.matrix_world.col[axis].length)


def move_face(box: bpy.types.Object, axis: int, sign: int, length: float) -> None:
    """So that it is `length` from the opposite face, which stays."""
    length = max(length, THINNEST * max(side_length(box, other) for other in range(3)))
    ratio = length / max(side_length(box, axis), 1e-9)
    stretch = Matrix.Identity(4)
    stretch[axis][axis] = ratio
    stretch[axis][3] = sign * (ratio - 1)
    box.matrix_world = box.matrix_world @ stretch


class RegionHandles(bpy.types.GizmoGroup):
    bl_idname = "PLENOPROP_GGT_region"
    bl_label = "Region Handles"
    bl_space_type = "VIEW_3D"
    bl_region_type = "WINDOW"
    bl_options: ClassVar = {"3D", "PERSISTENT", "SHOW_MODAL_ALL"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(visible_box(context))

    def setup(self, context: bpy.types.Context) -> None:
        def get_length(axis: int) -> float:
            return side_length(bpy.context.scene.plenoprop.region_box, axis)

        def set_length(axis: int, sign: int, length: float) -> None:
            move_face(bpy.context.scene.plenoprop.region_box, axis, sign, length)

        for axis, sign in FACES:
            handle = self.gizmos.new("GIZMO_GT_arrow_3d")
            handle.target_set_handler("offset", get=partial(get_length, axis), set=partial(set_length, axis, sign))
            handle.draw_style = "BOX"
            handle.length = 0.1
            handle.scale_basis = 1.6
            handle.color = AXIS_COLOURS[axis]
            handle.color_highlight = (1, 1, 1)
            if bpy.app.version >= (4, 5):
                handle.use_undo = True

    def draw_prepare(self, context: bpy.types.Context) -> None:
        """Each handle slides out from the opposite face."""
        world_from_box = context.scene.plenoprop.region_box.matrix_world
        for handle, (axis, sign) in zip(self.gizmos, FACES, strict=True):
            outwards = sign * world_from_box.col[axis].xyz
            rotation = outwards.to_track_quat("Z", "Y")
            handle.matrix_basis = Matrix.LocRotScale(world_from_box.translation - outwards, rotation, Vector((1, 1, 1)))


@cache
def cut_shader() -> Any:
    varyings = gpu.types.GPUStageInterfaceInfo("plenoprop_cut")
    varyings.smooth("VEC3", "in_box")
    info = gpu.types.GPUShaderCreateInfo()
    info.push_constant("MAT4", "clip_from_mesh")
    info.push_constant("MAT4", "box_from_mesh")
    info.vertex_in(0, "VEC3", "position")
    info.vertex_out(varyings)
    info.fragment_out(0, "VEC4", "colour")
    info.vertex_source(VERTEX_SOURCE)
    info.fragment_source(FRAGMENT_SOURCE)
    return gpu.shader.create_from_info(info)


def batch_of(mesh: bpy.types.Mesh) -> Any:
    triangles = np.empty((len(mesh.loop_triangles), 3), np.int32)
    mesh.loop_triangles.foreach_get("vertices", triangles.ravel())
    return batch_for_shader(cut_shader(), "TRIS", {"position": positions(mesh)}, indices=triangles)


def draw_cut() -> None:
    context = bpy.context
    box: Any = visible_box(context)
    root = context.scene.plenoprop.root
    props = [prop for prop in with_role(root, "prop") if prop.visible_get()] if box and root else []
    drawn = {}
    for prop in props:
        key = prop.data.session_uid, len(prop.data.vertices)
        drawn[key] = batches.get(key) or batch_of(prop.data)
        view = context.region_data
        shader = cut_shader()
        shader.bind()
        shader.uniform_float("clip_from_mesh", view.perspective_matrix @ depth_offset(view) @ prop.matrix_world)
        shader.uniform_float("box_from_mesh", box.matrix_world.inverted_safe() @ prop.matrix_world)
        gpu.state.depth_test_set("LESS_EQUAL")
        gpu.state.blend_set("ALPHA")
        drawn[key].draw(shader)
        gpu.state.blend_set("NONE")
        gpu.state.depth_test_set("NONE")
    batches.clear()
    batches.update(drawn)
