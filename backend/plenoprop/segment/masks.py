"""A mask for every photo, where the field cannot hold the surroundings."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from plenoprop_kernels.tables import UNKNOWN_ALPHA

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array, fit_within
from ..jobfolder import derived
from ..progress import Meter
from .hull import Hull
from .mask_files import mask_name
from .prompting import SURE_SCORE, View, iou

if TYPE_CHECKING:
    from .model import Segmenter

MASK_PIXELS = 1600  # along the longer side, at most
SLACK = 0.02  # of a crop's longer side: by this much a mask and the hull's silhouette may differ
ALIKE = 0.9  # the IoU of two masks of one thing
UNSURE_LOGIT = 1.5


def checked_levels(logits: Array, unanimous: Array, expected: Array) -> Array:
    """The model's mask, as far as the vote bears it out. Training ignores what is in doubt, such as a hand."""
    slack = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(SLACK * max(expected.shape)) + 1,) * 2)
    near = cv2.dilate(expected.view(np.uint8), slack) > 0
    inside = (logits > 0) & near
    disputed = cv2.morphologyEx((expected & ~inside).view(np.uint8), cv2.MORPH_OPEN, slack) > 0
    unsure = expected & (logits > -UNSURE_LOGIT)  # as a wire is, that is thinner than the mask's cells
    return np.where(inside & unanimous, 255, np.where(inside | disputed | unsure, UNKNOWN_ALPHA, 0)).astype(np.uint8)


def mask_of(view: View, hull: Hull) -> Array:
    chosen = view.choose_within(hull)
    logits = view.enlarged(chosen)
    # Some of the model's answers fill a handle's opening, and some do not.
    alike = iou(view.logits > 0, view.logits[chosen].max(0, initial=0) > 0) > ALIKE
    alike &= view.scores > SURE_SCORE
    unanimous = np.all([view.enlarged([number]) > 0 for number in np.flatnonzero(alike).tolist()], 0)
    crop = view.crop.lens
    lens = view.camera.lens.resized(*fit_within(view.photo.size, MASK_PIXELS))
    scale = np.array([lens.fx / crop.fx, lens.fy / crop.fy])
    shift = [lens.cx, lens.cy] - scale * [crop.cx, crop.cy] + (scale - 1) / 2
    levels = checked_levels(logits, unanimous, hull.silhouette(view.crop))
    return cv2.warpAffine(levels, np.column_stack([np.diag(scale), shift]), (lens.width, lens.height))


def make_masks(
    photos: list[Photo], solve: Solve, hull: Hull, open_model: "Callable[[], Segmenter]", folder: Path, meter: Meter
) -> None:
    """Those that `folder` lacks."""

    def fill(scratch: Path) -> None:
        missing = [photo for photo in photos if not (folder / mask_name(photo)).exists()]
        for photo in meter.track(missing, len(missing)):
            view = View(open_model(), photo, solve.cameras[photo.name], hull.vertices)
            Image.fromarray(mask_of(view, hull)).save(scratch / mask_name(photo))

    derived.completed(folder, fill, map(mask_name, photos))
