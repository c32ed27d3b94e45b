"""Reads masks and vertex maps, and pairs the numbered files of a sequence."""

import re
from pathlib import Path

import cv2
import numpy as np

from ..capture.photos import DECODING_ERRORS, SUFFIXES, Photo, coverage, upright
from ..capture.scan import try_inspect
from ..geometry import Array
from ..protocol.errors import Refusal
from ..protocol.notation import numbers_in
from ..protocol.settings import CutoutSettings

MATRIX_SUFFIXES = (".yml", ".yaml", ".xml")
MOST_FRAMES = 10_000
MILLIMETRE = 1e-3
SOFT_LEVELS, SOLID = 24, 0.6  # a mask with more levels, and this share of its pixels at the top, is one soft mask


def read_photo(path: Path) -> Photo:
    if isinstance(photo := try_inspect((path.name, path)), str):
        raise Refusal(f"{path} cannot be used: {photo}.")
    return photo


def read_levels(path: Path) -> Array:
    """A picture's own numbers, or an array's."""
    if not path.is_file():
        raise Refusal(f"{path} does not exist.")
    try:
        if path.suffix.lower() == ".npy":
            return np.asarray(np.load(path, "r"))
        if path.suffix.lower() not in MATRIX_SUFFIXES:
            return np.asarray(upright(path))
        storage = cv2.FileStorage(path.read_text("utf-8-sig").lstrip(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        matrices = [node.mat() for node in map(storage.getNode, storage.root().keys()) if node.isMap()]
        return max((matrix for matrix in matrices if matrix is not None), key=np.size)
    except (*DECODING_ERRORS, cv2.error, SystemError) as error:
        raise Refusal(
            f"{path} cannot be read as a picture, a .npy array or an OpenCV matrix. Save it again."
        ) from error


def check_size(path: Path, levels: Array, photo: Photo) -> str | None:
    if levels.shape[1::-1] == photo.size and levels.ndim in (2, 3) and levels.dtype.kind in "biuf":
        return None
    found, wanted = "x".join(map(str, levels.shape[1::-1])), "x".join(map(str, photo.size))
    return f"{path.name} is {found} and {photo.name} is {wanted}, and their sizes must agree"


def read_labels(path: Path, photo: Photo) -> Array:
    """Each level, palette entry or colour is one thing. A mask with soft edges, or a JPEG, is just one."""
    levels = read_levels(path)
    if mismatch := check_size(path, levels, photo):
        raise Refusal(f"{mismatch}.")
    if levels.ndim == 3:
        channels = [levels[..., channel].astype(np.int64) for channel in range(levels.shape[2])]
        colour = channels[:3] if len(channels) > 2 else channels[:1]
        grey = all((channel == colour[0]).all() for channel in colour)
        labels = colour[0] if grey else (colour[0] << 16) + (colour[1] << 8) + colour[2]
        if len(channels) % 2 == 0 and channels[-1].min() < 255:
            many = len(np.unique(labels[::4, ::4])) > 10 * SOFT_LEVELS
            return channels[-1] > 127 if many else np.where(channels[-1] > 127, labels.clip(1), 0)
        levels = labels.astype(levels.dtype) if grey else labels
    if levels.dtype == np.uint8:
        counts = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()
        if np.count_nonzero(counts) > SOFT_LEVELS and counts[230:].sum() > SOLID * counts[25:].sum():
            return levels > 127
    return levels


def listing(folder: Path) -> list[Path]:
    wanted = (*SUFFIXES, *MATRIX_SUFFIXES, ".npy")
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir() or path.suffix.lower() in wanted)


def read_masks(path: Path, photo: Photo) -> tuple[Array | dict[str, Array], dict[str, str]]:
    """One label image, or a folder with a file for each thing; and the reasons to skip any of those."""
    if not path.is_dir():
        return read_labels(path, photo), {}
    masks, skipped = {}, {}
    for file in (file for file in listing(path) if file.is_file()):
        name = file.name if file.stem in masks else file.stem
        try:
            levels = read_levels(file)
        except Refusal:
            skipped[name] = "its file cannot be read"
            continue
        if mismatch := check_size(file, levels, photo):
            skipped[name] = mismatch
        else:
            masks[name] = (
                np.atleast_3d(levels)[..., 0] > 0 if file.suffix.lower() == ".npy" else coverage(upright(file)) > 127
            )
    if not masks:
        raise Refusal(f"{path} holds no usable mask. " + " ".join(f"{name}: {why}." for name, why in skipped.items()))
    return masks, skipped


def read_map(path: Path, photo: Photo, settings: CutoutSettings) -> Array:
    """XYZ for each pixel. Whole numbers are taken for millimetres, unless the settings give a scale."""
    levels = read_levels(path)
    if mismatch := check_size(path, levels, photo):
        raise Refusal(f"{mismatch}.")
    scale, levels = settings.depth_scale or (1 if levels.dtype.kind == "f" else MILLIMETRE), np.atleast_3d(levels)
    if levels.dtype == np.uint8 and (levels.shape[2] > 1 or not settings.depth_scale):
        raise Refusal(
            f"{path} has 8 bits, which give no distances. Give 16-bit or float depth, or grey with a depth_scale."
        )
    values = levels if scale == 1 else levels * np.float32(scale)
    if levels.shape[2] in (3, 4):
        return values[..., :3]
    lens, (width, height) = numbers_in(settings.lens), photo.size
    if levels.shape[2] != 1 or len(lens) not in (1, 4) or min(lens[:2]) <= 0:
        raise Refusal(
            f"{path} holds no XYZ. For depth, give the lens in pixels, as fx,fy,cx,cy or as one focal length."
        )
    fx, fy, cx, cy = lens if len(lens) == 4 else (*lens, *lens, (width - 1) / 2, (height - 1) / 2)
    across, down = np.meshgrid((np.arange(width) - cx) / fx, (np.arange(height) - cy) / fy)
    return (np.dstack([across, down, np.ones_like(across)]) * values).astype(np.float32)


def by_number(folder: Path, paths: list[Path]) -> dict[int, Path]:
    """A frame's number is the last in its name."""
    frames: dict[int, Path] = {}
    for path in paths:
        digits = re.findall("[0-9]{1,9}", path.name if path.is_dir() else path.stem)
        if digits and (twin := frames.setdefault(int(digits[-1]), path)) != path:
            raise Refusal(f"{folder} has two of frame {int(digits[-1])}: {twin.name} and {path.name}. Keep one.")
    if not 0 < len(frames) <= MOST_FRAMES:
        raise Refusal(
            f"{folder} must hold 1 to {MOST_FRAMES:,} numbered frames, such as 0001.png, and has {len(frames)}."
        )
    return dict(sorted(frames.items()))
