"""Between objects in the viewport and the settings that place things. A scan's parent stands for its job's frame."""

import math
import random

import bpy
from mathutils import Matrix, Vector

from plenoprop.protocol.errors import Refusal

TEXT, PLACED = "plenoprop_region", "plenoprop_placed"


def listed(*vectors: Vector) -> str:
    return ",".join(f"{number:.7g}" for vector in vectors for number in vector)


def in_scan(member: bpy.types.Object, root: bpy.types.Object | None) -> Matrix:
    bpy.context.view_layer.update()
    return root.matrix_world.inverted_safe() @ member.matrix_world if root else member.matrix_world.copy()


def flat(matrix: Matrix) -> list[float]:
    return [number for row in matrix for number in row]


def region_text(box: bpy.types.Object, root: bpy.types.Object | None) -> str:
    """A box that has not been touched keeps its text, which the job then reads as before, and reuses its mesh."""
    placed = in_scan(box, root)
    if TEXT not in box or any(abs(a - b) > 1e-5 for a, b in zip(box[PLACED], flat(placed), strict=True)):
        centre, turn, halves = placed.decompose()
        box[TEXT] = listed(centre - halves, centre + halves, Vector(map(math.degrees, turn.to_euler("XYZ"))))
        box[PLACED] = flat(placed)
    return str(box[TEXT])


def carry(box: bpy.types.Object, root: bpy.types.Object, before: Matrix, new_from_old: Matrix) -> None:
    """Keep a region box on the same part of the scan, when the job's frame has moved."""
    untouched = TEXT in box and all(abs(a - b) < 1e-5 for a, b in zip(box[PLACED], flat(before), strict=True))
    bpy.context.view_layer.update()
    box.matrix_world = root.matrix_world @ new_from_old @ before
    if untouched:
        box[PLACED] = flat(in_scan(box, root))


def placement(root: bpy.types.Object) -> dict[str, str | float]:
    """The settings that make the job's frame the scene's, as the scan now stands in it."""
    scale = root.matrix_world.to_scale()
    if min(scale) <= 0 or max(scale) > 1.001 * min(scale):
        raise Refusal("The scan is scaled unevenly, or mirrored. Give its parent one scale on all three axes.")
    scan_from_scene = root.matrix_world.inverted()
    # A job reads a text that it has seen before in the frame that it had then, so no two may be alike.
    length, origin, axes = (
        1 + random.randrange(1 << 16) / (1 << 16),
        scan_from_scene.translation,
        scan_from_scene.to_3x3().col,
    )
    return {
        "floor": listed(origin, axes[2] * length, axes[0]),
        "size": length,
        "size_of": listed(origin, origin + axes[0] * length),
    }
