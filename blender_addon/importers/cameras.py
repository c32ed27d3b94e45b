"""Pinhole cameras that match the undistorted photos. A viewport shows no distortion, so its terms are only kept."""

import json
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix

from plenoprop.jobfolder import files

from ..paths import forget_source

SIZE = "plenoprop_size"
ASPECT = "plenoprop_pixel_aspect"
LABEL = "plenoprop_label"
LENS = "plenoprop_lens"
LENS_TERMS = ("camera_model", "k1", "k2", "k3", "k4", "p1", "p2")


def upright(frame: dict[str, Any]) -> dict[str, Any]:
    """A frame poses its photo's pixels as they are stored, which may be on their side."""
    for _ in range(frame.get("quarter_turns", 0)):
        frame = frame | {
            "w": frame["h"],
            "h": frame["w"],
            "fl_x": frame["fl_y"],
            "fl_y": frame["fl_x"],
            "cx": frame["h"] - frame["cy"],
            "cy": frame["cx"],
            "p1": frame["p2"],
            "p2": -frame["p1"],
            "transform_matrix": [[up, -right, *rest] for right, up, *rest in frame["transform_matrix"]],
        }
    return frame


def make_camera(frame: dict[str, Any], photo: Path) -> bpy.types.Object:
    """From a frame of transforms.json."""
    width, height = frame["w"], frame["h"]
    fx, fy = frame["fl_x"], frame["fl_y"]
    data = bpy.data.cameras.new(frame["label"])
    data.sensor_fit = "HORIZONTAL"
    data.lens = fx * data.sensor_width / width
    data.shift_x = (width / 2 - frame["cx"]) / width
    data.shift_y = (frame["cy"] - height / 2) / width * fx / fy
    data[LENS] = {term: frame[term] for term in LENS_TERMS if term in frame}
    data[SIZE] = (width, height)
    data[ASPECT] = (max(1.0, fy / fx), max(1.0, fx / fy))
    camera = bpy.data.objects.new(frame["label"], data)
    camera.matrix_world = Matrix(frame["transform_matrix"])
    distance = camera.location.length
    data.display_size = 0.015 * distance
    data.clip_start = 0.01 * distance
    data.clip_end = 1000 * distance
    camera[LABEL] = frame["label"]
    show_photo(camera, photo)
    return camera


def show_photo(camera: bpy.types.Object, photo: Path) -> None:
    if photo.is_file():
        background = camera.data.background_images.new()
        camera.data.show_background_images = True
        background.image = bpy.data.images.load(str(photo))
        background.frame_method = "STRETCH"
        background.alpha = 1
        background.image.pack()  # a later run replaces the file
        forget_source(background.image)


def import_cameras(folder: Path) -> list[bpy.types.Object]:
    frames = json.loads((folder / files.CAMERAS).read_bytes())["frames"]
    photos = folder / files.EXTRAS / "undistorted"
    return [make_camera(upright(frame), photos / f"{Path(frame['label']).name}.jpg") for frame in frames]


def is_photo_camera(candidate: bpy.types.Object | None) -> bool:
    return candidate is not None and candidate.type == "CAMERA" and SIZE in candidate.data


def look_through(scene: bpy.types.Scene, camera: bpy.types.Object) -> None:
    """Resolution belongs to the scene, so it has to follow the camera."""
    scene.camera = camera
    scene.render.resolution_x, scene.render.resolution_y = camera.data[SIZE]
    scene.render.pixel_aspect_x, scene.render.pixel_aspect_y = camera.data[ASPECT]
