"""Fuses the field's depth, as the photos' cameras see it, into a truncated signed distance."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.gather import fuse_point
from plenoprop_kernels.maths.lens import picture_ray
from plenoprop_kernels.tables import Ray, Views, f32

from ..field.model import Field
from ..geometry import Array, Camera
from ..progress import Meter
from ..views import make_views
from .volume import Lattice

FAR = 1e6  # the depth of a ray that meets nothing
CHUNK = 1 << 20
HIDDEN_DOUBT = 0.06  # what a view that has a point hidden counts for, against one that sees it
MOST_DOUBT = 1.5
AGREED, THICK = 0.26, 0.2  # a share of the views; bands
PSEUDO_COUNT = 4  # views that are taken to disagree, so that a floater before a few cameras is not agreed on


def framing(camera: Camera, low: Array, high: Array, spacing: float) -> Camera | None:
    """The part of a camera's picture that holds a box, with rays about `spacing` apart there. None if no part does."""
    lens, corners = camera.lens, np.array(list(itertools.product(*zip(low, high, strict=True))))
    pixels, depths = camera.project(corners)
    first, last = np.zeros(2), np.array([lens.width, lens.height], float)
    if depths.min() > 0:
        first, last = np.maximum(first, pixels.min(0) - 4), np.minimum(last, pixels.max(0) + 4)
    if depths.max() <= 0 or (last - first).min() < 4:
        return None
    part = lens.cropped(*first.astype(int), *(last - first).astype(int))
    shrink = min(1.0, float(np.linalg.norm(camera.position - (low + high) / 2)) / (spacing * lens.fx))
    return Camera(part.resized(*(max(2, math.ceil(side * shrink)) for side in (part.width, part.height))), camera.pose)


def framings(cameras: list[Camera], lattice: Lattice, spacing: float) -> dict[int, Camera]:
    """By their numbers, the cameras that see a lattice, each cut down to it."""
    framed = (framing(camera, lattice.low, lattice.high, spacing) for camera in cameras)
    return {number: camera for number, camera in enumerate(framed) if camera}


def render_depths(field: Field, cameras: list[Camera], meter: Meter) -> Views:
    pictures = (depth.where(depth > 0, FAR) for depth in map(field.depths, cameras))
    return make_views(field.device, cameras, meter.track(pictures, len(cameras)), torch.float32)


def hits_in(device: Device, depths: Views, number: int) -> tuple[Array, Tensor]:
    """The points that one view's pixels show, and their rays."""
    depth = depths.pixels[depths.starts[number] : depths.starts[number + 1]]
    rays = torch.empty(len(depth), Ray.COLUMNS, device=device.torch)
    device.each(picture_ray, len(rays), depths.cameras[number], 0, rays)
    rays[:, Ray.DEPTH] = depth
    return torch.addcmul(
        rays[:, : Ray.DIRECTION], rays[:, Ray.DIRECTION : Ray.NEAR], depth[:, None]
    ).cpu().numpy(), rays


class Votes(NamedTuple):
    total: Array  # of the truncated distances, in bands
    seen: Array  # the views that gave one
    hidden: Array
    touching: Array

    @property
    def doubt(self) -> Array:
        return (HIDDEN_DOUBT * self.hidden).clip(max=MOST_DOUBT) * (1 - self.seen / (2 * MOST_DOUBT + 1)).clip(0)

    @property
    def agreement(self) -> Array:
        """The share of the views that put a surface here. Unlike a mean distance, it holds on to thin parts."""
        return self.touching / (self.seen + PSEUDO_COUNT)

    def distances(self, guess: Array | float = -1.0) -> Array:
        """From -1 to 1 bands. `guess` stands for what no view sees, or a view or two while the rest have it hidden."""
        doubt = self.doubt
        return (self.total + doubt * guess + 1e-6) / (self.seen + doubt + 1e-6)


def with_thin_parts(distances: Array, agreement: Array) -> Array:
    """Where no thick part is near, what the views agree on counts as inside. It looks two cells away."""
    thick = (-ndimage.minimum_filter(distances, 5) / THICK - 1).clip(0)
    return np.minimum(distances, 1 - ndimage.gaussian_filter(agreement, 0.6, radius=2) / AGREED + thick)


def fuse(device: Device, depths: Views, points: Array, band: float) -> Votes:
    parts = []
    for part in torch.from_numpy(points).float().contiguous().split(CHUNK):
        votes = torch.empty(len(part), len(Votes._fields), device=device.torch)
        device.each(fuse_point, len(part), part.to(device.torch), depths, f32(band), votes)
        parts.append(votes.cpu())
    return Votes(*torch.cat(parts).numpy().T)
