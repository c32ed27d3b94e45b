"""The region box, and setting up, the floor and the size from the viewport."""

from typing import ClassVar

import bpy
from mathutils import Vector

from plenoprop.protocol.errors import Refusal

from ..importers import with_role
from ..placing import placement
from ..scans import needed_result, needed_scan
from .base import Action
from .jobs import run_goal

MARGIN = 1.1


class AddRegion(Action):
    bl_idname, bl_label = "plenoprop.add_region", "Add Region Box"
    bl_description = "Add a box round the prop. Move, turn and scale it to say what to keep, and reconstruct"
    bl_options: ClassVar = {"UNDO"}

    def act(self, context: bpy.types.Context) -> None:
        root = needed_scan(context)
        props, box = with_role(root, "prop"), bpy.data.objects.new(f"{root.name} region", None)
        reach = min((camera.location.length for camera in with_role(root, "camera")), default=2) / 3
        low, high = (
            (Vector(props[0].bound_box[corner]) for corner in (0, 6))
            if props
            else (Vector((-reach, -reach, 0)), Vector((reach, reach, 2 * reach)))
        )
        box.empty_display_type, box.parent, box.location, box.scale = (
            "CUBE",
            root,
            (low + high) / 2,
            (high - low) * MARGIN / 2,
        )
        root.users_collection[0].objects.link(box)
        for member in context.selected_objects:
            member.select_set(False)
        box.select_set(True)
        context.view_layer.objects.active = context.scene.plenoprop.region_box = box


class ApplyPlacement(Action):
    bl_idname, bl_label = "plenoprop.apply_placement", "Apply Placement"
    bl_description = (
        "First move, turn and scale the scan's parent until the prop stands right, at its real size. "
        "This then gives every file of the job that up, floor and size"
    )

    def act(self, context: bpy.types.Context) -> None:
        root, own = needed_scan(context), context.scene.plenoprop
        result = needed_result(root)
        if own.folders()[1] != result.job:
            raise Refusal(f"The panel is set to another job than {root.name}'s. Import its folder first.")
        context.view_layer.update()
        for name, value in placement(root).items():
            setattr(own, name, value)
        run_goal(context.scene, result.goal)
