"""Reads `transforms*.json`, as NeRF-synthetic, Instant-NGP and nerfstudio write them."""

import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry import DISTORTION_TERMS, OPENGL_FROM_OPENCV, Array, Camera, Lens
from ..jobfolder import places
from ..protocol.errors import Refusal
from .model import Capture, Solve
from .photos import MOST_PIXELS, SUFFIXES, Photo, in_threads
from .scan import check_within, photo_folder, rigid_pose, stored_size, try_inspect, upright_camera

LONGEST_PATH = 1000  # characters
PINHOLES = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
FISHEYES = ("OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE")
PLAIN_PHOTOS = "Make plain or fisheye photos of them, and pose those."
UNSUPPORTED = {  # fields that would change the result, if they are set
    **dict.fromkeys(("latlong", "equirectangular", "orthographic", "k5", "k6"), PLAIN_PHOTOS),
    **{f"ftheta_p{power}": PLAIN_PHOTOS for power in range(5)},
    "fisheye_crop_radius": "Mask the black rim with mask_path instead.",
    "rolling_shutter": "Remove it, to take each photo from one pose.",
    "transform_matrix_start": "Give each frame one transform_matrix.",
}
SPLITS = ("train_filenames", "val_filenames", "test_filenames")
MOST_POINTS = 200_000


@dataclass
class Frame:
    """One entry of `frames`, which takes what it lacks from the top of its file."""

    file: Path
    place: int  # from 1
    values: dict[str, Any]

    @property
    def where(self) -> str:
        return f"{self.file}, frame {self.place}"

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
        """The file that is meant, whose suffix may be left unwritten. Shrunken copies stand in for missing photos."""
        path = self.written_path(key)
        stand_in = path
        if path.parent.name == "images" and not os.path.isdir(path.parent):  # noqa: PTH112
            stand_in = (photo_folder(path.parent.parent) or path.parent) / path.name
        for suffix in ("", *SUFFIXES, *map(str.upper, SUFFIXES)):
            candidate = Path(f"{stand_in}{suffix}")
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
        for key, unit, half_turn in ((f"camera_angle_{axis}", "radians", math.pi), (f"{axis}_fov", "degrees", 180)):
            if key in self.values:
                if not 0 < self.number(key) < half_turn:
                    raise Refusal(f"{self.where}: {key} must be in {unit}, between 0 and {half_turn:.3g}.")
                return extent / 2 / math.tan(self.number(key) / half_turn * math.pi / 2)
        return None

    def is_fisheye(self) -> bool:
        """Any other kind of camera than that or a pinhole is refused."""
        for key, remedy in UNSUPPORTED.items():
            value = self.values.get(key)
            if any(value) if isinstance(value, list) else value:
                raise Refusal(f"{self.where}: {key} is not supported. {remedy}")
        model = self.values.get("camera_model", "OPENCV")
        if model not in (*PINHOLES, *FISHEYES):
            raise Refusal(f"{self.where}: the camera_model {model} is not supported. {PLAIN_PHOTOS}")
        return model in FISHEYES or bool(self.values.get("is_fisheye"))

    def distortion(self) -> dict[str, Any]:
        """A list of all the terms goes before those that are named."""
        terms = self
        if (listed := self.values.get("distortion_params")) is not None:
            if not isinstance(listed, list) or len(listed) != len(DISTORTION_TERMS):
                raise Refusal(f"{self.where}: distortion_params must list {', '.join(DISTORTION_TERMS)}.")
            terms = replace(self, values=dict(zip(DISTORTION_TERMS, listed, strict=True)))
        return {term: terms.number(term, 0.0) for term in DISTORTION_TERMS}

    def listed(self, key: str) -> set[Path] | None:
        """The files of one of nerfstudio's splits, as they are written."""
        if (names := self.values.get(key)) is None:
            return None
        if not isinstance(names, list):
            raise Refusal(f"{self.file}: {key} must be a list of file paths.")
        return {replace(self, values={key: name}).written_path(key) for name in names}

    def camera(self, size: tuple[int, int] | None) -> Camera:
        """As it is written. `size` stands in for a missing w and h."""
        fisheye = self.is_fisheye()
        width, height = self.number("w", size and size[0]), self.number("h", size and size[1])
        fx, fy = self.focal("x", width), self.focal("y", height)
        fx, fy = fx or fy, fy or fx  # either stands in for the other
        if fx is None or fy is None or min(fx, fy, width, height) < 1:
            raise Refusal(f"{self.where}: give a positive fl_x or camera_angle_x, and a positive w and h if any.")
        centre = self.number("cx", width / 2), self.number("cy", height / 2)
        lens = Lens(round(width), round(height), fx, fy, *centre, fisheye=fisheye, **self.distortion())
        return Camera(lens, self.pose())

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
    if isinstance(count := top.get("n_frames"), int) and count > 0:  # Instant-NGP takes only the first
        frames = frames[:count]
    return [Frame(file, number, top | frame) for number, frame in enumerate(frames, 1)]


def read_points(file: Path) -> tuple[Array, Array]:
    """With their colours. A dense cloud is thinned."""
    from trimesh.exchange.ply import load_ply  # it is slow to import

    try:
        with file.open("rb") as stream:
            cloud = load_ply(stream, skip_materials=True)
    except (ValueError, KeyError, IndexError, TypeError) as error:
        raise Refusal(f"{file}, the ply_file_path, is not a whole PLY file. Export it again, or remove it.") from error
    points = np.asarray(cloud.get("vertices", []), float).reshape(-1, 3)
    colours = cloud.get("vertex_colors")
    colours = np.full(points.shape, 128) if colours is None else np.asarray(colours)[:, :3]
    kept = np.flatnonzero(np.isfinite(points).all(1))[:: len(points) // MOST_POINTS + 1]
    return points[kept], colours[kept].astype(np.uint8)


def split_frames(frames: list[Frame], test: Path | None) -> tuple[list[Frame], list[Frame]]:
    """Those to use, and those of them to hold out: nerfstudio's test split, or else its validation split."""
    training, validation, testing = (frames[0].listed(key) if frames else None for key in SPLITS)
    held = (testing or validation or set()) - (training or set())
    paths = [frame.written_path("file_path") for frame in frames]
    used = [(frame, path) for frame, path in zip(frames, paths, strict=True) if not training or path in training | held]
    return [frame for frame, _ in used], [frame for frame, path in used if path in held or frame.file == test]


def read_transforms(folder: Path, training: Path, test: Path | None, confined: bool = False) -> Capture:
    files = [training, test] if test else [training]
    frames, held_out = split_frames([frame for file in files for frame in read_frames(file)], test)
    held_places = {frame.where for frame in held_out}
    if confined:
        keys = ("file_path", "mask_path", "ply_file_path")
        written = (frame.written_path(key) for frame in frames for key in keys if key in frame.values)
        check_within(folder, written, training)
    paths = [frame.path("file_path") for frame in frames]
    names = [Path(os.path.relpath(path, folder)).as_posix() for path in paths]
    solve = Solve({})
    capture = Capture(folder, [], solve, sources=files)
    if frames and "ply_file_path" in frames[0].values:
        cloud = frames[0].written_path("ply_file_path")
        if os.path.isfile(cloud):  # noqa: PTH113
            solve.points, solve.colours = read_points(cloud)
            capture.sources = [*files, cloud] if len(solve.points) else files
        else:
            capture.passed_over[cloud.name] = "it is the ply_file_path, and is missing"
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
            if frame.where in held_places:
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
