"""Camera RAW files, developed by LibRaw with the camera's own white balance."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
from PIL import Image

from .. import srgb
from ..geometry import Array

RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf"),
    *(".rw2", ".rwl", ".pef", ".srw", ".3fr", ".iiq", ".erf", ".mrw", ".kdc", ".dcr", ".mef"),
)
ORIENTATIONS = {3: 3, 5: 8, 6: 6}  # EXIF's, by LibRaw's flip
SRGB_CURVE = (srgb.EXPONENT, srgb.TOE_SLOPE)
CLIPPED_SHARE = 0.002  # of the pixels, which brightening may clip
MOST_BRIGHTNESS = 256
FIXED_SCALE = {"no_auto_bright": True, "adjust_maximum_thr": 0}  # or LibRaw scales each file by its own pixels


@contextmanager
def open_raw(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as stream, rawpy.imread(stream) as raw:
            yield raw
    except rawpy.LibRawError as error:
        raise OSError(f"LibRaw: {error}") from error


def raw_header(path: Path) -> tuple[tuple[int, int], int, str, str]:
    """The upright size, the orientation, what tells this camera and lens from others, and any time tag."""
    with open_raw(path) as raw:
        width, height = raw.sizes.width, raw.sizes.height
        orientation = ORIENTATIONS.get(raw.sizes.flip, 1)
        size = (height, width) if orientation > 4 else (width, height)
        time = raw.other.timestamp
        taken = f"{time:%Y%m%d%H%M%S}." if time and time.year > 1970 else ""
        return size, orientation, f"{raw.lens.model} {raw.other.focal_length}", taken


def postprocess(path: Path, longest: int, **options: Any) -> Array:
    """As RGB. It may be halved, though not below `longest`."""
    with open_raw(path) as raw:
        halved = 2 * longest <= max(raw.sizes.width, raw.sizes.height)
        levels = raw.postprocess(half_size=halved, use_camera_wb=True, **options)
    return np.repeat(levels, 3 // levels.shape[2], 2)


def develop(path: Path, longest: int, brightness: float | None) -> Image.Image:
    scaling = {**FIXED_SCALE, "bright": brightness} if brightness else {"auto_bright_thr": CLIPPED_SHARE}
    return Image.fromarray(postprocess(path, longest, gamma=SRGB_CURVE, **scaling))


def develop_linear(path: Path, longest: int) -> Array:
    """In 16 bits, of which the highest level is where the sensor saturates."""
    return postprocess(path, longest, gamma=(1, 1), output_bps=16, **FIXED_SCALE)


def fitting_brightness(path: Path) -> float:
    """The gain that brings all but its brightest pixels up to white."""
    brightest = np.quantile(develop_linear(path, 0)[::4, ::4].max(2), 1 - CLIPPED_SHARE)
    return 65535 / max(float(brightest), 65535 / MOST_BRIGHTNESS)
