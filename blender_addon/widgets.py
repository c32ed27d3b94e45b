"""Small helpers for Blender's interface."""

import textwrap

import bpy

LETTER_WIDTH, MARGINS = 6.3, 75  # pixels, at a scale of 1


def paragraph(
    layout: bpy.types.UILayout, context: bpy.types.Context, text: str, icon: str, alert: bool = False
) -> None:
    """Labels do not wrap by themselves."""
    letters = (context.region.width / context.preferences.system.ui_scale - MARGINS) / LETTER_WIDTH
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.8
    for number, line in enumerate(textwrap.wrap(text, max(12, int(letters)))):
        column.label(text=line, icon="BLANK1" if number else icon, translate=False)


def first_viewport() -> bpy.types.SpaceView3D | None:
    areas = (area for window in bpy.context.window_manager.windows for area in window.screen.areas)
    return next((area.spaces.active for area in (bpy.context.area, *areas) if area and area.type == "VIEW_3D"), None)
