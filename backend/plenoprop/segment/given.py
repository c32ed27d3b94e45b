"""What a capture's own masks mean. Some tools paint the prop black, and some hide only a passer-by."""

from contextlib import suppress

import cv2
import numpy as np

from ..capture.photos import Photo, decode
from ..geometry import Array
from ..progress import Meter
from .prompts import Prompt, whole_thing
from .weights import NoModel, find_weights

SAMPLED_PHOTOS = 5
MODEL_SIDE = 256  # a rough outline is enough
SIDE = MODEL_SIDE // 4
BLIND_CLICKS = np.array([[0.5, 0.5], [0.5, 0.4], [0.5, 0.6], [0.43, 0.5], [0.57, 0.5]])
LEAST_CONTRAST = 0.25  # between a mask's level on the prop and off it, if it is of the prop


def outline_blindly(pictures: list[Array], meter: Meter) -> Array:
    """The thing in the middle of each picture. With no model, the middle stands for it."""
    with suppress(NoModel):
        weights = find_weights(meter)
        from .model import Segmenter

        segmenter = Segmenter(weights, "cpu", MODEL_SIDE)
        prompts = [Prompt(click[None]) for click in BLIND_CLICKS]
        answers = (segmenter.decode(segmenter.embed(picture), prompts) for picture in pictures)
        return np.array([logits[whole_thing(logits, scores)] > 0 for logits, scores in answers])
    middle = np.pad(np.ones((SIDE // 4,) * 2, bool), 3 * SIDE // 8)
    return np.array([middle] * len(pictures))


def judge_masks(photos: list[Photo], meter: Meter) -> dict[str, bool]:
    """How to read the masks, as a photo's `inverted` and `occluders_only`."""
    masked = [photo for photo in photos if photo.mask]
    sample = masked[:: -(-len(masked) // SAMPLED_PHOTOS)]
    pictures = [decode(photo, 2 * MODEL_SIDE) for photo in sample]
    levels = np.array([cv2.resize(picture[..., 3], (SIDE, SIDE)) / 255 for picture in pictures])
    outlines = outline_blindly(pictures, meter)
    on_prop = (levels * outlines).sum() / outlines.sum().clip(1)
    off_prop = levels[~outlines].mean()

    inverted = off_prop > on_prop + LEAST_CONTRAST
    # Masks of something small that the model overlooked are black nearly everywhere too, but in every photo.
    all_black = np.mean([not picture[..., 3].any() for picture in pictures]) > 0
    white_on_occluders = max(on_prop, off_prop) < LEAST_CONTRAST and all_black
    black_on_occluders = not inverted and off_prop > 1 - LEAST_CONTRAST
    if inverted:
        meter.note("The masks are black on the prop, so they are turned over.")
    if white_on_occluders or black_on_occluders:
        meter.note("The masks leave the background in, so they are taken to mark pixels to ignore.")
    return {
        "inverted": bool(inverted or white_on_occluders),
        "occluders_only": bool(white_on_occluders or black_on_occluders),
    }
