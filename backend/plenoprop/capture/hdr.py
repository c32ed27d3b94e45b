"""HDR video and stills, by ITU-R BT.2100, tone-mapped to sRGB."""

import re
import struct
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import Image

from .. import srgb
from ..geometry import Array, fit_within

# Transfer characteristics and colour primaries, as ITU-T H.273 numbers them.
PQ = 16
HLG = 18
BT2020 = 9

SRGB_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
LUMINANCE = np.array([0.2627, 0.678, 0.0593], np.float32)
REFERENCE_WHITE = 203  # cd/m²: a white card, by BT.2408
HLG_PEAK = 1000  # cd/m²: the display that HLG is shown on
KNEE = 0.6  # of white: all that is brighter is eased into the room above this
HEADER_BYTES = 1 << 16
LEVELS = np.linspace(0, 1, 1 << 16)


def display_light(signal: Array, transfer: int) -> Array:
    """The EOTF: from 16-bit RGB to cd/m²."""
    if transfer == PQ:
        root = LEVELS ** (1 / 78.84375)
        curve = 1e4 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        return curve.astype(np.float32)[signal]
    curve = np.where(LEVELS <= 0.5, LEVELS**2 / 3, (np.exp((LEVELS - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    scene = curve.astype(np.float32)[signal]
    return HLG_PEAK * scene * ((scene @ LUMINANCE) ** 0.2)[..., None]


def scene_light(signal: Array, transfer: int, primaries: int) -> Array:
    """Linear, with sRGB's primaries and a white card at 1."""
    light = display_light(signal, transfer) / REFERENCE_WHITE
    return (light @ SRGB_FROM_BT2020.T).clip(0) if primaries == BT2020 else light


def tone_map(signal: Array, transfer: int, primaries: int) -> Array:
    """One curve for every frame, so that the exposure does not drift. It keeps hues."""
    light = scene_light(signal, transfer, primaries)
    excess = (np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]) - KNEE).clip(0)
    light *= ((KNEE + (1 - KNEE) * excess / (excess + 1 - KNEE)) / (KNEE + excess))[..., None]
    srgb_table = (255 * srgb.from_linear(LEVELS)).round().astype(np.uint8)
    return srgb_table[(light.clip(0, 1) * 65535).astype(np.uint16)]


def colour_codes(path: Path, image: Image.Image) -> tuple[int, int]:
    """A still's primaries and transfer characteristics. Pillow does not give an AVIF's, so its colour box is read."""
    if profile := image.info.get("nclx_profile"):
        return profile["color_primaries"], profile["transfer_characteristics"]
    if path.suffix.lower() == ".avif":
        with path.open("rb") as stream:
            if box := re.search(rb"colrnclx(.{4})", stream.read(HEADER_BYTES), re.DOTALL):
                return struct.unpack(">HH", box[1])
    return 0, 0


def read_signal(path: Path, image: Image.Image) -> Array:
    """As 16-bit RGB. `image` is the file as Pillow opens it: upright, and cut to 8 bits."""
    levels = np.asarray(image.convert("RGB"))
    if "nclx_profile" in image.info:
        levels = np.asarray(pillow_heif.open_heif(path, convert_hdr_to_8bit=False))[..., :3]
    return levels * np.uint16(65535 // np.iinfo(levels.dtype).max)


def read_hdr_still(path: Path, image: Image.Image, longest: int) -> Image.Image | None:
    """In sRGB, if it is PQ or HLG."""
    primaries, transfer = colour_codes(path, image)
    if transfer not in (PQ, HLG):
        return None
    signal = cv2.resize(read_signal(path, image), fit_within(image.size, longest), interpolation=cv2.INTER_AREA)
    return Image.fromarray(tone_map(signal, transfer, primaries))
