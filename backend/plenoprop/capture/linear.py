"""A photo in linear light, at its file's own depth and by the response that the file states."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage

from .. import srgb
from ..geometry import Array
from . import hdr
from .photos import FORMATS, Photo, decode, open_upright, to_srgb
from .raw import RAW_SUFFIXES, develop_linear, fitting_brightness

CLIPPED = 0.955  # of the white level, which is 250 of 255 in sRGB: compression leaves clipped areas a little under it
DEEP_FORMATS = ("PNG", "TIFF", "JPEG2000", "PPM")  # which may have 16 bits, of which Pillow reads 8
PROFILE_STEP = 5  # levels between the colours at which a profile is sampled
BYTE_LIGHT = srgb.to_linear(np.arange(256) / 255).astype(np.float32)


class Linear(NamedTuple):
    picture: Array  # upright RGB with sRGB's primaries, where a white card is about 1; then the mask, from 0 to 1
    ceiling: float  # a value at or over it was clipped, and is only a lower bound


def through_profile(signal: Array, profile: bytes | None) -> Array:
    """From 16-bit RGB to sRGB's signal, from 0 to 1. Pillow applies a profile to bytes alone, so it is interpolated."""
    steps = np.arange(0, 256, PROFILE_STEP, dtype=np.uint8)
    lattice = np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), -1)
    swatches = Image.fromarray(lattice.reshape(len(steps), -1, 3))
    swatches.info["icc_profile"] = profile
    table = np.asarray(to_srgb(swatches)).reshape(lattice.shape) / np.float32(255)
    nodes = np.moveaxis(signal, -1, 0) * np.float32(255 / PROFILE_STEP / 65535)
    planes = [ndimage.map_coordinates(table[..., channel], nodes, order=1, mode="nearest") for channel in range(3)]
    return np.stack(planes, -1)


def deep_light(photo: Photo, size: tuple[int, int]) -> Linear | None:
    """None if the file holds no more than `decode` gives."""

    def resized(levels: Array) -> Array:
        return cv2.resize(levels, size, interpolation=cv2.INTER_AREA)

    if photo.path.suffix.lower() in RAW_SUFFIXES:
        brightness = photo.brightness or fitting_brightness(photo.path)
        light = resized(develop_linear(photo.path, max(size))) * np.float32(brightness / 65535)
        return Linear(light, CLIPPED * brightness)
    with Image.open(photo.path, formats=FORMATS) as image:
        primaries, transfer = hdr.colour_codes(photo.path, image)
        may_be_deep = image.format in DEEP_FORMATS
        profile = image.info.get("icc_profile")
    if transfer in (hdr.PQ, hdr.HLG):
        signal = resized(hdr.read_signal(photo.path, open_upright(photo.path)))
        peak = hdr.scene_light(np.full(3, 65535), transfer, primaries).min()
        return Linear(hdr.scene_light(signal, transfer, primaries), CLIPPED * float(peak))
    if may_be_deep:
        levels = cv2.imdecode(np.fromfile(photo.path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
        if levels is not None and levels.dtype == np.uint16:
            return Linear(srgb.to_linear(through_profile(resized(levels), profile)), CLIPPED)
    return None


def decode_linear(photo: Photo, longest: int) -> Linear:
    rgba = decode(photo, longest)
    size = rgba.shape[1], rgba.shape[0]
    light, ceiling = deep_light(photo, size) or Linear(BYTE_LIGHT[rgba[..., :3]], CLIPPED)
    return Linear(np.dstack([light, rgba[..., 3] / np.float32(255)]), ceiling)
