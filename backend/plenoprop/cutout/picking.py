"""Masks from clicks: one thing for each."""

import cv2
import numpy as np

from ..capture.photos import Photo, decode
from ..geometry import Array
from ..protocol.errors import Refusal
from ..segment.model import Segmenter
from ..segment.prompts import Prompt, whole_thing

MODEL_SIDE = 1024


def pick_masks(segmenter: Segmenter, photo: Photo, pixels: list[tuple[float, float]]) -> dict[str, Array]:
    """The other clicks are on other things, which keeps a mask from spreading over them."""
    width, height = photo.size
    for x, y in pixels:
        if not (0 <= x < width and 0 <= y < height):
            raise Refusal(f"Pixel {x:g},{y:g}, in pick, is outside {photo.name}, which is {width}x{height}.")
    embedding = segmenter.embed(decode(photo, 2 * MODEL_SIDE))
    places = np.divide(pixels, photo.size)
    masks = {}
    for number, place in enumerate(places):
        others = np.delete(places, number, 0)
        logits, scores = segmenter.decode(embedding, [Prompt(place[None])])
        columns, rows = (others * logits.shape[-1]).astype(int).T
        alone = ~(logits[:, rows, columns] > 0).any(1)
        best = whole_thing(logits, scores * alone if alone.any() else scores)
        masks[f"pick_{number + 1}"] = cv2.resize(logits[best], photo.size, interpolation=cv2.INTER_CUBIC) > 0
    return masks
