"""Red arcs where the orbit has no photo."""

import math
from typing import Any

import bpy
from mathutils import Vector

SEGMENTS, RED = 24, (1.0, 0.05, 0.03, 1.0)


def draw_gaps(cameras: list[bpy.types.Object], coverage: dict[str, Any]) -> list[bpy.types.Object]:
    """Each runs between the two cameras at its ends. The bearings are in the cameras' order."""
    bearings, arcs = [bearing for bearing, _ in coverage.get("bearings", {}).values()], []
    for gap in coverage.get("orbit_gaps", []):
        first, last = (
            cameras[min(range(len(cameras)), key=lambda n: abs((bearings[n] - end + 180) % 360 - 180))].location
            for end in gap
        )
        start = math.atan2(first.y, first.x)
        sweep, curve = (math.atan2(last.y, last.x) - start) % math.tau, bpy.data.curves.new("gap", "CURVE")
        curve.dimensions, curve.bevel_depth, line = "3D", 0.008 * first.length, curve.splines.new("POLY")
        line.points.add(SEGMENTS)
        for step, point in enumerate(line.points):
            (radius, height), turn = (
                Vector((first.xy.length, first.z)).lerp((last.xy.length, last.z), step / SEGMENTS),
                start + sweep * step / SEGMENTS,
            )
            point.co = radius * math.cos(turn), radius * math.sin(turn), height, 1
        curve.materials.append(bpy.data.materials.new("Plenoprop gap"))
        curve.materials[0].diffuse_color = RED
        arcs.append(bpy.data.objects.new("gap", curve))
    return arcs
