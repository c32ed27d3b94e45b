"""A job's files are in metres, and a scene's unit need not be one."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy


def metres_per_unit() -> float:
    units = bpy.context.scene.unit_settings
    return 1.0 if units.system == "NONE" else float(units.scale_length)


@contextmanager
def in_metres() -> Iterator[None]:
    """Some of Blender's importers and exporters apply the scene's unit, and others do not. In here, none does."""
    units = bpy.context.scene.unit_settings
    scale_length = units.scale_length
    units.scale_length = 1
    try:
        yield
    finally:
        units.scale_length = scale_length
