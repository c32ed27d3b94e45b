"""One photo: what its header says, and the one function that decodes it."""

import hashlib
import io
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from ..geometry import Array, fit_within
from ..protocol.errors import Refusal

Item = TypeVar("Item")
Result = TypeVar("Result")

pillow_heif.register_heif_opener()
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif", ".avif")
MOST_PIXELS = 170_000_000
FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # mm
SRGB = ImageCms.createProfile("sRGB")


@dataclass(frozen=True)
class Photo:
    name: str  # its path in the capture
    path: Path
    digest: str  # of its bytes
    size: tuple[int, int]  # upright
    orientation: int  # EXIF's
    maker: str  # photos with the same maker and size share a lens
    focal_hint: float | None  # pixels
    alpha: bool  # whether its own alpha channel is its mask
    mask: Path | None = None

    @property
    def masked(self) -> bool:
        return self.alpha or self.mask is not None


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def inspect(name: str, path: Path) -> Photo:
    """Raises OSError where the file is no picture."""
    too_large = Refusal(f"{path} has over {MOST_PIXELS // 10**6} megapixels. Shrink it.")
    try:
        with Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_large
            tags = image.getexif()
            details = tags.get_ifd(ExifTags.IFD.Exif)
            orientation = tags.get(ExifTags.Base.Orientation, 1)
            sideways = orientation in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow gives a TIFF's size upright
            size = (image.height, image.width) if sideways else image.size
            alpha = image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema()[0] != 255
    except Image.DecompressionBombError as error:
        raise too_large from error
    equivalent = details.get(ExifTags.Base.FocalLengthIn35mmFilm)
    hint = equivalent * math.hypot(*size) / FULL_FRAME_DIAGONAL if isinstance(equivalent, int) and equivalent else None
    maker = f"{tags.get(ExifTags.Base.Model)} {details.get(ExifTags.Base.FocalLength)} {equivalent}"
    return Photo(name, path, digest(path), size, orientation, maker, hint, alpha)


def _upright(path: Path, longest: int) -> Image.Image:
    with Image.open(path) as image:
        image.draft(None, fit_within(image.size, longest))
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # `convert` would clip 16-bit grey
        return Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return upright


def _in_srgb(image: Image.Image) -> Image.Image:
    embedded, image = image.info.get("icc_profile"), image if image.mode == "CMYK" else image.convert("RGB")
    if embedded:
        profile = ImageCms.getOpenProfile(io.BytesIO(embedded))
        fits = profile.profile.xcolor_space.strip() == image.mode
        if fits and "sRGB" not in (profile.profile.profile_description or ""):
            return ImageCms.profileToProfile(image, profile, SRGB, outputMode="RGB") or image
    return image.convert("RGB")


def _coverage(path: Path, size: tuple[int, int]) -> Image.Image:
    mask = _upright(path, max(size))
    if abs(math.log(mask.width / mask.height * size[1] / size[0])) > 0.05:
        raise Refusal(f"The mask {path} is not the shape of its photo. Save it upright and uncropped.")
    levels = np.asarray(mask.convert("RGBA"))
    cover = levels[..., 3] if levels[..., 3].min() < 255 else levels[..., :3].max(2)
    if cover.max() < 128:  # labels, such as 0 and 1
        cover = (cover > 0) * np.uint8(255)
    return Image.fromarray(cover).resize(size, Image.Resampling.BILINEAR)


def decode(photo: Photo, longest: int | None = None) -> Array:
    """Upright sRGB with the mask as straight alpha, as (height, width, 4) bytes, no larger than `longest`."""
    size = fit_within(photo.size, longest or max(photo.size))
    try:
        source = _upright(photo.path, max(size))
        image = _in_srgb(source)
        if photo.alpha:
            image.putalpha(source.convert("RGBA").getchannel("A"))
        elif source.has_transparency_data:  # with masks off, clear pixels hold no colour of their own
            image = Image.composite(image, Image.new("RGB", image.size, "white"), source.convert("RGBA"))
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        if photo.mask:
            image.putalpha(_coverage(photo.mask, size))
    except (OSError, SyntaxError, ImageCms.PyCMSError) as error:
        raise Refusal(f"{photo.path} cannot be read ({error}). Copy it again, or remove it.") from error
    return np.array(image.convert("RGBA"))


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], most: int = 16) -> Iterator[Result]:
    """`map` on every core, working only a little ahead of the reader so that results do not pile up."""
    threads = min(os.cpu_count() or 1, most)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
