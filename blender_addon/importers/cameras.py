"""Cameras that match their photos, less the lens's distortion, which Blender's cameras do not have."""

import json
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix

from plenoprop.jobfolder import files

from ..paths import forget_source

SIZE, ASPECT, LABEL = "plenoprop_size", "plenoprop_pixel_aspect", "plenoprop_label"


def make_camera(frame: dict[str, Any], photo: Path) -> bpy.types.Object:
    width, height, fx, fy = frame["w"], frame["h"], frame["fl_x"], frame["fl_y"]
    lens = bpy.data.cameras.new(frame["label"])
    lens.sensor_fit, lens.lens = "HORIZONTAL", fx * lens.sensor_width / width
    lens.shift_x, lens.shift_y = (width / 2 - frame["cx"]) / width, (frame["cy"] - height / 2) / width * fx / fy
    lens[SIZE], lens[ASPECT] = (width, height), (max(1.0, fy / fx), max(1.0, fx / fy))
    camera = bpy.data.objects.new(frame["label"], lens)
    camera.matrix_world = Matrix(frame["transform_matrix"])
    distance = camera.location.length
    lens.display_size, lens.clip_start, lens.clip_end = 0.07 * distance, 0.01 * distance, 1000 * distance
    camera[LABEL] = frame["label"]
    if photo.is_file():
        background, lens.show_background_images = lens.background_images.new(), True
        background.image, background.frame_method, background.alpha = bpy.data.images.load(str(photo)), "STRETCH", 0.7
        background.image.pack()  # a later run replaces the file
        forget_source(background.image)
    return camera


def import_cameras(folder: Path) -> list[bpy.types.Object]:
    frames, photos = json.loads((folder / files.CAMERAS).read_bytes())["frames"], folder / files.EXTRAS / "undistorted"
    return [make_camera(frame, photos / f"{Path(frame['label']).name}.jpg") for frame in frames]


def is_photo_camera(candidate: bpy.types.Object | None) -> bool:
    return candidate is not None and candidate.type == "CAMERA" and SIZE in candidate.data


def look_through(scene: bpy.types.Scene, camera: bpy.types.Object) -> None:
    """Resolution belongs to the scene, so it has to follow the camera."""
    scene.camera = camera
    scene.render.resolution_x, scene.render.resolution_y = camera.data[SIZE]
    scene.render.pixel_aspect_x, scene.render.pixel_aspect_y = camera.data[ASPECT]
