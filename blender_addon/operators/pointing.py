"""What the tools share that take clicks in the viewport."""

from typing import Any, ClassVar

import bpy
from bpy_extras import view3d_utils
from mathutils import Vector

from plenoprop.protocol.errors import Refusal

from .base import Action, require_idle, show_refusal

ENDING_EVENTS = ("RIGHTMOUSE", "ESC", "RET")


def is_over(region: bpy.types.Region, event: bpy.types.Event) -> bool:
    return bool(0 <= event.mouse_x - region.x < region.width and 0 <= event.mouse_y - region.y < region.height)


def region_under(area: bpy.types.Area, event: bpy.types.Event) -> bpy.types.Region | None:
    """The picture itself, unless a sidebar or a header covers it there."""
    under = [region for region in area.regions if is_over(region, event)]
    return under[0] if [region.type for region in under] == ["WINDOW"] else None


class PointingAction(Action):
    """It takes clicks until it has enough, or the artist ends it. The view can be moved meanwhile."""

    bl_options: ClassVar = {"INTERNAL"}

    def begin(self, context: bpy.types.Context) -> str:
        """Returns what to tell the artist."""
        raise NotImplementedError

    def take(self, context: bpy.types.Context, origin: Vector, direction: Vector) -> bool:
        """A ray, in the scene. Returns whether that was the last."""
        raise NotImplementedError

    def end(self, context: bpy.types.Context) -> None:
        context.window.cursor_modal_restore()
        if context.area:
            context.area.header_text_set(None)
            context.area.tag_redraw()

    def cancel(self, context: bpy.types.Context) -> None:
        self.end(context)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        try:
            require_idle()
            prompt = self.begin(context)
        except (Refusal, OSError) as error:
            return show_refusal(self, error)
        context.area.header_text_set(f"{prompt}. Right-click or Esc to stop")
        context.window.cursor_modal_set("EYEDROPPER")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if event.value != "PRESS" or event.type not in ("LEFTMOUSE", *ENDING_EVENTS) or event.alt:
            return {"PASS_THROUGH"}
        region: Any = context.area and region_under(context.area, event)
        if event.type in ENDING_EVENTS or not region:
            self.end(context)
            return {"FINISHED"} if event.type in ENDING_EVENTS else {"FINISHED", "PASS_THROUGH"}
        pixel = event.mouse_x - region.x, event.mouse_y - region.y
        origin = view3d_utils.region_2d_to_origin_3d(region, region.data, pixel, clamp=100 * region.data.view_distance)
        try:
            if self.take(context, origin, view3d_utils.region_2d_to_vector_3d(region, region.data, pixel)):
                self.end(context)
                return {"FINISHED"}
        except (Refusal, OSError) as error:
            self.report({"WARNING"}, str(error))
        context.area.tag_redraw()
        return {"RUNNING_MODAL"}
