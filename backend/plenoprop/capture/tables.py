"""Reads the posed data sets whose cameras are tables of numbers: LLFF and NSVF, as svox2 takes them."""

from pathlib import Path

import numpy as np

from ..geometry import Array, Camera, Lens
from ..protocol.errors import Refusal
from .model import Capture, Solve
from .photos import SUFFIXES, Photo, in_threads
from .scan import rigid, try_inspect, upright_camera, visible_files

OPENCV_FROM_LLFF = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])  # its axes are down, right, back


def first_folder(parent: Path, *names: str) -> Path | None:
    return next((parent / name for name in names if (parent / name).is_dir()), None)


def listed(folder: Path, capture: Capture) -> list[Photo | None]:
    """Each picture in a folder, by name. None stands for one that is left out."""
    files = sorted(file for file in visible_files(folder) if file.suffix.lower() in SUFFIXES)
    entries = [(file.relative_to(capture.path).as_posix(), file) for file in files]
    return [
        capture.admit(name, photo) for (name, _), photo in zip(entries, in_threads(try_inspect, entries), strict=True)
    ]


def read_llff(path: Path) -> Capture:
    """From `images`, or else from the largest of the shrunken copies `images_N`."""
    file = path / "poses_bounds.npy"
    try:
        table = np.load(file).astype(float)
    except (ValueError, EOFError, AttributeError) as error:
        raise Refusal(f"{file} is not a NumPy table of numbers. Export it again.") from error
    if table.ndim != 2 or table.shape[1] != 17 or not len(table) or not np.isfinite(table).all():
        raise Refusal(f"{file} must hold a row of 17 numbers for each photo, and its shape is {table.shape}.")
    if not (table[:, [4, 9, 14]] >= 1).all() or not (table[:, 15] > 0).all():
        raise Refusal(f"{file} must give a positive height, width, focal length and near bound in each row.")
    folder = first_folder(path, "images", *(f"images_{factor}" for factor in range(1, 33)))
    solve = Solve({}, nearest=float(table[:, 15].min()))
    capture = Capture(path, [], solve, sources=[file])
    photos = listed(folder, capture) if folder else []
    if len(photos) != len(table):
        raise Refusal(
            f"{file} has {len(table)} poses and {folder or path / 'images'} has {len(photos)} photos. "
            "They are paired in order, so use just the photos that were posed."
        )
    for number, (photo, row) in enumerate(zip(photos, table[:, :15].reshape(-1, 3, 5), strict=True), 1):
        height, width, focal = row[:, 4]
        if photo:
            lens = Lens(round(width), round(height), focal, focal, width / 2, height / 2)
            camera = Camera(lens, rigid(row[:, :4], f"{file}, row {number}") @ OPENCV_FROM_LLFF)
            solve.cameras[photo.name] = upright_camera(camera, photo, file)
    return capture


def numbers_in(file: Path) -> list[Array]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
        return [np.array(line.split(), float) for line in lines if line.strip()]
    except ValueError as error:
        raise Refusal(f"{file} must hold only numbers, parted by spaces, as UTF-8 text ({error}).") from error


def read_intrinsics(file: Path) -> tuple[float, float, float, float]:
    """A 3x3 or 4x4 matrix, or a first line of focal length and centre."""
    rows = numbers_in(file)
    values = np.concatenate([[], *rows])
    if len(values) in (9, 16) and len(side := values.reshape(-1, int(len(values) ** 0.5))) and not side[1:3, 0].any():
        terms = side[0, 0], side[1, 1], side[0, 2], side[1, 2]
    else:
        terms = (rows[0][0], rows[0][0], rows[0][1], rows[0][2]) if rows and len(rows[0]) >= 3 else (0, 0, 0, 0)
    if not np.isfinite(terms).all() or min(terms) < 1:
        raise Refusal(f"{file} must hold a camera matrix, or start with the focal length and the centre, in pixels.")
    return terms


def read_nsvf(path: Path, poses: Path) -> Capture:
    """Names that start `0_` train. `2_` are the test split, or `1_` where there is no `2_`."""
    folder, intrinsics = first_folder(path, "rgb", "images", "image"), path / "intrinsics.txt"
    if not folder:
        raise Refusal(f"{path} has NSVF's poses but no photos. Put them in a folder called rgb.")
    solve, terms = Solve({}), read_intrinsics(intrinsics)
    capture = Capture(path, [], solve, sources=[intrinsics])
    photos = [photo for photo in listed(folder, capture) if photo]
    splits = {photo.path.name[:2] for photo in photos}
    test, unused = ("2_", "1_") if "2_" in splits else ("1_", None)
    divided = "0_" in splits and splits <= {"0_", "1_", "2_"}
    capture.photos = []
    for photo in photos:
        file, split = poses / f"{photo.path.stem}.txt", photo.path.name[:2] if divided else "0_"
        if not file.is_file():
            capture.left_out[photo.name] = f"{file.name}, its pose, is missing"
        elif split != unused:
            values = np.concatenate([[], *numbers_in(file)])
            pose = rigid(values.reshape(-1, 4) if len(values) in (12, 16) else values, str(file))
            stored = photo.size if photo.orientation < 5 else photo.size[::-1]
            if not 0.25 < terms[2] / stored[0] < 0.75:
                raise Refusal(
                    f"{intrinsics} is for photos of another size than {photo.name}. Use those that were posed."
                )
            solve.cameras[photo.name] = upright_camera(Camera(Lens(*stored, *terms), pose), photo, file)
            capture.photos.append(photo)
            capture.sources.append(file)
            capture.test_split |= {photo.name} if split == test else set()
    return capture
