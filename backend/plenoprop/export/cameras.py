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


def write_cameras(
    path: Path, home: Path, capture: Capture, solve: Solve, held_out: set[str], world_from_solve: Array
) -> None:
    """`home` is the folder that the file will be read in."""

    def linked(file: Path) -> str:
        root = capture.path if file.is_relative_to(capture.path) else file.parent  # its own names stay as they are
        return posixpath.normpath(f"{places.portable(root, home)}/{file.relative_to(root).as_posix()}")

    photos = [photo for photo in capture.photos if photo.name in solve.cameras]
    labels, frames = unique_labels([photo.name for photo in photos]), []
    for photo in photos:
        camera = solve.cameras[photo.name].moved(world_from_solve)
        lens = camera.lens
        frame: dict[str, Any] = {"file_path": linked(photo.path), "label": labels[photo.name]}
        frame |= {"mask_path": linked(photo.mask)} if photo.mask else {}
        frame |= {"held_out": photo.name in held_out, "w": lens.width, "h": lens.height}
        frame |= {"fl_x": lens.fx, "fl_y": lens.fy}
        frame |= {term: getattr(lens, term) for term in ("cx", "cy", "k1", "k2", "k3", "p1", "p2")}
        frames.append(frame | {"transform_matrix": (camera.pose @ OPENGL_FROM_OPENCV).tolist()})
    write_json(
        path, {"camera_model": "OPENCV", "upright_photos": True, "ply_file_path": files.POINTS, "frames": frames}
    )


def write_colmap(folder: Path, capture: Capture, solve: Solve, world_from_solve: Array) -> Path:
    """Returns the folder that its names start from. COLMAP poses pixels as stored, so cameras are turned back."""
    photos = [photo for photo in capture.photos if photo.name in solve.cameras]
    root = Path(os.path.commonpath([photo.path.parent for photo in photos]))
    model = replace(solve, cameras={}, points=transform(world_from_solve, solve.points), track_ids={}, keypoints={})
    for photo in photos:
        name, camera = photo.path.relative_to(root).as_posix(), solve.cameras[photo.name]
        for _ in range(-QUARTER_TURNS.get(photo.orientation, 0) % 4):
            camera = camera.turned_clockwise()
        model.cameras[name], model.track_ids[name] = camera.moved(world_from_solve), solve.track_ids[photo.name]
        model.keypoints[name] = solve.cameras[photo.name].repictured(solve.keypoints[photo.name], camera)
    folder.mkdir(parents=True)
    isolation.call("plenoprop.capture.colmap:write_model", model, folder, listener=lambda event: None)
    return root


def write_undistorted(folder: Path, capture: Capture, solve: Solve) -> None:
    """Each photo as a lens with no distortion would have taken it, named by its label. No tags are carried over."""
    photos = [photo for photo in capture.photos if photo.name in solve.cameras]
    labels = unique_labels([photo.name for photo in photos])

    @lru_cache(4)
    def sources(lens: Lens) -> tuple[Array, Array]:
        matrix = np.array([[lens.fx, 0, lens.cx - 0.5], [0, lens.fy, lens.cy - 0.5], [0, 0, 1]])
        terms = np.array([lens.k1, lens.k2, lens.p1, lens.p2, lens.k3])
        return cv2.initUndistortRectifyMap(matrix, terms, np.eye(3), matrix, (lens.width, lens.height), cv2.CV_16SC2)

    def write(photo: Photo) -> None:
        picture = decode(replace(photo, mask=None, alpha=False), UNDISTORTED_PIXELS)
        straight = cv2.remap(
            picture, *sources(solve.cameras[photo.name].lens.resized(picture.shape[1], len(picture))), cv2.INTER_LINEAR
        )
        Image.fromarray(straight).convert("RGB").save(folder / f"{labels[photo.name]}.jpg", quality=90)

    folder.mkdir(parents=True)
    list(in_threads(write, photos))
