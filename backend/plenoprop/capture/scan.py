"""What the readers of captures share: finding photos and their masks, and fitting given cameras to them."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from ..geometry import Array, Camera
from ..jobfolder import files, places
from ..protocol.errors import Refusal
from .photos import DECODING_ERRORS, SUFFIXES, Photo, inspect

MASK_FOLDERS = ("masks", "mask")
IGNORED_FOLDERS = (*MASK_FOLDERS, "__macosx", "@eadir")
SHRINKINGS = range(1, 33)  # as in images_4
QUARTER_TURNS = {6: 1, 3: 2, 8: 3}  # clockwise, by EXIF orientation
MIRRORED_ORIENTATIONS = (2, 4, 5, 7)
ASPECT_TOLERANCE = 0.02  # in the log of a camera's aspect ratio against its photo's


def visible_files(folder: Path, excluded: Path | None = None) -> Iterator[Path]:
    """Every file below a folder, less hidden ones, masks and earlier results."""
    for parent, folders, names in places.walk(folder):
        subfolders = [parent / name for name in folders if name[0] != "." and name.lower() not in IGNORED_FOLDERS]
        folders[:] = [path.name for path in subfolders if path != excluded and not (path / files.JOB).exists()]
        yield from (parent / name for name in names if name[0] != ".")


def entry(folder: Path, name: str) -> Path:
    """The file or folder of that name, in any letter case."""
    if (folder / name).exists():
        return folder / name
    return min(folder.glob("".join(f"[{letter.lower()}{letter.upper()}]" for letter in name)), default=folder / name)


def first_folder(parent: Path, *names: str) -> Path | None:
    return next((folder for name in names if (folder := entry(parent, name)).is_dir()), None)


def photo_folder(parent: Path) -> Path | None:
    """A data set's: `images`, or else the largest of its shrunken copies."""
    return first_folder(parent, "images", *(f"images_{factor}" for factor in SHRINKINGS))


def check_within(folder: Path, paths: Iterable[Path], source: Path) -> None:
    """By their spelling alone, so that nothing outside is even looked for."""
    for path in paths:
        normalised = Path(os.path.normpath(path))
        if not normalised.is_relative_to(folder) or normalised == folder:
            raise Refusal(f"{source} names a file outside its capture, which a server does not read. Put it inside.")


def try_inspect(named: tuple[str, Path]) -> Photo | str:
    """The photo, or the reason to leave it out."""
    try:
        return inspect(*named)
    except FileNotFoundError:
        return "its file is missing"
    except DECODING_ERRORS:
        return "its file cannot be read as a picture"


def rigid_pose(matrix: Array, where: str) -> Array:
    """A pose as it was written, freed of rounding and scale: the nearest rotation, by SVD."""
    if matrix.shape not in ((3, 4), (4, 4)) or not np.isfinite(matrix).all():
        raise Refusal(f"{where} must be 4 rows of 4 numbers.")
    pose = np.vstack([matrix[:3], [0, 0, 0, 1]])
    u, singular_values, vt = np.linalg.svd(pose[:3, :3])
    if (
        singular_values[2] < 0.98 * singular_values[0]
        or np.linalg.det(pose[:3, :3]) <= 0
        or not np.allclose(matrix[3:], pose[3], atol=1e-4)
    ):
        raise Refusal(f"{where} is not a rotation with the position in its last column.")
    pose[:3, :3] = u @ vt
    return pose


def stored_size(photo: Photo) -> tuple[int, int]:
    """Before its EXIF orientation is applied."""
    return photo.size if photo.orientation < 5 else photo.size[::-1]


def _has_aspect(camera: Camera, size: tuple[int, int]) -> bool:
    return abs(math.log(camera.lens.width / camera.lens.height * size[1] / size[0])) < ASPECT_TOLERANCE


def upright_camera(camera: Camera, photo: Photo, source: Path) -> Camera:
    """A data set's camera for the upright photo. COLMAP and NeRF tools pose the pixels as they are stored."""
    if photo.orientation in MIRRORED_ORIENTATIONS:
        raise Refusal(f"{photo.path} is tagged as mirrored, so its pose in {source} cannot be used. Remove the tag.")
    turns = QUARTER_TURNS.get(photo.orientation, 0)
    if turns % 2 == 0 or _has_aspect(camera, photo.size[::-1]):
        camera = camera.turned_clockwise(turns)
    if not _has_aspect(camera, photo.size):
        stated = f"{camera.lens.width}x{camera.lens.height}"
        found = f"{photo.size[0]}x{photo.size[1]}"
        raise Refusal(
            f"{source} gives {photo.name} a {stated} camera, but it is {found}. Use the photos that were posed."
        )
    return camera.resized(*photo.size)


def with_masks(photos: list[Photo], folder: Path, root: Path) -> list[Photo]:
    """Pairs `a.jpg` with `a.png`, `a.jpg.png`, `a_mask.png` or `a.mask.png`, in any letter case."""
    masks = {
        path.relative_to(folder).with_suffix("").as_posix().casefold(): path
        for path in visible_files(folder)
        if path.suffix.lower() in SUFFIXES
    }

    def mask_of(photo: Photo) -> Path:
        relative = PurePosixPath(Path(os.path.relpath(photo.path, root)).as_posix())
        stems = [str(relative.with_suffix("")), relative.stem]
        from_stems = [stem + ending for stem in stems for ending in ("", "_mask", ".mask")]
        for name in (str(relative), *from_stems, relative.name):
            if name.casefold() in masks:
                return masks[name.casefold()]
        raise Refusal(f"{folder} has no mask for {photo.name}. Add {relative.stem}.png to it, or set masks to none.")

    return [replace(photo, mask=mask_of(photo)) for photo in photos]
