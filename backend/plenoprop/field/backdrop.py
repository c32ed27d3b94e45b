"""Colour keying: a blank backdrop of one colour, as in a render or a clipped light tent, serves as a mask."""

import math

import numpy as np
from scipy import ndimage

from ..capture.photos import Photo, decode
from ..geometry import Array

KEY_TOLERANCE = 1  # 8-bit levels, in any channel
MIN_BLANK_SHARE = 0.9  # of the pictures' borders
SAMPLED_PHOTOS = 6  # at most


def border_pixels(picture: Array) -> Array:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def find_backdrop(photos: list[Photo]) -> Array | None:
    """The key colour, from 0 to 255, or None where the borders are not blank."""
    stride = math.ceil(len(photos) / SAMPLED_PHOTOS)
    borders = np.concatenate([border_pixels(decode(photo, 256)[..., :3]) for photo in photos[::stride]])
    colour = np.median(borders, 0)
    blank = np.abs(borders - colour).max(1) <= KEY_TOLERANCE
    return colour if blank.mean() > MIN_BLANK_SHARE else None


def key_out(picture: Array, colour: Array) -> Array:
    """Clear, in place, the backdrop that is connected to the border. What the prop encloses could be its paint."""
    keyed = (np.abs(picture[..., :3] - colour.astype(np.int16)) <= KEY_TOLERANCE).all(2)
    labels, count = ndimage.label(keyed)
    touches_border = np.bincount(border_pixels(labels), minlength=count + 1) > 0
    touches_border[0] = False
    picture[touches_border[labels], 3] = 0
    return picture
