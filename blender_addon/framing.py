"""Brings a new scan into view, with nothing in its way."""

import bpy
from mathutils import Matrix, Vector

from .importers import with_role
from .widgets import first_viewport

RISE = 0.4  # of the view, for each unit along the floor
PROP_RADII = 2.9  # from the eye to the prop's middle
ORBIT_RADII = 2.2  # likewise, where there are only cameras


def is_startup_cube(obj: bpy.types.Object) -> bool:
    if bpy.data.filepath or obj.name != "Cube" or obj.type != "MESH" or obj.modifiers or obj.matrix_world != Matrix():
        return False
    return len(obj.data.vertices) == 8 and all(abs(axis) == 1 for vertex in obj.data.vertices for axis in vertex.co)


def photographed_side(root: bpy.types.Object, middle: Vector) -> Vector:
    """The direction from which most photos were taken, a little above level."""
    ways = [(camera.matrix_world.translation - middle).normalized() for camera in with_role(root, "camera")]
    return sum(ways, Vector((0, -0.01, 0))).xy.normalized().to_3d() + Vector((0, 0, RISE))


def frame_scan(root: bpy.types.Object) -> None:
    space = first_viewport()
    if not space:
        return
    bpy.context.view_layer.update()
    view = space.region_3d
    if props := with_role(root, "prop"):
        low, high = (props[0].matrix_world @ Vector(props[0].bound_box[corner]) for corner in (0, 6))
        view.view_location = (low + high) / 2
        view.view_distance = PROP_RADII * (high - low).length / 2
        view.view_rotation = photographed_side(root, view.view_location).to_track_quat("Z", "Y")
    else:
        origin = root.matrix_world.translation
        radius = max((camera.matrix_world.translation - origin).length for camera in with_role(root, "camera"))
        view.view_location = origin + Vector((0, 0, radius / 6))
        view.view_distance = ORBIT_RADII * radius
    if view.view_perspective == "CAMERA":
        view.view_perspective = "PERSP"
    space.clip_start = min(space.clip_start, view.view_distance / 100)
    space.clip_end = max(space.clip_end, view.view_distance * 10)
    space.overlay.show_relationship_lines = False  # there would be one from each camera
    if space.shading.color_type == "MATERIAL":  # Blender's default, which draws it grey
        space.shading.color_type = "TEXTURE"
    for obj in filter(is_startup_cube, bpy.context.view_layer.objects):
        obj.hide_set(True)
