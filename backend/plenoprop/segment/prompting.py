"""Prompts the model on one photo, and chooses among its masks by what is known in 3D."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from scipy import ndimage

from ..capture.cropping import crop_photo, frame_points
from ..capture.model import Shot
from ..capture.photos import Photo
from ..geometry import Array, Camera, farthest_point_sample, fit_within
from .hull import Hull, Outline
from .prompts import Prompt, rim_share, wholeness

if TYPE_CHECKING:
    from .model import Segmenter

NOWHERE = -20.0  # a logit
CLICKS = 6  # on the prop's points, in a photo's first prompts
BOX_OUTLIERS = (0.002, 0.05)  # shares of those points that a box leaves out on each side
BOX_MARGIN = 0.05
GROWTH = 0.2  # of a box, on each side, in case the vote has left a part out
LEAST_OVERLAP = 0.5  # of a mask that reaches beyond the silhouette
MOST_FOREIGN = 0.15  # of the sparse points in a mask
MOST_RIM = 0.03  # of the crop's border that a mask may cover
LEAST_SCORE = 0.55
SURE_SCORE = 0.7  # of a mask that may add to the best one, or cast doubt on it
LEAST_INSIDE = 0.7  # of what a further mask adds, that must be in the hull's silhouette
LEAST_GAIN = 0.01  # of that silhouette
FURTHER_CLICKS = 2  # on what the masks so far leave of it


@dataclass
class Evidence:
    """Points that a photo shows, in the solve's frame."""

    own: Array  # likely to be on the prop
    foreign: Array  # surely not
    extent: Array  # all that are likely to be on the prop, whether it shows them or not
    aim: Array  # one that is on it, or in it


def spread(points: Array, count: int) -> Array:
    return points[farthest_point_sample(points, count)] if len(points) else points


