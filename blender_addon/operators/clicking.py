"""Keeping or removing a thing with a click."""

from typing import ClassVar

import bpy
from mathutils import Vector

from ..importers.cameras import LABEL
from ..importers.ledger import ROLE
from ..scans import require_scan
from ..selecting import remove_click, selector
from ..updating import require_panel_job, require_unedited
from .base import Action
from .pointing import PointingAction

SETTINGS = [
    ("pick", "Keep", "Click things that belong to the prop: in a photo, or on their points. Then press Rebuild"),
    ("drop", "Remove", "Click things that do not belong to the prop: on it, or in a photo. Then press Rebuild"),
]


def photo_in_view(context: bpy.types.Context, root: bpy.types.Object) -> str:
    space = context.space_data
    camera = space.camera if space.use_local_camera else context.scene.camera
    looks_through = space.region_3d.view_perspective == "CAMERA" and camera and camera.parent == root
    return str(camera.get(LABEL, "")) if looks_through and camera.get(ROLE) == "camera" else ""


class ClickThing(PointingAction):
    bl_idname = "plenoprop.click_thing"
    bl_label = "Keep or Remove"
    bl_description = "Say that the thing along a ray is part of the prop, or is not"

    setting: bpy.props.EnumProperty(name="Kind", description="What a click means", items=SETTINGS)
    origin: bpy.props.FloatVectorProperty(name="Origin", description="Of the ray, in the scene")
    direction: bpy.props.FloatVectorProperty(name="Direction", description="Of the ray, in the scene")
    photo: bpy.props.StringProperty(
        name="Photo", description="The label of the camera that the ray is from, if any", options={"SKIP_SAVE"}
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return next(text for name, _, text in SETTINGS if name == properties.setting)

    def begin(self, context: bpy.types.Context) -> str:
        root = require_scan(context)
        require_panel_job(context.scene, root)
        require_unedited(context.scene)
        selector.start(root)
        return f"Click what to {'keep' if self.setting == 'pick' else 'remove'}"

    def ask(self, root: bpy.types.Object, origin: Vector, direction: Vector, photo: str) -> None:
        scan_from_scene = root.matrix_world.inverted_safe()
        selector.ask(root, self.setting, scan_from_scene @ origin, scan_from_scene.to_3x3() @ direction, photo)

    def take(self, context: bpy.types.Context, origin: Vector, direction: Vector) -> bool:
        root = require_scan(context)
        self.ask(root, origin, direction, photo_in_view(context, root))
        return False

    def act(self, context: bpy.types.Context) -> None:
        self.begin(context)
        self.ask(require_scan(context), Vector(self.origin), Vector(self.direction), self.photo)
        selector.wait()


class RemoveClick(Action):
    bl_idname = "plenoprop.remove_click"
    bl_label = "Take Click Back"
    bl_description = "Take this click back"
    bl_options: ClassVar = {"UNDO", "INTERNAL"}

    setting: bpy.props.EnumProperty(name="Kind", description="What the click meant", items=SETTINGS)
    click: bpy.props.StringProperty(name="Click", description="Its photo and pixel")

    def act(self, context: bpy.types.Context) -> None:
        remove_click(context.scene.plenoprop, self.setting, self.click)
