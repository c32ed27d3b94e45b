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
    rows = {key: row for row, key in enumerate(points)}
    solve = Solve({}, reprojection_error=model.compute_mean_reprojection_error() if points else None)
    solve.points = np.array([point.xyz for point in points.values()]).reshape(-1, 3)
    solve.colours = np.array([point.color for point in points.values()], np.uint8).reshape(-1, 3)
    for image in (model.images[key] for key in model.reg_image_ids()):
        pose = np.vstack([image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]])
        seen = image.get_observation_points2D()
        solve.cameras[image.name] = Camera(to_lens(model.cameras[image.camera_id]), pose)
        solve.track_ids[image.name] = np.array([rows[mark.point3D_id] for mark in seen], np.int32)
        solve.keypoints[image.name] = np.array([mark.xy for mark in seen]).reshape(-1, 2)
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


def write_model(solve: Solve, folder: Path, listener: Listener) -> None:
    """As binary files, since a space in a name breaks the text ones."""
    model, lenses = pycolmap.Reconstruction(), dict.fromkeys(camera.lens for camera in solve.cameras.values())
    numbers = {lens: number for number, lens in enumerate(lenses, 1)}
    for lens, number in numbers.items():
        terms = [lens.fx, lens.fy, lens.cx, lens.cy, lens.k1, lens.k2, lens.p1, lens.p2]
        kind, terms = ("FULL_OPENCV", [*terms, lens.k3, 0, 0, 0]) if lens.k3 else ("OPENCV", terms)
        model.add_camera_with_trivial_rig(
            pycolmap.Camera(camera_id=number, model=kind, width=lens.width, height=lens.height, params=terms)
        )
    tracks = [pycolmap.Track() for _ in solve.points]
    for number, (name, camera) in enumerate(solve.cameras.items(), 1):
        image = pycolmap.Image(name, solve.keypoints[name], numbers[camera.lens], number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(camera.pose)[:3]))
        for mark, point in enumerate(solve.track_ids[name].tolist()):
            tracks[point].add_element(number, mark)
    for point, track, colour in zip(solve.points, tracks, solve.colours, strict=True):
        if track.length():
            model.add_point3D(point, track, colour)
    model.update_point_3d_errors()
    model.write_binary(folder)
