"""Looking through the photos' cameras, and at the trained field."""

import json
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import bpy
from mathutils import Matrix

from plenoprop.jobfolder import files
from plenoprop.jobfolder.folder import JobFolder
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done
from plenoprop.protocol.settings import RenderSettings, UndistortSettings

from ..importers import ledger, with_role
from ..importers.cameras import LABEL, is_photo_camera, look_through, make_camera, show_photo
from ..paths import resolved
from ..running import Callback
from ..scans import require_result, require_scan
from ..widgets import first_viewport
from .base import Action, FileAction, launch

VIEW_PIXELS = 900  # at most, along the longer side
VIEW_ROLE = "field view"


def enter_camera_view(local_camera: bpy.types.Object | None = None) -> None:
    """The scene's camera, or the viewport's local one, which leaves the scene's renders alone."""
    if space := first_viewport():
        space.use_local_camera = bool(local_camera)
        space.camera = local_camera or bpy.context.scene.camera
        space.region_3d.view_perspective = "CAMERA"
        space.overlay.show_overlays = True  # a camera's photo is one


def frame_of(projection: Matrix, scan_from_camera: Matrix, width: int, height: int) -> dict[str, Any]:
    """A camera as transforms.json has it, from OpenGL's matrix."""
    if projection[3][3]:
        raise Refusal("The field is rendered in perspective alone. Switch the view or the camera to it.")
    location, rotation, _ = scan_from_camera.decompose()
    return {
        "w": width,
        "h": height,
        "fl_x": projection[0][0] * width / 2,
        "fl_y": projection[1][1] * height / 2,
        "cx": (1 - projection[0][2]) * width / 2,
        "cy": (1 + projection[1][2]) * height / 2,
        "transform_matrix": [list(row) for row in Matrix.LocRotScale(location, rotation, None)],
    }


def render_field(root: bpy.types.Object, frames: list[dict[str, Any]], target: Path, callback: Callback) -> None:
    """The newest field of the scan's job."""
    result = require_result(root)
    folder = JobFolder(result.job).results().get(files.NEWER["train"], result).path
    views = Path(tempfile.mkdtemp(dir=bpy.app.tempdir), "views.json")
    views.write_text(json.dumps({"frames": frames}))
    settings = RenderSettings(views=str(views), device=bpy.context.scene.plenoprop.device)
    launch("render", folder, target, settings, callback)


def fetch_photos(root: bpy.types.Object) -> None:
    """For the cameras of a job that wrote no undistorted photos."""
    folder = Path(tempfile.mkdtemp(dir=bpy.app.tempdir), "photos")
    name = root.name

    def show(done: Done) -> None:
        if scan := bpy.data.objects.get(name):
            untouched = ledger.untouched(scan)
            bare = [camera for camera in with_role(scan, "camera") if not camera.data.background_images]
            for camera in bare:
                show_photo(camera, folder / f"{camera[LABEL]}.jpg")
            ledger.stamp(untouched.intersection(bare))

    result = require_result(root)
    result.origin.needed_capture(result.job, "Choose their new place as the Capture, and press Reconstruct.")
    launch("undistort", result.path, folder, UndistortSettings(), show)


class LookThrough(Action):
    bl_idname = "plenoprop.look_through"
    bl_label = "Look Through Photo"
    bl_description = "Look through the selected photo's camera, or the one before or after, at its resolution"
    bl_options: ClassVar = {"UNDO"}

    step: bpy.props.IntProperty(name="Step", description="How many photos to go on by", options={"SKIP_SAVE"})

    photo: bpy.props.StringProperty(name="Photo", description="The label of one to go to", options={"SKIP_SAVE"})

    def act(self, context: bpy.types.Context) -> None:
        root = require_scan(context)
        cameras = with_role(root, "camera")
        if not cameras:
            return
        scene = context.scene
        start = context.active_object if is_photo_camera(context.active_object) and not self.step else scene.camera
        start = next((camera for camera in cameras if camera[LABEL] == self.photo), start)
        index = cameras.index(start) if start in cameras else 0
        camera = cameras[(index + self.step) % len(cameras)]
        look_through(scene, camera)
        enter_camera_view()
        if not camera.data.background_images:
            try:
                fetch_photos(root)
            except Refusal as refusal:  # the view through the camera is of use without its photo
                self.report({"WARNING"}, f"The photo cannot be shown. {refusal}")


class ViewField(Action):
    bl_idname = "plenoprop.view_field"
    bl_label = "View Field"
    bl_description = "Render the trained field from this view, and show it through a camera there"

    def act(self, context: bpy.types.Context) -> None:
        root = require_scan(context)
        region = next(region for region in context.area.regions if region.type == "WINDOW")
        view = context.space_data.region_3d
        shrink = min(1, VIEW_PIXELS / max(region.width, region.height))
        name = root.name
        scan_from_view = root.matrix_world.inverted_safe() @ view.view_matrix.inverted()
        width, height = round(region.width * shrink), round(region.height * shrink)
        frame = frame_of(view.window_matrix, scan_from_view, width, height)
        target = Path(tempfile.mkdtemp(dir=bpy.app.tempdir))

        def show(done: Done) -> None:
            scan = bpy.data.objects.get(name)
            if not scan:
                raise Refusal(f"{name} has left the scene.")
            ledger.remove(set(with_role(scan, VIEW_ROLE)) & ledger.untouched(scan))
            camera = make_camera(frame | {"label": f"{name} field"}, target.parent / done.files[0])
            camera.parent = scan
            camera[ledger.ROLE] = VIEW_ROLE
            background = camera.data.background_images[0]
            background.display_depth = "FRONT"
            scan.users_collection[0].objects.link(camera)
            render = bpy.context.scene.render  # its shape is the camera frame's, whose width the picture must fill
            is_wider = width / height > render.resolution_x / render.resolution_y
            background.frame_method = "FIT" if is_wider else "CROP"
            ledger.stamp([camera])
            enter_camera_view(camera)

        render_field(root, [frame], target, show)


class RenderField(FileAction):
    bl_idname = "plenoprop.render_field"
    bl_label = "Render Field Animation"
    bl_description = "Render the trained field along the scene camera's animation, as an .mp4 or a folder of pictures"

    filepath: bpy.props.StringProperty(
        name="File", description="An .mp4 file, or a folder", subtype="FILE_PATH", default="field.mp4"
    )

    def act(self, context: bpy.types.Context) -> None:
        root = require_scan(context)
        scene = context.scene
        if not scene.camera:
            raise Refusal("The scene has no camera. Add one, and animate it.")
        render = scene.render
        width = max(2, render.resolution_x * render.resolution_percentage // 100)
        height = max(2, render.resolution_y * render.resolution_percentage // 100)
        current_frame = scene.frame_current
        frames = []
        try:
            for number in range(scene.frame_start, scene.frame_end + 1, scene.frame_step):
                scene.frame_set(number)
                depsgraph = context.evaluated_depsgraph_get()
                camera = scene.camera.evaluated_get(depsgraph)
                projection = camera.calc_matrix_camera(
                    depsgraph, x=width, y=height, scale_x=render.pixel_aspect_x, scale_y=render.pixel_aspect_y
                )
                scan_from_camera = root.matrix_world.inverted_safe() @ camera.matrix_world
                frames.append(frame_of(projection, scan_from_camera, width, height))
        finally:
            scene.frame_set(current_frame)
        render_field(root, frames, resolved(self.filepath), lambda done: None)
