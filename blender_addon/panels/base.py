"""What the sidebar's panels share."""

from typing import Any, ClassVar

import bpy

from ..running import job

MAIN = "PLENOPROP_PT_main"


class Sidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Plenoprop"


class SubPanel(Sidebar):
    bl_parent_id = MAIN
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}


def controls(layout: bpy.types.UILayout) -> bpy.types.UILayout:
    """A column that is dimmed while a job runs. A button that was disabled under the pointer would stay so."""
    column = layout.column()
    column.active = job.session is None
    return column


def draw_fields(layout: bpy.types.UILayout, group: Any, *names: str, **placeholders: str) -> None:
    column = controls(layout)
    column.enabled = job.session is None
    column.use_property_split = True
    column.use_property_decorate = False
    for name in (*placeholders, *names):
        column.prop(group, name, placeholder=placeholders.get(name, ""))
