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
from ..geometry import DISTORTION_TERMS, OPENGL_FROM_OPENCV, Array, Lens, transform
from ..jobfolder import files, places
from ..jobfolder.storage import write_json
from ..progress import Meter

UNDISTORTED_PIXELS = 2048


def posed_photos(capture: Capture, solve: Solve) -> list[Photo]:
    return [photo for photo in capture.photos if photo.name in solve.cameras]


def quarter_turns(photo: Photo) -> int:
    """Clockwise, from its pixels as nerfstudio reads them to upright. Pillow turns a TIFF by itself."""
    return 0 if photo.path.suffix.lower() in (".tif", ".tiff") else QUARTER_TURNS.get(photo.orientation, 0)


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
        turns = quarter_turns(photo)
        camera = solve.cameras[photo.name].moved(world_from_solve).turned_clockwise(-turns)
        lens = camera.lens
        frame: dict[str, Any] = {"file_path": portable_path(photo.path), "label": labels[photo.name]}
        if photo.mask:
            frame["mask_path"] = portable_path(photo.mask)
        frame["held_out"] = photo.name in held_out
        frame |= {"w": lens.width, "h": lens.height, "fl_x": lens.fx, "fl_y": lens.fy}
        frame |= {term: getattr(lens, term) for term in ("cx", "cy", *DISTORTION_TERMS)}
        frame["camera_model"] = "OPENCV_FISHEYE" if lens.fisheye else "OPENCV"
        if turns:
            frame |= {"upright_photos": False, "quarter_turns": turns}
        frame["transform_matrix"] = (camera.pose @ OPENGL_FROM_OPENCV).tolist()
        frames.append(frame)
    shared = {"camera_model": frames[0]["camera_model"], "upright_photos": True, "ply_file_path": files.POINTS}
    write_json(path, shared | {"frames": frames})


def write_colmap(folder: Path, capture: Capture, solve: Solve, world_from_solve: Array) -> Path:
    """Returns the folder that its names start from. COLMAP poses pixels as stored, so cameras are turned back."""
    photos = posed_photos(capture, solve)
    root = Path(os.path.commonpath([photo.path.parent for photo in photos]))
    model = replace(solve, cameras={}, points=transform(world_from_solve, solve.points), track_ids={}, keypoints={})
    for photo in photos:
        name = photo.path.relative_to(root).as_posix()
        upright_camera = solve.cameras[photo.name]
        stored_camera = upright_camera.turned_clockwise(-QUARTER_TURNS.get(photo.orientation, 0))
        model.cameras[name] = stored_camera.moved(world_from_solve)
        model.track_ids[name] = solve.track_ids[photo.name]
        model.keypoints[name] = upright_camera.transfer_pixels(solve.keypoints[photo.name], stored_camera)
    folder.mkdir(parents=True)
    isolation.call("plenoprop.capture.colmap:write_model", model, folder, listener=lambda event: None)
    return root


def write_undistorted(folder: Path, capture: Capture, solve: Solve, labels: dict[str, str], meter: Meter) -> None:
    """Each photo as a pinhole of its focal length would have taken it, named by its label. No tags are carried over."""
    photos = posed_photos(capture, solve)

    @lru_cache(4)
    def source_pixels(lens: Lens) -> Array:
        columns, rows = np.meshgrid(np.arange(lens.width) + 0.5, np.arange(lens.height) + 0.5)
        rays = np.dstack([(columns - lens.cx) / lens.fx, (rows - lens.cy) / lens.fy, np.ones_like(rows)])
        sources = lens.project(rays.reshape(-1, 3)).reshape(*rows.shape, 2) - 0.5
        return sources.astype(np.float32)

    def write(photo: Photo) -> None:
        picture = decode(replace(photo, mask=None, alpha=False), UNDISTORTED_PIXELS)
        height, width = picture.shape[:2]
        lens = solve.cameras[photo.name].lens.resized(width, height)
        undistorted = cv2.remap(picture, source_pixels(lens), None, cv2.INTER_LINEAR)
        Image.fromarray(undistorted).convert("RGB").save(folder / f"{labels[photo.name]}.jpg", quality=90)

    folder.mkdir(parents=True)
    list(meter.track(in_threads(write, photos), len(photos)))
