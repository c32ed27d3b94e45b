"""Small helpers for Blender's interface."""

import textwrap

import bpy

CHARACTER_WIDTH = 6.3  # pixels, at a scale of 1
MARGINS = 75  # likewise


def paragraph(
    layout: bpy.types.UILayout, context: bpy.types.Context, text: str, icon: str, alert: bool = False, lines: int = 0
) -> None:
    """Labels do not wrap by themselves. With `lines`, it takes just so many, whatever its length."""
    characters = (context.region.width / context.preferences.system.ui_scale - MARGINS) / CHARACTER_WIDTH
    column = layout.column(align=True)
    column.alert = alert
    column.scale_y = 0.8
    wrapped = textwrap.wrap(text, max(12, int(characters)), max_lines=lines or None, placeholder="…")
    for number, line in enumerate(wrapped + [""] * (lines - len(wrapped))):
        column.label(text=line, icon="BLANK1" if number else icon, translate=False)


def first_viewport() -> bpy.types.SpaceView3D | None:
    areas = (area for window in bpy.context.window_manager.windows for area in window.screen.areas)
    return next((area.spaces.active for area in (bpy.context.area, *areas) if area and area.type == "VIEW_3D"), None)
