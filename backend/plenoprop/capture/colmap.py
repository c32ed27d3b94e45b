"""COLMAP's models as a Solve, and back. This imports pycolmap, so it runs only through `isolation`."""

import zlib  # noqa: F401  # must come before pycolmap, or saving a PNG and compiling with Numba abort
from pathlib import Path

import numpy as np
import pycolmap

from ..geometry import Camera, Lens
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from .model import Solve

pycolmap.logging.minloglevel = 3
CAMERA_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")


def to_lens(camera: pycolmap.Camera) -> Lens:
    params = dict(zip(camera.params_info.split(", "), map(float, camera.params), strict=True))
    if camera.model.name not in CAMERA_MODELS or any(params.get(name) for name in ("k4", "k5", "k6")):
        raise Refusal(f"COLMAP's {camera.model.name} lens is not supported. Run its image_undistorter first.")
    params["k1"] = params.get("k1", params.get("k", 0.0))
    distortion = [params.get(name, 0.0) for name in ("k1", "k2", "k3", "p1", "p2")]
    focal = camera.focal_length_x, camera.focal_length_y
    return Lens(camera.width, camera.height, *focal, params["cx"], params["cy"], *distortion)


def to_colmap_camera(lens: Lens, camera_id: int) -> pycolmap.Camera:
    camera_model = "OPENCV"
    params = [lens.fx, lens.fy, lens.cx, lens.cy, lens.k1, lens.k2, lens.p1, lens.p2]
    if lens.k3:
        camera_model = "FULL_OPENCV"
        params += [lens.k3, 0, 0, 0]
    return pycolmap.Camera(camera_id=camera_id, model=camera_model, width=lens.width, height=lens.height, params=params)


def to_solve(model: pycolmap.Reconstruction) -> Solve:
    points = dict(sorted(model.points3D.items()))
    rows = {point_id: row for row, point_id in enumerate(points)}
    solve = Solve({}, reprojection_error=model.compute_mean_reprojection_error() if points else None)
    solve.points = np.array([point.xyz for point in points.values()]).reshape(-1, 3)
    solve.colours = np.array([point.color for point in points.values()], np.uint8).reshape(-1, 3)
    for image_id in model.reg_image_ids():
        image = model.images[image_id]
        pose = np.vstack([image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]])
        observations = image.get_observation_points2D()
        solve.cameras[image.name] = Camera(to_lens(model.cameras[image.camera_id]), pose)
        solve.track_ids[image.name] = np.array([rows[keypoint.point3D_id] for keypoint in observations], np.int32)
        solve.keypoints[image.name] = np.array([keypoint.xy for keypoint in observations]).reshape(-1, 2)
    return solve


def read_largest(folders: list[Path], listener: Listener) -> tuple[Path, Solve]:
    """The model with the most registered images, and its folder."""
    models = {}
    for folder in folders:
        try:
            models[folder] = pycolmap.Reconstruction(folder)
        except (ValueError, RuntimeError, IndexError, MemoryError) as error:
            raise Refusal(f"{folder} is not a whole COLMAP model ({error}). Export it again.") from error
    largest = max(models, key=lambda folder: models[folder].num_reg_images())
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
        image = pycolmap.Image(name, solve.keypoints[name], camera_ids[camera.lens], image_id)
        camera_from_world = pycolmap.Rigid3d(np.linalg.inv(camera.pose)[:3])
        model.add_image_with_trivial_frame(image, camera_from_world)
        for keypoint_index, track_id in enumerate(solve.track_ids[name].tolist()):
            tracks[track_id].add_element(image_id, keypoint_index)

    for point, track, colour in zip(solve.points, tracks, solve.colours, strict=True):
        if track.length():
            model.add_point3D(point, track, colour)
    model.update_point_3d_errors()
    model.write_binary(folder)
