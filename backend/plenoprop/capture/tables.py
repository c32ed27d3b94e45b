"""Reads the posed data sets whose cameras are tables of numbers: LLFF and NSVF, as svox2 takes them.

LLFF is Mildenhall et al. 2019, and NSVF is Liu et al. 2020.
"""

from pathlib import Path

import numpy as np

from ..geometry import Array, Camera, Lens
from ..protocol.errors import Refusal
from .model import Capture, Solve
from .photos import SUFFIXES, Photo, in_threads
from .scan import entry, first_folder, photo_folder, rigid_pose, stored_size, try_inspect, upright_camera, visible_files

OPENCV_FROM_LLFF = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])  # its axes are down, right, back


def admit_folder(folder: Path, capture: Capture) -> list[Photo | None]:
    """Adds each picture in a folder to the capture, by name. None stands for one that is left out."""
    files = sorted(file for file in visible_files(folder) if file.suffix.lower() in SUFFIXES)
    entries = [(file.relative_to(capture.path).as_posix(), file) for file in files]
    inspected = in_threads(try_inspect, entries)
    return [capture.admit(name, found) for (name, _), found in zip(entries, inspected, strict=True)]


def read_llff(path: Path) -> Capture:
    """From `images`, or else from the largest of the shrunken copies `images_N`."""
    file = entry(path, "poses_bounds.npy")
    try:
        table = np.load(file).astype(float)
    except (ValueError, EOFError, AttributeError) as error:
        raise Refusal(f"{file} is not a NumPy table of numbers. Export it again.") from error
    if table.ndim != 2 or table.shape[1] != 17 or not len(table) or not np.isfinite(table).all():
        raise Refusal(f"{file} must hold a row of 17 numbers for each photo, and its shape is {table.shape}.")
    matrices = table[:, :15].reshape(-1, 3, 5)  # a pose, then a column of height, width and focal length
    near_bounds = table[:, 15]
    if not (matrices[:, :, 4] >= 1).all() or not (near_bounds > 0).all():
        raise Refusal(f"{file} must give a positive height, width, focal length and near bound in each row.")
    folder = photo_folder(path)
    solve = Solve({}, nearest=float(near_bounds.min()))
    capture = Capture(path, [], solve, sources=[file])
    photos = admit_folder(folder, capture) if folder else []
    if len(photos) != len(table):
        raise Refusal(
            f"{file} has {len(table)} poses and {folder or path / 'images'} has {len(photos)} photos. "
            "They are paired in order, so use just the photos that were posed."
        )
    for number, (photo, matrix) in enumerate(zip(photos, matrices, strict=True), 1):
        height, width, focal = matrix[:, 4]
        if photo:
            lens = Lens(round(width), round(height), focal, focal, width / 2, height / 2)
            camera = Camera(lens, rigid_pose(matrix[:, :4], f"{file}, row {number}") @ OPENCV_FROM_LLFF)
            solve.cameras[photo.name] = upright_camera(camera, photo, file)
    return capture


def read_rows(file: Path) -> list[Array]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
        return [np.array(line.split(), float) for line in lines if line.strip()]
    except ValueError as error:
        raise Refusal(f"{file} must hold only numbers, parted by spaces, as UTF-8 text ({error}).") from error


def read_intrinsics(file: Path) -> tuple[float, float, float, float]:
    """fx, fy, cx and cy: from a 3x3 or 4x4 matrix, or from a first line of focal length and centre."""
    rows = read_rows(file)
    values = np.concatenate([[], *rows])
    matrix = values.reshape(-1, int(len(values) ** 0.5)) if len(values) in (9, 16) else None
    if matrix is not None and not matrix[1:3, 0].any():
        intrinsics = matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2]
    elif rows and len(rows[0]) >= 3:
        focal, cx, cy = rows[0][:3]
        intrinsics = focal, focal, cx, cy
    else:
        intrinsics = 0, 0, 0, 0
    if not np.isfinite(intrinsics).all() or min(intrinsics) < 1:
        raise Refusal(f"{file} must hold a camera matrix, or start with the focal length and the centre, in pixels.")
    return intrinsics


def read_pose(file: Path) -> Array:
    values = np.concatenate([[], *read_rows(file)])
    return rigid_pose(values.reshape(-1, 4) if len(values) in (12, 16) else values, str(file))


def read_nsvf(path: Path, poses: Path) -> Capture:
    """Names that start `0_` train. `2_` are the test split, or `1_` where there is no `2_`."""
    folder = first_folder(path, "rgb", "images", "image")
    if not folder:
        raise Refusal(f"{path} has NSVF's poses but no photos. Put them in a folder called rgb.")
    intrinsics_file = entry(path, "intrinsics.txt")
    fx, fy, cx, cy = read_intrinsics(intrinsics_file)
    solve = Solve({})
    capture = Capture(path, [], solve, sources=[intrinsics_file])
    photos = [photo for photo in admit_folder(folder, capture) if photo]

    prefixes = {photo.path.name[:2] for photo in photos}
    has_splits = "0_" in prefixes and prefixes <= {"0_", "1_", "2_"}
    test_prefix = "2_" if "2_" in prefixes else "1_"
    capture.photos = []
    for photo in photos:
        file = poses / f"{photo.path.stem}.txt"
        prefix = photo.path.name[:2] if has_splits else "0_"
        if not file.is_file():
            capture.left_out[photo.name] = f"{file.name}, its pose, is missing"
        elif prefix in ("0_", test_prefix):
            pose = read_pose(file)
            width, height = stored_size(photo)
            if not 0.25 < cx / width < 0.75:
                raise Refusal(
                    f"{intrinsics_file} is for photos of another size than {photo.name}. Use those that were posed."
                )
            camera = Camera(Lens(width, height, fx, fy, cx, cy), pose)
            solve.cameras[photo.name] = upright_camera(camera, photo, file)
            capture.photos.append(photo)
            capture.sources.append(file)
            if prefix == test_prefix:
                capture.test_split.add(photo.name)
    return capture
