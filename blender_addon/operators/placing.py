"""The region box, and setting up, the floor and the size from the viewport."""

from typing import ClassVar

import bpy
from mathutils import Vector

from ..importers import with_role
from ..placing import placement_settings
from ..scans import require_scan
from ..updating import require_panel_job, require_unedited
from .base import Action
from .jobs import run_goal

MARGIN = 1.1  # a new region box's size, over the prop's


class AddRegion(Action):
    bl_idname = "plenoprop.add_region"
    bl_label = "Add Region Box"
    bl_description = "Add a box round the prop. Drag its handles: what is red will be cut. Then press Rebuild"
    bl_options: ClassVar = {"UNDO"}

    def act(self, context: bpy.types.Context) -> None:
        root = require_scan(context)
        require_unedited(context.scene)
        props = with_role(root, "prop")
        box = bpy.data.objects.new(f"{root.name} region", None)
        if props:
            corners = props[0].bound_box
            low, high = Vector(corners[0]), Vector(corners[6])
        else:
            half = min((camera.location.length for camera in with_role(root, "camera")), default=2) / 3
            low, high = Vector((-half, -half, 0)), Vector((half, half, 2 * half))
        box.empty_display_type = "CUBE"
        box.parent = root
        box.location = (low + high) / 2
        box.scale = (high - low) * MARGIN / 2
        root.users_collection[0].objects.link(box)
        for obj in context.selected_objects:
            obj.select_set(False)
        box.select_set(True)
        context.view_layer.objects.active = context.scene.plenoprop.region_box = box


class ApplyPlacement(Action):
    bl_idname = "plenoprop.apply_placement"
    bl_label = "Apply Placement"
    bl_description = (
        "First move, turn and scale the scan's parent until the prop stands right, at its real size. "
        "This then gives every file of the job that up, floor and size"
    )

    def act(self, context: bpy.types.Context) -> None:
        root = require_scan(context)
        panel = context.scene.plenoprop
        result = require_panel_job(context.scene, root)
        context.view_layer.update()
        for name, value in placement_settings(root).items():
            setattr(panel, name, value)
        run_goal(context.scene, result.goal)
