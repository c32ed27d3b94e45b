"""A user's click, lifted from its photo to a thing in space that every key view can be prompted with."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array, Camera
from ..protocol.errors import Refusal
from .hull import Outline
from .prompting import View
from .prompts import Prompt, whole_thing
from .voting import Thing

if TYPE_CHECKING:
    from .model import Segmenter

NEAREST_POINTS = 5  # that give a click its depth


@dataclass(frozen=True)
class Click:
    photo: Photo
    pixel: tuple[float, float]  # of the upright photo
    keep: bool

    def __str__(self) -> str:
        return f"{self.pixel[0]:g},{self.pixel[1]:g} of {self.photo.name}"


def clicked_thing(segmenter: "Segmenter", click: Click, camera: Camera) -> Outline:
    view = View(segmenter, click.photo, camera, np.zeros((0, 3)))
    view.ask([Prompt(np.divide([click.pixel], click.photo.size))])
    outline = view.outline([whole_thing(view.logits, view.scores)])
    if not outline.mask.any():
        raise Refusal(f"Nothing can be made out at pixel {click}. Click nearer to the middle of the thing.")
    return outline


def lift(segmenter: "Segmenter", click: Click, solve: Solve, centre: Array) -> Thing:
    """Its points are those that the photo shows within the click's mask. With none, it is as deep as `centre`."""
    camera = solve.cameras[click.photo.name]
    place = np.divide([click.pixel], click.photo.size)
    outline = clicked_thing(segmenter, click, camera)
    mask = outline.mask

    shown = solve.track_ids.get(click.photo.name, np.zeros(0, int))
    pixels, depths = outline.crop.project(solve.points[shown])
    inside = ndimage.map_coordinates(ndimage.binary_erosion(mask, iterations=2), pixels.T[::-1], order=0)
    outside = ~ndimage.map_coordinates(ndimage.binary_dilation(mask, iterations=2), pixels.T[::-1], order=0)
    own = np.isin(np.arange(len(solve.points)), shown[inside])
    foreign = np.isin(np.arange(len(solve.points)), shown[outside])

    nearest = np.argsort(np.linalg.norm(pixels[inside] - place * mask.shape[::-1], axis=1))[:NEAREST_POINTS]
    depth = np.median(depths[inside][nearest]) if len(nearest) else camera.project(centre[None])[1][0]
    ray = camera.rays(place * [camera.lens.width, camera.lens.height])[0]
    return Thing(own, foreign, camera.position + depth * ray / (ray @ camera.pose[:3, 2]))
