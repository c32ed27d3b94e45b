"""Between bytes and colours from 0 to 1, and PSNR."""

import base64
import io

import cv2
import numpy as np
from PIL import Image

from .geometry import Array


def as_bytes(values: Array) -> Array:
    return (values.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def as_jpeg_text(picture: Array) -> str:
    """In base 64."""
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, "JPEG", quality=88)
    return base64.b64encode(stream.getvalue()).decode()


def on_white(picture: Array) -> Array:
    """RGBA bytes composited over white, as RGB from 0 to 1."""
    colour, alpha = np.split(picture / np.float32(255), [3], axis=2)
    return colour * alpha + 1 - alpha


def psnr(rendered: Array, target: Array) -> float:
    mean_squared_error = np.mean((rendered - target) ** 2)
    return float(-10 * np.log10(mean_squared_error + 1e-10))


def sharpened(picture: Array, amount: float) -> Array:
    """Less its Laplacian, which undoes a blur whose variance is twice `amount`, in pixels squared."""
    return cv2.filter2D(picture, -1, np.array([[0, -amount, 0], [-amount, 1 + 4 * amount, -amount], [0, -amount, 0]]))
