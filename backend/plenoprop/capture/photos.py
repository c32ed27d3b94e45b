"""One photo: what its header says, and the one function that decodes it."""

import io
import math
import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from plenoprop_kernels.tables import UNKNOWN_ALPHA

from ..geometry import Array, fit_within
from ..jobfolder.storage import digest, replacing
from ..protocol.errors import Refusal
from .hdr import read_hdr_still
from .raw import RAW_SUFFIXES, develop, raw_header

Item = TypeVar("Item")
Result = TypeVar("Result")

pillow_heif.register_heif_opener()
warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # it starts at 89 MP, and phones take more
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo")
SUFFIXES = (
    *(".png", *JPEG_SUFFIXES, ".tif", ".tiff", ".webp", ".heic", ".heif", ".hif", ".avif"),
    *(".bmp", ".gif", ".tga", ".jp2", ".j2k", ".ppm", ".pgm", ".pnm", ".qoi", *RAW_SUFFIXES),
)
FORMATS = sorted({kind for suffix, kind in Image.registered_extensions().items() if suffix in SUFFIXES} - {"MPO"})
PREVIEW_PIXELS = 1024  # along the longer side
MOST_PIXELS = 170_000_000  # in all
MASK_ASPECT_TOLERANCE = 0.05  # in the log of a mask's aspect ratio against its photo's
FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # mm
DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, ImageCms.PyCMSError)
TIME_TAGS = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal
SRGB = ImageCms.createProfile("sRGB")


class Unreadable(Refusal):
    """A photo's header is whole, and its pixels are not."""


@dataclass(frozen=True)
class Photo:
    name: str  # its path in the capture
    path: Path
    digest: str  # of its bytes
    size: tuple[int, int]  # upright
    orientation: int  # EXIF's
    lens_key: str  # the camera's model and focal length: photos of one key and size share a lens
    focal_hint: float | None  # pixels
    alpha: bool  # whether its alpha channel is its mask
    mask: Path | None = None
    inverted: bool = False  # whether its mask is black on what counts
    occluders_only: bool = False  # whether its mask hides only things to ignore, and leaves the background in
    preview: Path | None = None  # where a small copy is kept, of a photo that is slow to decode
    taken: str = ""  # its time tag, in a form that sorts
    brightness: float | None = None  # what a RAW file's light is multiplied by in a job. By itself, it finds its own

    @property
    def has_mask(self) -> bool:
        return self.alpha or self.mask is not None

    @property
    def masked(self) -> bool:
        """Whether a mask leaves nothing but the prop."""
        return self.has_mask and not self.occluders_only


def inspect(name: str, path: Path) -> Photo:
    """Raises OSError where the file is no picture."""
    too_large = Refusal(f"{path} has over {MOST_PIXELS // 10**6} megapixels. Shrink it.")
    if path.suffix.lower() in RAW_SUFFIXES:
        size, orientation, lens_key, taken = raw_header(path)
        if size[0] * size[1] > MOST_PIXELS:
            raise too_large
        return Photo(name, path, digest(path), size, orientation, lens_key, None, False, taken=taken)
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_large
            tags = image.getexif()
            exif_tags = tags.get_ifd(ExifTags.IFD.Exif)
            orientation = tags.get(ExifTags.Base.Orientation, 1)
            sideways = orientation in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow gives a TIFF's size upright
            size = (image.height, image.width) if sideways else image.size
            alpha = image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema()[0] != 255
    except Image.DecompressionBombError as error:
        raise too_large from error
    focal_35mm = exif_tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
    focal_hint = None
    if isinstance(focal_35mm, int) and focal_35mm:
        focal_hint = focal_35mm * math.hypot(*size) / FULL_FRAME_DIAGONAL
    lens_key = f"{tags.get(ExifTags.Base.Model)} {exif_tags.get(ExifTags.Base.FocalLength)} {focal_35mm}"
    return Photo(name, path, digest(path), size, orientation, lens_key, focal_hint, alpha, taken=time_tag(exif_tags))


def time_tag(exif_tags: dict[int, Any]) -> str:
    """Its digits, down to any fraction of a second. A clock that was never set gives none."""
    seconds, fraction = (re.sub(r"\D", "", str(exif_tags.get(tag, ""))) for tag in TIME_TAGS)
    return f"{seconds[:14]}.{fraction}".rstrip("0") if seconds.strip("0") else ""


def _ends_in_zeros(path: Path) -> bool:
    """A broken copy can keep its full length. libjpeg then makes up the rest without a word."""
    data = path.read_bytes()
    return data.endswith(bytes(1024)) and not data.rstrip(b"\0").endswith(b"\xff\xd9")


