"""Between objects in the viewport and the settings that place things. A scan's parent stands for its job's frame."""

import math
import random

import bpy
from mathutils import Matrix, Vector

from plenoprop.protocol.errors import Refusal

THINNEST_TRIANGLE = 0.02  # its height, against its longest side
REGION_TEXT = "plenoprop_region"
REGION_MATRIX = "plenoprop_placed"  # the box's scan_from_object, when its text was made


def format_vectors(*vectors: Vector) -> str:
    return ",".join(f"{number:.7g}" for vector in vectors for number in vector)


def scan_from_object(obj: bpy.types.Object, root: bpy.types.Object | None) -> Matrix:
    bpy.context.view_layer.update()
    return root.matrix_world.inverted_safe() @ obj.matrix_world if root else obj.matrix_world.copy()


def flatten(matrix: Matrix) -> list[float]:
    return [number for row in matrix for number in row]


def is_untouched(box: bpy.types.Object, scan_from_box: Matrix) -> bool:
    """Whether the box has a text, and still stands where it did when that was made."""
    if REGION_TEXT not in box:
        return False
    return all(abs(old - new) < 1e-5 for old, new in zip(box[REGION_MATRIX], flatten(scan_from_box), strict=True))


def region_text(box: bpy.types.Object, root: bpy.types.Object | None) -> str:
    """A box that has not been touched keeps its text, which the job then reads as before, and reuses its mesh."""
    scan_from_box = scan_from_object(box, root)
    if not is_untouched(box, scan_from_box):
        centre, rotation, half_sides = scan_from_box.decompose()
        degrees = Vector(map(math.degrees, rotation.to_euler("XYZ")))
        box[REGION_TEXT] = format_vectors(centre - half_sides, centre + half_sides, degrees)
        box[REGION_MATRIX] = flatten(scan_from_box)
    return str(box[REGION_TEXT])


def carry_region_box(box: bpy.types.Object, root: bpy.types.Object, old_from_box: Matrix, new_from_old: Matrix) -> None:
    """Keep a region box on the same part of the scan, when the job's frame has moved."""
    untouched = is_untouched(box, old_from_box)
    bpy.context.view_layer.update()
    box.matrix_world = root.matrix_world @ new_from_old @ old_from_box
    if untouched:
        box[REGION_MATRIX] = flatten(scan_from_object(box, root))


def floor_through(corners: list[Vector], above: Vector) -> str:
    """The floor setting for the plane of three points, with its origin beneath a point that is `above` it."""
    first, second, third = corners
    up = (second - first).cross(third - first)
    if up.length <= THINNEST_TRIANGLE * max((second - first).length, (third - first).length) ** 2:
        raise Refusal("The three points are nearly in one line. Click three that are far apart.")
    height = (above - first).project(up)
    return format_vectors(above - height, up.normalized() * math.copysign(1, height.dot(up)))


def placement_settings(root: bpy.types.Object) -> dict[str, str | float]:
    """The settings that make the job's frame the scene's, as the scan now stands in it."""
    scale = root.matrix_world.to_scale()
    if min(scale) <= 0 or max(scale) > 1.001 * min(scale):
        raise Refusal("The scan is scaled unevenly, or mirrored. Give its parent one scale on all three axes.")
    scan_from_scene = root.matrix_world.inverted()
    # A job reads a text that it has seen before in the frame that it had then, so no two may be alike.
    length = 1 + random.randrange(1 << 16) / (1 << 16)
    origin = scan_from_scene.translation
    axes = scan_from_scene.to_3x3().col
    return {
        "floor": format_vectors(origin, axes[2] * length, axes[0]),
        "size": length,
        "size_of": format_vectors(origin, origin + axes[0] * length),
    }
