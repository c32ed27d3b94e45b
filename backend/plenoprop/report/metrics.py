"""How close renderings are to photos."""

import numpy as np

from ..capture.photos import Photo, decode
from ..field.model import Field
from ..geometry import Array, Camera


def on_white(picture: Array) -> Array:
    """RGBA bytes as RGB from 0 to 1."""
    colour, alpha = np.split(picture / np.float32(255), [3], axis=2)
    return colour * alpha + 1 - alpha


def psnr(rendered: Array, wanted: Array) -> float:
    return float(-10 * np.log10(np.mean((rendered - wanted) ** 2) + 1e-10))


def field_psnr(field: Field, photo: Photo, camera: Camera, longest: int) -> float:
    wanted = on_white(decode(photo, longest))
    return psnr(field.layers(camera.resized(wanted.shape[1], wanted.shape[0])).colour, wanted)