def deepest(mask: Array, count: int) -> Array:
    """Points well inside a mask and far apart, as shares of its width and height. The first is the deepest."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    rows, columns = np.nonzero(mask & (depth >= depth.max() / 2))
    order = np.argsort(-depth[rows, columns], kind="stable")
    return spread((np.column_stack([columns, rows])[order] + 0.5) / mask.shape[::-1], count)


def box_of(mask: Array) -> Array:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([[left, top], [left + width, top + height]]) / mask.shape[::-1]


def grown(box: Array, share: float) -> Array:
    return (box + np.outer([-1, 1], share * (box[1] - box[0]))).clip(0, 1)


def iou(masks: Array, other: Array) -> Array:
    return (masks & other).sum((-2, -1)) / (masks | other).sum((-2, -1)).clip(1)


class View:
    """A crop of a photo, encoded once. It keeps each mask that the model has offered, at the model's size."""

    def __init__(self, segmenter: "Segmenter", photo: Photo, camera: Camera, bounds: Array) -> None:
        """The crop holds the points `bounds`."""
        framing = frame_points(camera, bounds)
        lens = camera.lens.cropped(*framing.box) if framing else camera.lens
        self.crop = Camera(lens.resized(*fit_within((lens.width, lens.height), 1.25 * segmenter.side)), camera.pose)
        self.camera = camera
        self.photo = photo
        self.segmenter = segmenter
        self.embedding = segmenter.embed(crop_photo(Shot(photo, camera, [1.0] * 3), self.crop))
        self.forget()

    def forget(self) -> None:
        side = self.segmenter.side // 4
        self.logits = np.zeros((0, side, side), np.float32)
        self.scores = np.zeros(0, np.float32)

    def ask(self, prompts: list[Prompt]) -> None:
        logits, scores = self.segmenter.decode(self.embedding, prompts)
        self.logits = np.concatenate([self.logits, logits])
        self.scores = np.concatenate([self.scores, scores])

    def place(self, points: Array) -> Array:
        """Those that are in the crop, as shares of its width and height."""
        pixels, depths = self.crop.project(points)
        return pixels[self.crop.in_frustum(pixels, depths)] / [self.crop.lens.width, self.crop.lens.height]

    def covered(self, places: Array) -> Array:
        """For each mask and each place, whether the one holds the other."""
        columns, rows = (places * self.logits.shape[-1]).astype(int).T
        return self.logits[:, rows, columns] > 0

    def enlarged(self, chosen: list[int]) -> Array:
        """The union of some of the masks, as logits at the crop's size."""
        logits = self.logits[chosen].max(0, initial=NOWHERE)
        return cv2.resize(logits, (self.crop.lens.width, self.crop.lens.height), interpolation=cv2.INTER_CUBIC)

    def outline(self, chosen: list[int]) -> Outline:
        return Outline(self.camera, self.crop, self.enlarged(chosen) > 0)

    def foreign_shares(self, evidence: Evidence) -> Array:
        """Of the sparse points in each mask. A stray one in a plain mask does not condemn it."""
        own = self.covered(self.place(evidence.own)).sum(1)
        foreign = self.covered(self.place(evidence.foreign)).sum(1)
        return foreign / (own + foreign + 1 / MOST_FOREIGN)

    def plausible(self, evidence: Evidence) -> Array:
        """Which masks the model is sure of, that neither hold the room's points nor run out of the crop."""
        pure = self.foreign_shares(evidence) < MOST_FOREIGN
        return pure & (rim_share(self.logits > 0) < MOST_RIM) & (self.scores > LEAST_SCORE)

    def first_outline(self, evidence: Evidence) -> Outline:
        """All the plausible masks that clicks on the prop's points give, and boxes round them."""
        own = self.place(evidence.own)
        foreign = self.place(evidence.foreign)
        clicks = spread(np.vstack([self.place(evidence.aim[None]), own]), CLICKS)
        if not len(clicks):
            return self.outline([])
        prompts = [Prompt(click[None]) for click in clicks]
        if len(extent := self.place(evidence.extent)) > CLICKS:
            for share in BOX_OUTLIERS:
                box = np.quantile(extent, [share, 1 - share], 0)
                prompts.append(Prompt(clicks[:1], box=grown(box, BOX_MARGIN)))
        self.ask([*prompts, Prompt(clicks, spread(foreign, CLICKS))])

        # A prop that is too large for the picture runs out of it, so the likeliest mask counts in any case.
        merit = wholeness(self.logits, self.scores) * (1 - self.foreign_shares(evidence)) ** 4
        likeliest = int((merit * self.covered(clicks[:1])[:, 0]).argmax())
        return self.outline([likeliest, *np.flatnonzero(self.plausible(evidence))])

    def expected(self, hull: Hull) -> Array:
        """Its silhouette, at the masks' size."""
        return hull.silhouette(self.crop.resized(*self.logits.shape[1:]))

    def second_outline(self, evidence: Evidence, hull: Hull) -> Outline:
        """It may reach beyond the hull: a strict vote takes off what only some views add, and restores nothing."""
        expected = self.expected(hull)
        if not expected.any():
            return self.outline([])
        self.ask([Prompt(deepest(expected, 4), box=grown(box_of(expected), GROWTH))])
        chosen = self.choose_within(hull)
        masks = self.logits > 0
        overlapping = (masks & expected).sum((1, 2)) > LEAST_OVERLAP * masks.sum((1, 2))
        return self.outline([*chosen, *np.flatnonzero(overlapping & self.plausible(evidence))])

    def choose_within(self, hull: Hull) -> list[int]:
        """The masks that best make up the hull's silhouette. The model is asked again for what they leave out."""
        expected = self.expected(hull)
        if not expected.any():
            return []
        near = ndimage.maximum_filter(expected, 3)
        self.ask([Prompt(deepest(expected, count), box=box_of(expected)) for count in (1, 4)])
        chosen = [int((iou(self.logits > 0, expected) * self.scores**2).argmax())]
        asked_again = False
        while True:
            union = (self.logits[chosen] > 0).any(0)
            added = (self.logits > 0) & ~union
            gains = (added & expected).sum((1, 2))
            gains *= ((added & near).sum((1, 2)) > LEAST_INSIDE * added.sum((1, 2))) & (self.scores > SURE_SCORE)
            gains *= rim_share(added) < MOST_RIM
            missing = ndimage.binary_opening(expected & ~union, iterations=2)
            if gains.max() > LEAST_GAIN * expected.sum():
                chosen.append(int(gains.argmax()))
            elif not asked_again and missing.sum() > LEAST_GAIN * expected.sum():
                asked_again = True
                self.ask([Prompt(click[None]) for click in deepest(missing, FURTHER_CLICKS)])
            else:
                return chosen
