"""A blank backdrop of one colour, as in a render or a clipped light tent, which serves as a mask."""

import numpy as np
from scipy import ndimage

from ..capture.photos import Photo, decode
from ..geometry import Array

TOLERANCE = 1  # levels
BLANK_SHARE = 0.9  # of the pictures' borders
SAMPLED = 6


def border(picture: Array) -> Array:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def find_backdrop(photos: list[Photo]) -> Array | None:
    rims = np.concatenate([border(decode(photo, 256)[..., :3]) for photo in photos[:: -(-len(photos) // SAMPLED)]])
    colour = np.median(rims, 0)
    return colour if (np.abs(rims - colour).max(1) <= TOLERANCE).mean() > BLANK_SHARE else None


def key_out(picture: Array, colour: Array) -> Array:
    """Clear the backdrop that reaches the border. What the prop encloses could be its own paint."""
    labels, count = ndimage.label((np.abs(picture[..., :3] - colour.astype(np.int16)) <= TOLERANCE).all(2))
    outside = np.bincount(border(labels), minlength=count + 1) > 0
    outside[0] = False
    picture[outside[labels], 3] = 0
    return picture
