"""COLMAP's models as a Solve, and back. This imports pycolmap, so it runs only through `isolation`."""

import os
import zlib  # noqa: F401  # must come before pycolmap, or saving a PNG and compiling with Numba abort
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from ..geometry import DISTORTION_TERMS, Camera, Lens
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from .model import Solve

pycolmap.logging.minloglevel = 3
SIMPLER_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV")  # than a Lens
SIMPLER_FISHEYES = ("SIMPLE_FISHEYE", "FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE")
AXIS_STEP = 1e-5
MOST_MISFIT = 3e-4  # of a picture's longer side, where a Lens stands in for another model


def nearest_lens(camera: pycolmap.Camera, pinhole: Lens) -> Lens:
    near_axis = np.asarray(camera.img_from_cam(np.array([[AXIS_STEP, AXIS_STEP, 1.0]])))[0]
    fx, fy = ((near_axis - [pinhole.cx, pinhole.cy]) / AXIS_STEP).tolist()  # some models magnify their middle
    pinhole = replace(pinhole, fx=fx, fy=fy)
    pixels = pinhole.grid()
    rays = np.pad(np.asarray(camera.cam_from_img(pixels)), ((0, 0), (0, 1)), constant_values=1)
    in_front = np.isfinite(rays).all(1)
    rays, pixels = rays[in_front], pixels[in_front]
    for fisheye in (False, True):
        lens = replace(pinhole, fisheye=fisheye).fitted(rays, pixels)
        if in_front.any() and np.abs(lens.project(rays) - pixels).max() < MOST_MISFIT * max(lens.width, lens.height):
            return lens
    raise Refusal(f"This {camera.model.name} lens of COLMAP's is not supported. Run its image_undistorter first.")


def to_lens(camera: pycolmap.Camera) -> Lens:
    model = camera.model.name
    if model == "EQUIRECTANGULAR":
        raise Refusal("The COLMAP model is of EQUIRECTANGULAR panoramas. Cut them into plain photos, and pose those.")
    params = dict(zip(camera.params_info.split(", "), map(float, camera.params), strict=True))
    focal = camera.focal_length_x, camera.focal_length_y
    if not np.isfinite(camera.params).all() or min(*focal, camera.width, camera.height) < 1:
        raise Refusal(
            f"COLMAP's camera {camera.camera_id} has a focal length of {min(focal):g}, and a size of "
            f"{camera.width}x{camera.height}. Export the model again, or pass its images folder alone."
        )
    pinhole = Lens(camera.width, camera.height, *focal, params["cx"], params["cy"])
    is_polynomial = model == "FULL_OPENCV" and not any(params[term] for term in ("k4", "k5", "k6"))
    if model not in (*SIMPLER_MODELS, *SIMPLER_FISHEYES) and not is_polynomial:
        return nearest_lens(camera, pinhole)
    params["k1"] = params.get("k1", params.get("k", 0.0))
    distortion: dict[str, Any] = {term: params.get(term, 0.0) for term in DISTORTION_TERMS}
    return replace(pinhole, fisheye=model in SIMPLER_FISHEYES, **distortion)


def to_colmap_camera(lens: Lens, camera_id: int) -> pycolmap.Camera:
    if lens.k4 and not lens.fisheye:  # COLMAP's own k4 divides
        lens = lens.fitted(lens.unproject(lens.grid()), lens.grid(), ("k1", "k2", "k3", "p1", "p2"))
    if lens.fisheye:
        model = "THIN_PRISM_FISHEYE" if lens.p1 or lens.p2 else "OPENCV_FISHEYE"
    else:
        model = "FULL_OPENCV" if lens.k3 else "OPENCV"
    camera = pycolmap.Camera.create_from_model_name(camera_id, model, lens.fx, lens.width, lens.height)
    camera.params = [getattr(lens, name, 0.0) for name in camera.params_info.split(", ")]
    return camera


def to_solve(model: pycolmap.Reconstruction) -> Solve:
    points = dict(sorted(model.points3D.items()))
    rows = {point_id: row for row, point_id in enumerate(points)}
    solve = Solve({}, reprojection_error=model.compute_mean_reprojection_error() if points else None)
    solve.points = np.array([point.xyz for point in points.values()]).reshape(-1, 3)
    solve.colours = np.array([point.color for point in points.values()], np.uint8).reshape(-1, 3)
    lenses = {camera_id: to_lens(model.cameras[camera_id]) for camera_id in model.cameras}
    for image_id in model.reg_image_ids():
        image = model.images[image_id]
        pose = np.vstack([image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]])
        observations = [keypoint for keypoint in image.get_observation_points2D() if keypoint.point3D_id in rows]
        solve.cameras[image.name] = Camera(lenses[image.camera_id], pose)
        solve.track_ids[image.name] = np.array([rows[keypoint.point3D_id] for keypoint in observations], np.int32)
        solve.keypoints[image.name] = np.array([keypoint.xy for keypoint in observations]).reshape(-1, 2)
    return solve


def restore_names(model: pycolmap.Reconstruction, listing: Path) -> None:
    """COLMAP writes a name with spaces to a text model, and reads it back only as far as the first."""
    lines = [line for line in os.fsdecode(listing.read_bytes()).splitlines() if not line.startswith("#")]
    for words in (line.split(maxsplit=9) for line in lines):
        image_id = int(words[0]) if len(words) == 10 and words[0].isdecimal() else -1
        if image_id in model.images and words[9].split()[0] == model.images[image_id].name:
            model.images[image_id].name = words[9].strip()


def read_largest(folders: list[Path], listener: Listener) -> tuple[Path, Solve]:
    """The model with the most registered images, and its folder."""
    models = {}
    for folder in folders:
        try:
            models[folder] = pycolmap.Reconstruction(folder)
        except (ValueError, RuntimeError, IndexError, MemoryError) as error:
            raise Refusal(f"{folder} is not a whole COLMAP model ({error}). Export it again.") from error
    largest = max(models, key=lambda folder: models[folder].num_reg_images())
    if not (largest / "images.bin").exists():
        restore_names(models[largest], largest / "images.txt")
    return largest, to_solve(models[largest])


def write_model(solve: Solve, folder: Path, listener: Listener) -> None:
    """As binary files, since a space in a name breaks the text ones."""
    model = pycolmap.Reconstruction()
    lenses = dict.fromkeys(camera.lens for camera in solve.cameras.values())
    camera_ids = {lens: camera_id for camera_id, lens in enumerate(lenses, 1)}
    for lens, camera_id in camera_ids.items():
        model.add_camera_with_trivial_rig(to_colmap_camera(lens, camera_id))

    tracks = [pycolmap.Track() for _ in solve.points]
    for image_id, (name, camera) in enumerate(solve.cameras.items(), 1):
        file_name: Any = os.fsencode(name)  # it need not be UTF-8
        image = pycolmap.Image(file_name, solve.keypoints[name], camera_ids[camera.lens], image_id)
        camera_from_world = pycolmap.Rigid3d(np.linalg.inv(camera.pose)[:3])
        model.add_image_with_trivial_frame(image, camera_from_world)
        for keypoint_index, track_id in enumerate(solve.track_ids[name].tolist()):
            tracks[track_id].add_element(image_id, keypoint_index)

    for point, track, colour in zip(solve.points, tracks, solve.colours, strict=True):
        if track.length():
            model.add_point3D(point, track, colour)
    model.update_point_3d_errors()
    model.write_binary(folder)
