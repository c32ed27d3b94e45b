"""Reads `transforms*.json`, as NeRF-synthetic, Instant-NGP and nerfstudio write them."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry import OPENGL_FROM_OPENCV, Array, Camera, Lens
from ..jobfolder import places
from ..protocol.errors import Refusal
from .model import Capture, Solve
from .photos import MOST_PIXELS, SUFFIXES, Photo, in_threads
from .scan import check_within, rigid_pose, stored_size, try_inspect, upright_camera

LONGEST_PATH = 1000  # characters
CAMERA_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")


class Frame:
    """One entry of `frames`, which takes what it lacks from the top of its file."""

    def __init__(self, file: Path, number: int, values: dict[str, Any]) -> None:
        self.file = file
        self.values = values
        self.where = f"{file}, frame {number}"

    def number(self, key: str, default: float | None = None) -> float:
        value = self.values.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e12:
            raise Refusal(f"{self.where}: {key} must be a number, not {value!r}.")
        return value

    def written_path(self, key: str) -> Path:
        written = self.values.get(key)
        if not isinstance(written, str) or not written.strip("./\\") or "\0" in written or len(written) > LONGEST_PATH:
            raise Refusal(f"{self.where}: {key} must name a file.")
        return places.resolved(written.replace("\\", "/"), self.file.parent)

    def path(self, key: str) -> Path:
        """The file that is meant, whose suffix may be left unwritten."""
        path = self.written_path(key)
        for suffix in ("", *SUFFIXES, *map(str.upper, SUFFIXES)):
            candidate = Path(f"{path}{suffix}")
            # Unlike Path.is_file, this takes a name that is too long for one that is missing.
            if os.path.isfile(candidate):  # noqa: PTH113
                return candidate
        return path

    def pose(self) -> Array:
        try:
            matrix = np.array(self.values["transform_matrix"], float)
        except (KeyError, TypeError, ValueError, OverflowError):
            matrix = np.zeros(0)
        return rigid_pose(matrix, f"{self.where}: transform_matrix") @ OPENGL_FROM_OPENCV

    def focal(self, axis: str, extent: float) -> float | None:
        if f"fl_{axis}" in self.values:
            return self.number(f"fl_{axis}")
        if f"camera_angle_{axis}" not in self.values:
            return None
        angle = self.number(f"camera_angle_{axis}")
        if not 0 < angle < math.pi:
            raise Refusal(f"{self.where}: camera_angle_{axis} must be in radians, between 0 and pi.")
        return extent / 2 / math.tan(angle / 2)

    def camera(self, size: tuple[int, int] | None) -> Camera:
        """As it is written. `size` stands in for a missing w and h."""
        model = "fisheye" if self.values.get("is_fisheye") else self.values.get("camera_model", "OPENCV")
        if model not in CAMERA_MODELS:
            raise Refusal(f"{self.where}: the camera model {model} is not supported. Undistort the photos first.")
        width, height = self.number("w", size and size[0]), self.number("h", size and size[1])
        fx, fy = self.focal("x", width), self.focal("y", height)
        fx, fy = fx or fy, fy or fx  # either stands in for the other
        if fx is None or fy is None or min(fx, fy, width, height) < 1:
            raise Refusal(f"{self.where}: give a positive fl_x or camera_angle_x, and a positive w and h if any.")
        centre = self.number("cx", width / 2), self.number("cy", height / 2)
        distortion = [self.number(term, 0.0) for term in ("k1", "k2", "k3", "p1", "p2")]
        return Camera(Lens(round(width), round(height), fx, fy, *centre, *distortion), self.pose())

    def camera_of(self, photo: Photo) -> Camera:
        if self.values.get("upright_photos"):
            photo = replace(photo, orientation=1)
        return upright_camera(self.camera(stored_size(photo)), photo, self.file)


def read_frames(file: Path) -> list[Frame]:
    try:
        top = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{file} is not valid JSON: {error}.") from error
    frames = top.get("frames") if isinstance(top, dict) else None
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise Refusal(f"{file} must hold a list called frames, with an object for each photo.")
    return [Frame(file, number, top | frame) for number, frame in enumerate(frames, 1)]


def read_transforms(folder: Path, training: Path, test: Path | None, confined: bool = False) -> Capture:
    files = [training, test] if test else [training]
    frames = [frame for file in files for frame in read_frames(file)]
    if confined:
        keys = ("file_path", "mask_path")
        written = (frame.written_path(key) for frame in frames for key in keys if key in frame.values)
        check_within(folder, written, training)
    paths = [frame.path("file_path") for frame in frames]
    names = [Path(os.path.relpath(path, folder)).as_posix() for path in paths]
    solve = Solve({})
    capture = Capture(folder, [], solve, sources=files)
    inspected = in_threads(try_inspect, zip(names, paths, strict=True))
    for frame, name, photo in zip(frames, names, inspected, strict=True):
        if isinstance(photo, str):
            capture.left_out[name] = photo
            continue
        camera = frame.camera_of(photo)
        if name not in solve.cameras:
            solve.cameras[name] = camera
            if "mask_path" in frame.values:
                photo = replace(photo, mask=frame.path("mask_path"))
            capture.photos.append(photo)
            if frame.file == test:
                capture.test_split.add(name)
        elif not np.allclose(solve.cameras[name].pose, camera.pose):
            raise Refusal(f"{frame.where}: {name} is listed twice, with different poses. Remove one.")
    return capture


def read_cameras(file: Path) -> tuple[dict[str, Camera], set[Path]]:
    """Cameras to render from, and the folders of their photos. A frame needs its photo only if it states no size."""
    cameras: dict[str, Camera] = {}
    folders = set()
    for number, frame in enumerate(read_frames(file)):
        path = frame.path("file_path") if "file_path" in frame.values else Path(f"{number:04}")
        photo = try_inspect((path.name, path))
        if isinstance(photo, str):
            camera = frame.camera(None)
        else:
            camera = frame.camera_of(photo)
            folders.add(path.parent.resolve())
        if camera.lens.width * camera.lens.height > MOST_PIXELS:
            raise Refusal(f"{frame.where}: w and h come to over {MOST_PIXELS // 10**6} megapixels. Make them smaller.")
        name = path.parent.name + "/" + path.name
        if name in cameras:
            name = f"{number:04}_{path.name}"
        cameras[name] = camera
    if not cameras:
        raise Refusal(f"{file} lists no frames.")
    return cameras, folders
