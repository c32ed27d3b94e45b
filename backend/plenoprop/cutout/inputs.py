"""Reads masks and vertex maps, and pairs the numbered files of a sequence."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ..capture.photos import DECODING_ERRORS, SUFFIXES, Photo, coverage, open_upright
from ..capture.scan import try_inspect
from ..geometry import Array
from ..protocol.errors import Refusal
from ..protocol.notation import numbers_in
from ..protocol.settings import CutoutSettings

MATRIX_SUFFIXES = (".yml", ".yaml", ".xml")
MOST_FRAMES = 10_000
MILLIMETRE = 1e-3
SOFT_LEVELS = 24  # an image with more levels than this may be one soft mask
SOLID_SHARE = 0.6  # and it is, if this share of the pixels that are not near black is near white


def read_photo(path: Path) -> Photo:
    photo = try_inspect((path.name, path))
    if isinstance(photo, str):
        raise Refusal(f"{path} cannot be used: {photo}.")
    return photo


def read_largest_matrix(path: Path) -> Array:
    """From OpenCV's YAML or XML."""
    storage = cv2.FileStorage(path.read_text("utf-8-sig").lstrip(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    matrices = [node.mat() for node in map(storage.getNode, storage.root().keys()) if node.isMap()]
    return max((matrix for matrix in matrices if matrix is not None), key=np.size)


def read_levels(path: Path) -> Array:
    """The values that a picture or an array stores."""
    if not path.is_file():
        raise Refusal(f"{path} does not exist.")
    try:
        if path.suffix.lower() == ".npy":
            return np.asarray(np.load(path, "r"))
        if path.suffix.lower() not in MATRIX_SUFFIXES:
            return np.asarray(open_upright(path))
        return read_largest_matrix(path)
    except (*DECODING_ERRORS, cv2.error, SystemError) as error:
        raise Refusal(
            f"{path} cannot be read as a picture, a .npy array or an OpenCV matrix. Save it again."
        ) from error


def size_mismatch(path: Path, levels: Array, photo: Photo) -> str | None:
    if levels.shape[1::-1] == photo.size and levels.ndim in (2, 3) and levels.dtype.kind in "biuf":
        return None
    found = "x".join(map(str, levels.shape[1::-1]))
    wanted = "x".join(map(str, photo.size))
    return f"{path.name} is {found} and {photo.name} is {wanted}, and their sizes must agree"


def is_soft_mask(levels: Array) -> bool:
    counts = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()
    return bool(np.count_nonzero(counts) > SOFT_LEVELS and counts[230:].sum() > SOLID_SHARE * counts[25:].sum())


def read_labels(path: Path, photo: Photo) -> Array:
    """Each level, palette entry or colour is one thing. A mask with soft edges, or a JPEG, is just one."""
    levels = read_levels(path)
    if mismatch := size_mismatch(path, levels, photo):
        raise Refusal(f"{mismatch}.")
    if levels.ndim == 3:
        channels = [levels[..., channel].astype(np.int64) for channel in range(levels.shape[2])]
        colour = channels[:3] if len(channels) > 2 else channels[:1]
        is_grey = all((channel == colour[0]).all() for channel in colour)
        labels = colour[0] if is_grey else (colour[0] << 16) + (colour[1] << 8) + colour[2]
        has_alpha = len(channels) % 2 == 0
        if has_alpha and channels[-1].min() < 255:
            opaque = channels[-1] > 127
            is_photo = len(np.unique(labels[::4, ::4])) > 10 * SOFT_LEVELS
            return opaque if is_photo else np.where(opaque, labels.clip(1), 0)
        levels = labels.astype(levels.dtype) if is_grey else labels
    if levels.dtype == np.uint8 and is_soft_mask(levels):
        return levels > 127
    return levels


def list_inputs(folder: Path) -> list[Path]:
    wanted = (*SUFFIXES, *MATRIX_SUFFIXES, ".npy")
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir() or path.suffix.lower() in wanted)


def read_masks(path: Path, photo: Photo) -> tuple[Array | dict[str, Array], dict[str, str]]:
    """One label image, or a folder with a file for each thing; and the reasons to skip any of those."""
    if not path.is_dir():
        return read_labels(path, photo), {}
    masks: dict[str, Array] = {}
    skipped = {}
    for file in filter(Path.is_file, list_inputs(path)):
        name = file.name if file.stem in masks else file.stem
        try:
            levels = read_levels(file)
        except Refusal:
            skipped[name] = "its file cannot be read"
            continue
        if mismatch := size_mismatch(file, levels, photo):
            skipped[name] = mismatch
        elif file.suffix.lower() == ".npy":
            masks[name] = np.atleast_3d(levels)[..., 0] > 0
        else:
            masks[name] = coverage(open_upright(file)) > 127
    if not masks:
        reasons = " ".join(f"{name}: {reason}." for name, reason in skipped.items())
        raise Refusal(f"{path} holds no usable mask. {reasons}")
    return masks, skipped


def unproject(depths: Array, lens: Sequence[float]) -> Array:
    """Through a pinhole: fx, fy, cx and cy, or one focal length."""
    height, width = depths.shape[:2]
    if len(lens) == 4:
        fx, fy, cx, cy = lens
    else:
        fx = fy = lens[0]
        cx, cy = (width - 1) / 2, (height - 1) / 2
    x, y = np.meshgrid((np.arange(width) - cx) / fx, (np.arange(height) - cy) / fy)
    return (np.dstack([x, y, np.ones_like(x)]) * depths).astype(np.float32)


def read_map(path: Path, photo: Photo, settings: CutoutSettings) -> Array:
    """XYZ for each pixel. Whole numbers are taken for millimetres, unless the settings give a scale."""
    levels = read_levels(path)
    if mismatch := size_mismatch(path, levels, photo):
        raise Refusal(f"{mismatch}.")
    default_scale = 1 if levels.dtype.kind == "f" else MILLIMETRE
    scale = settings.depth_scale or default_scale
    levels = np.atleast_3d(levels)
    if levels.dtype == np.uint8 and (levels.shape[2] > 1 or not settings.depth_scale):
        raise Refusal(
            f"{path} has 8 bits, which give no distances. Give 16-bit or float depth, or grey with a depth_scale."
        )
    values = levels if scale == 1 else levels * np.float32(scale)
    if levels.shape[2] in (3, 4):
        return values[..., :3]
    lens = numbers_in(settings.lens)
    if levels.shape[2] != 1 or len(lens) not in (1, 4) or min(lens[:2]) <= 0:
        raise Refusal(
            f"{path} holds no XYZ. For depth, give the lens in pixels, as fx,fy,cx,cy or as one focal length."
        )
    return unproject(values, lens)


def numbered_frames(folder: Path, paths: list[Path]) -> dict[int, Path]:
    """A frame's number is the last in its name."""
    frames: dict[int, Path] = {}
    for path in paths:
        digits = re.findall("[0-9]{1,9}", path.name if path.is_dir() else path.stem)
        if not digits:
            continue
        number = int(digits[-1])
        first = frames.setdefault(number, path)
        if first != path:
            raise Refusal(f"{folder} has two of frame {number}: {first.name} and {path.name}. Keep one.")
    if not 0 < len(frames) <= MOST_FRAMES:
        raise Refusal(
            f"{folder} must hold 1 to {MOST_FRAMES:,} numbered frames, such as 0001.png, and has {len(frames)}."
        )
    return dict(sorted(frames.items()))
