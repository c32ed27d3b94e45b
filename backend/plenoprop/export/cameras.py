"""The cameras, in the world frame: as nerfstudio's transforms.json, as a COLMAP model, and as undistorted photos."""

import os
import posixpath
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from .. import isolation
from ..capture.model import Capture, Solve, unique_labels
from ..capture.photos import Photo, decode, in_threads
from ..capture.scan import QUARTER_TURNS
from ..geometry import OPENGL_FROM_OPENCV, Array, Lens, transform
from ..jobfolder import files, places
from ..jobfolder.storage import write_json

UNDISTORTED_PIXELS = 2048


def posed_photos(capture: Capture, solve: Solve) -> list[Photo]:
    return [photo for photo in capture.photos if photo.name in solve.cameras]


def write_cameras(
    path: Path, home: Path, capture: Capture, solve: Solve, held_out: set[str], world_from_solve: Array
) -> None:
    """`home` is the folder that the file will be read in."""

    def portable_path(file: Path) -> str:
        root = capture.path if file.is_relative_to(capture.path) else file.parent  # names below it stay as they are
        return posixpath.normpath(f"{places.portable(root, home)}/{file.relative_to(root).as_posix()}")

    photos = posed_photos(capture, solve)
    labels = unique_labels([photo.name for photo in photos])
    frames = []
    for photo in photos:
        camera = solve.cameras[photo.name].moved(world_from_solve)
        lens = camera.lens
        frame: dict[str, Any] = {"file_path": portable_path(photo.path), "label": labels[photo.name]}
        if photo.mask:
            frame["mask_path"] = portable_path(photo.mask)
        frame["held_out"] = photo.name in held_out
        frame |= {"w": lens.width, "h": lens.height, "fl_x": lens.fx, "fl_y": lens.fy}
        frame |= {term: getattr(lens, term) for term in ("cx", "cy", "k1", "k2", "k3", "p1", "p2")}
        frame["transform_matrix"] = (camera.pose @ OPENGL_FROM_OPENCV).tolist()
        frames.append(frame)
    transforms = {"camera_model": "OPENCV", "upright_photos": True, "ply_file_path": files.POINTS, "frames": frames}
    write_json(path, transforms)


def write_colmap(folder: Path, capture: Capture, solve: Solve, world_from_solve: Array) -> Path:
    """Returns the folder that its names start from. COLMAP poses pixels as stored, so cameras are turned back."""
    photos = posed_photos(capture, solve)
    root = Path(os.path.commonpath([photo.path.parent for photo in photos]))
    model = replace(solve, cameras={}, points=transform(world_from_solve, solve.points), track_ids={}, keypoints={})
    for photo in photos:
        name = photo.path.relative_to(root).as_posix()
        upright_camera = solve.cameras[photo.name]
        stored_camera = upright_camera
        for _ in range(-QUARTER_TURNS.get(photo.orientation, 0) % 4):
            stored_camera = stored_camera.turned_clockwise()
        model.cameras[name] = stored_camera.moved(world_from_solve)
        model.track_ids[name] = solve.track_ids[photo.name]
        model.keypoints[name] = upright_camera.transfer_pixels(solve.keypoints[photo.name], stored_camera)
    folder.mkdir(parents=True)
    isolation.call("plenoprop.capture.colmap:write_model", model, folder, listener=lambda event: None)
    return root


def write_undistorted(folder: Path, capture: Capture, solve: Solve) -> None:
    """Each photo as a lens with no distortion would have taken it, named by its label. No tags are carried over."""
    photos = posed_photos(capture, solve)
    labels = unique_labels([photo.name for photo in photos])

    @lru_cache(4)
    def undistortion_maps(lens: Lens) -> tuple[Array, Array]:
        intrinsics = np.array([[lens.fx, 0, lens.cx - 0.5], [0, lens.fy, lens.cy - 0.5], [0, 0, 1]])
        distortion = np.array([lens.k1, lens.k2, lens.p1, lens.p2, lens.k3])
        size = (lens.width, lens.height)
        return cv2.initUndistortRectifyMap(intrinsics, distortion, np.eye(3), intrinsics, size, cv2.CV_16SC2)

    def write(photo: Photo) -> None:
        picture = decode(replace(photo, mask=None, alpha=False), UNDISTORTED_PIXELS)
        height, width = picture.shape[:2]
        lens = solve.cameras[photo.name].lens.resized(width, height)
        undistorted = cv2.remap(picture, *undistortion_maps(lens), cv2.INTER_LINEAR)
        Image.fromarray(undistorted).convert("RGB").save(folder / f"{labels[photo.name]}.jpg", quality=90)

    folder.mkdir(parents=True)
    list(in_threads(write, photos))
