"""Red arcs where the orbit has no photo."""

import math
from typing import Any

import bpy
from mathutils import Vector

SEGMENTS = 24
RED = (1.0, 0.05, 0.03, 1.0)


def make_arc(first: Vector, last: Vector) -> bpy.types.Object:
    """Anticlockwise round the Z axis, with its radius and height interpolated between the two ends."""
    start = math.atan2(first.y, first.x)
    sweep = (math.atan2(last.y, last.x) - start) % math.tau
    curve = bpy.data.curves.new("gap", "CURVE")
    spline = curve.splines.new("POLY")
    curve.dimensions = "3D"
    curve.bevel_depth = 0.008 * first.length
    spline.points.add(SEGMENTS)
    for step, point in enumerate(spline.points):
        radius, height = Vector((first.xy.length, first.z)).lerp((last.xy.length, last.z), step / SEGMENTS)
        azimuth = start + sweep * step / SEGMENTS
        point.co = radius * math.cos(azimuth), radius * math.sin(azimuth), height, 1
    curve.materials.append(bpy.data.materials.new("Plenoprop gap"))
    curve.materials[0].diffuse_color = RED
    return bpy.data.objects.new("gap", curve)


def make_gap_arcs(cameras: list[bpy.types.Object], coverage: dict[str, Any]) -> list[bpy.types.Object]:
    """Each runs between the two cameras at its ends. The bearings are in the cameras' order."""
    bearings = [bearing for bearing, _ in coverage.get("bearings", {}).values()]

    def nearest_location(bearing: float) -> Vector:
        nearest = min(range(len(cameras)), key=lambda index: abs((bearings[index] - bearing + 180) % 360 - 180))
        return cameras[nearest].location

    return [make_arc(nearest_location(start), nearest_location(end)) for start, end in coverage.get("orbit_gaps", [])]
