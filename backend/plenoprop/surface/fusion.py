"""TSDF fusion (Curless and Levoy, 1996) of the field's depth, as the photos' cameras see it.

Distances are in truncations, so they run from -1 to 1. A mean distance loses thin parts, so those are found by the
views' agreement on where a surface is.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.lens import picture_ray
from plenoprop_kernels.maths.tsdf import fuse_point
from plenoprop_kernels.tables import Ray, Views, f32

from ..field.model import Field
from ..geometry import Array, Camera
from ..lattice import Lattice
from ..progress import Meter
from ..views import make_views

FAR = 1e6  # the depth of a ray that meets nothing
BATCH = 1 << 20  # points that are fused at once
CROP_MARGIN = 4  # pixels
MIN_CROP = 4  # pixels
HIDDEN_WEIGHT = 0.06  # what a view that has a point hidden counts for, against one that sees it
MAX_PRIOR_WEIGHT = 1.5  # views
PSEUDO_COUNT = 4  # views that are taken to disagree, so that a floater before a few cameras is not agreed on
MIN_AGREEMENT = 0.26  # the share of the views that must put a surface in a thin part
THICK_DEPTH = 0.2  # truncations: a part that goes deeper than this is thick


def crop_camera(camera: Camera, low: Array, high: Array, spacing: float) -> Camera | None:
    """The part of a camera's picture that holds a box, with rays about `spacing` apart there. None if no part does."""
    lens = camera.lens
    corners = np.array(list(itertools.product(*zip(low, high, strict=True))))
    pixels, depths = camera.project(corners)
    top_left = np.zeros(2)
    bottom_right = np.array([lens.width, lens.height], float)
    if depths.min() > 0:
        top_left = np.maximum(top_left, pixels.min(0) - CROP_MARGIN)
        bottom_right = np.minimum(bottom_right, pixels.max(0) + CROP_MARGIN)
    size = bottom_right - top_left
    if depths.max() <= 0 or size.min() < MIN_CROP:
        return None
    crop = lens.cropped(*top_left.astype(int), *size.astype(int))
    distance = float(np.linalg.norm(camera.position - (low + high) / 2))
    scale = min(1.0, distance / (spacing * lens.fx))
    width, height = (max(2, math.ceil(side * scale)) for side in (crop.width, crop.height))
    return Camera(crop.resized(width, height), camera.pose)


def crop_cameras(cameras: list[Camera], lattice: Lattice, spacing: float) -> dict[int, Camera]:
    """By their numbers, the cameras that see a lattice, each cropped to it."""
    cropped = (crop_camera(camera, lattice.low, lattice.high, spacing) for camera in cameras)
    return {number: camera for number, camera in enumerate(cropped) if camera}


def render_depths(field: Field, cameras: list[Camera], meter: Meter) -> Views:
    depth_maps = (depth.where(depth > 0, FAR) for depth in map(field.depths, cameras))
    return make_views(field.device, cameras, meter.track(depth_maps, len(cameras)), torch.float32)


def unproject(device: Device, depths: Views, number: int) -> tuple[Array, Tensor]:
    """The points that one view's pixels show, and their rays."""
    depth = depths.pixels[depths.starts[number] : depths.starts[number + 1]]
    rays = torch.empty(len(depth), Ray.COLUMNS, device=device.torch)
    device.each(picture_ray, len(rays), depths.cameras[number], 0, rays)
    rays[:, Ray.DEPTH] = depth
    origins = rays[:, Ray.ORIGIN : Ray.ORIGIN + 3]
    directions = rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]
    return torch.addcmul(origins, directions, depth[:, None]).cpu().numpy(), rays


def view_agreement(touching: Array, seen: Array) -> Array:
    """Of the views that have `seen` each point, the share that put a surface there."""
    return touching / (seen + PSEUDO_COUNT)


def thin_part_distance(agreement: Array, min_agreement: float) -> Array:
    """Negative where enough views agree. Twigs, leaves and wires are too thin to fuse, but most views meet them."""
    return 1 - agreement / min_agreement


def with_thin_parts(distances: Array, agreement: Array) -> Array:
    """Where no thick part is near, what the views agree on counts as inside. It looks two cells away."""
    thick_nearby = (-ndimage.minimum_filter(distances, 5) / THICK_DEPTH - 1).clip(0)
    thin_parts = thin_part_distance(ndimage.gaussian_filter(agreement, 0.6, radius=2), MIN_AGREEMENT)
    return np.minimum(distances, thin_parts + thick_nearby)


class Votes(NamedTuple):
    """What the views say of each point."""

    distance_sum: Array  # of the truncated distances
    seen: Array  # the views that gave one
    hidden: Array  # the views that had the point hidden
    touching: Array  # the views whose surface runs through the point; one that is only near counts in part

    @property
    def prior_weight(self) -> Array:
        """In views. It grows with those that have the point hidden, and fades with those that see it."""
        fade = (1 - self.seen / (2 * MAX_PRIOR_WEIGHT + 1)).clip(0)
        return (HIDDEN_WEIGHT * self.hidden).clip(max=MAX_PRIOR_WEIGHT) * fade

    @property
    def agreement(self) -> Array:
        return view_agreement(self.touching, self.seen)

    def distances(self, prior: Array | float = -1.0) -> Array:
        """The TSDF. `prior` stands for what no view sees, or a view or two while the rest have it hidden."""
        prior_weight = self.prior_weight
        return (self.distance_sum + prior_weight * prior + 1e-6) / (self.seen + prior_weight + 1e-6)


def fuse(device: Device, depths: Views, points: Array, truncation: float) -> Votes:
    batch_votes = []
    for batch in torch.from_numpy(points).float().contiguous().split(BATCH):
        votes = torch.empty(len(batch), len(Votes._fields), device=device.torch)
        device.each(fuse_point, len(batch), batch.to(device.torch), depths, f32(truncation), votes)
        batch_votes.append(votes.cpu())
    return Votes(*torch.cat(batch_votes).numpy().T)
