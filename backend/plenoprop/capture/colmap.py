"""COLMAP's models as a Solve. This imports pycolmap, so it runs only through `isolation`."""

import zlib  # noqa: F401  # must come before pycolmap, or saving a PNG and compiling with Numba abort
from pathlib import Path

import numpy as np
import pycolmap

from ..geometry import Camera, Lens
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from .model import Solve

pycolmap.logging.minloglevel = 3
MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
TRUSTED_TRACK = 3  # photos that must agree on a point before the field is held to it


def to_lens(camera: pycolmap.Camera) -> Lens:
    terms = dict(zip(camera.params_info.split(", "), map(float, camera.params), strict=True))
    if camera.model.name not in MODELS or any(terms.get(name) for name in ("k4", "k5", "k6")):
        raise Refusal(f"COLMAP's {camera.model.name} lens is not supported. Run its image_undistorter first.")
    terms["k1"] = terms.get("k1", terms.get("k", 0.0))
    distortion = [terms.get(name, 0.0) for name in ("k1", "k2", "k3", "p1", "p2")]
    focal = camera.focal_length_x, camera.focal_length_y
    return Lens(camera.width, camera.height, *focal, terms["cx"], terms["cy"], *distortion)


def to_solve(model: pycolmap.Reconstruction) -> Solve:
    points = dict(sorted(model.points3D.items()))
    trusted = {key: row for row, (key, point) in enumerate(points.items()) if point.track.length() >= TRUSTED_TRACK}
    solve = Solve({}, reprojection_error=model.compute_mean_reprojection_error() if points else None)
    solve.points = np.array([point.xyz for point in points.values()]).reshape(-1, 3)
    solve.colours = np.array([point.color for point in points.values()], np.uint8).reshape(-1, 3)
    for image in (model.images[key] for key in model.reg_image_ids()):
        pose = np.vstack([image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]])
        seen = [mark.point3D_id for mark in image.get_observation_points2D()]
        solve.cameras[image.name] = Camera(to_lens(model.cameras[image.camera_id]), pose)
        solve.sightings[image.name] = np.array([trusted[key] for key in seen if key in trusted], np.int32)
    return solve


def read_largest(folders: list[Path], listener: Listener) -> tuple[Path, Solve]:
    models = {}
    for folder in folders:
        try:
            models[folder] = pycolmap.Reconstruction(folder)
        except (ValueError, RuntimeError, IndexError, MemoryError) as error:
            raise Refusal(f"{folder} is not a whole COLMAP model ({error}). Export it again.") from error
    largest = max(models, key=lambda folder: models[folder].num_reg_images())
    return largest, to_solve(models[largest])