def open_upright(path: Path, longest: int = MOST_PIXELS, brightness: float | None = None) -> Image.Image:
    """Turned upright, in the file's colour space and bit depth. It may be shrunk, though not below `longest`."""
    if path.suffix.lower() in RAW_SUFFIXES:
        return develop(path, longest, brightness)
    with Image.open(path, formats=FORMATS) as image:
        if image.format == "JPEG" and _ends_in_zeros(path):
            raise OSError("it was not copied to its end")
        image.draft(None, fit_within(image.size, longest))
        return ImageOps.exif_transpose(image)


def _to_8_bit(image: Image.Image) -> Image.Image:
    """`convert` would clip 16-bit grey."""
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image


def to_srgb(image: Image.Image) -> Image.Image:
    embedded = image.info.get("icc_profile")
    if image.mode != "CMYK":
        image = image.convert("RGB")
    if embedded:
        profile = ImageCms.getOpenProfile(io.BytesIO(embedded))
        matches_mode = profile.profile.xcolor_space.strip() == image.mode
        if matches_mode and "sRGB" not in (profile.profile.profile_description or ""):
            return ImageCms.profileToProfile(image, profile, SRGB, outputMode="RGB") or image
    return image.convert("RGB")


def coverage(mask: Image.Image) -> Array:
    """As bytes, from its alpha or else its brightness."""
    if mask.mode.startswith("I") and np.asarray(mask).max() > 255:
        mask = _to_8_bit(mask)
    cover = np.asarray(mask.convert("RGBA").getchannel("A")) if mask.has_transparency_data else None
    if cover is None or cover.min() == 255:
        cover = np.asarray(mask.convert("L")) if mask.mode in ("1", "L") else np.asarray(mask.convert("RGB")).max(2)
    if cover.max() > 128:
        return cover
    return (cover > 0) * np.uint8(255)  # a dim mask holds labels, such as 0 and 1


def _decode_mask(path: Path, size: tuple[int, int]) -> Image.Image:
    try:
        mask = open_upright(path, max(size))
    except Image.DecompressionBombError as error:
        raise Refusal(f"The mask {path} has over {MOST_PIXELS // 10**6} megapixels. Shrink it.") from error
    except DECODING_ERRORS as error:
        raise Refusal(f"The mask {path} cannot be read ({error}). Save it again.") from error
    if abs(math.log(mask.width / mask.height * size[1] / size[0])) > MASK_ASPECT_TOLERANCE:
        raise Refusal(f"The mask {path} is not the shape of its photo. Save it upright and uncropped.")
    return Image.fromarray(coverage(mask)).resize(size, Image.Resampling.BILINEAR)


def _decode_source(photo: Photo, longest: int) -> Image.Image:
    source = _to_8_bit(open_upright(photo.path, longest, photo.brightness))
    if hdr := read_hdr_still(photo.path, source, longest):
        return hdr
    image = to_srgb(source)
    if photo.alpha:
        image.putalpha(source.convert("RGBA").getchannel("A"))
    elif source.has_transparency_data:  # with masks off, clear pixels hold no colour
        image = Image.composite(image, Image.new("RGB", image.size, "white"), source.convert("RGBA"))
    return image


def _resize(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def decode(photo: Photo, longest: int | None = None) -> Array:
    """Upright sRGB with the mask as straight alpha, as (height, width, 4) bytes, no larger than `longest`."""
    size = fit_within(photo.size, longest or max(photo.size))
    preview = photo.preview if max(size) <= PREVIEW_PIXELS else None
    try:
        if preview and preview.exists():
            image = open_upright(preview, PREVIEW_PIXELS)
        else:
            image = _decode_source(photo, PREVIEW_PIXELS if preview else max(size))
    except DECODING_ERRORS as error:
        raise Unreadable(f"{photo.path} cannot be read ({error}). Copy it again, or remove it.") from error
    if preview and not preview.exists():
        image = _resize(image, fit_within(photo.size, PREVIEW_PIXELS))
        with replacing(preview) as stream:
            Image.fromarray(np.asarray(image)).save(stream, "PPM")
    image = _resize(image, size)
    if photo.mask:
        mask = _decode_mask(photo.mask, size)
        mask = ImageOps.invert(mask) if photo.inverted else mask
        image.putalpha(mask.point([UNKNOWN_ALPHA] * 250 + [255] * 6) if photo.occluders_only else mask)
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
