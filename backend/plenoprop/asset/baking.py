"""Base colour by projective texturing: a weighted mean of the aligned photos, taken one at a time.

Depth maps test occlusion. Highlights are found in the dark channel, the least of R, G and B, since they raise all
three: a photo counts for less where its dark channel is above the one that is typical of that texel.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.baking import bake_texel, probe_texel
from plenoprop_kernels.tables import Texels, Views, f32

from ..capture.cropping import Framing, crop_photo, frame_points
from ..capture.model import Shot
from ..capture.photos import in_threads
from ..capture.screening import sharpness
from ..geometry import Array, Camera
from ..pictures import sharpened
from ..progress import Meter
from ..protocol.errors import JobError
from ..surface.fusion import FAR, crop_camera
from ..views import make_views, packed, to_device
from .texels import Atlas, FullSurface

DEPTH_RESOLUTION = 300  # pixels across the prop, in the depth maps
DEPTH_TOLERANCE = 2.5  # pixels of a depth map, or of its photo if those are larger
DARK_CHANNEL_BLUR = 2.0  # pixels of a depth map: brightness is compared between photos at this scale
PROBES = 256  # along the atlas's side, at which the typical dark channel is found
DIFFUSE_QUANTILE = 0.4  # of a spot's dark channel, over the photos that see it, that is free of highlights
GLIMPSED = 1e-4  # of the median weight: a texel with less was seen only edge-on, blended with the background
SHARPENING = 0.25  # undoes the blur of two bilinear look-ups, a photo's and the texture's, and a little of a lens's
RELATIVE_SHARPNESS_RANGE = (0.6, 1.25)  # against the median photo


@dataclass
class BakeView:
    """What is known of a photo before it is decoded in full."""

    shot: Shot
    framing: Framing
    depths: Views
    dark_channel: Views  # blurred
    sharpness: float
    depth_tolerance: float  # how far a point may lie behind the depth map


def blurred_dark_channel(picture: Array, gains: list[float], mask: Array) -> Array:
    """With the exposure divided out. Only pixels in the mask contribute."""
    dark_channel = np.min([picture[..., channel] / np.float32(255 * gain) for channel, gain in enumerate(gains)], 0)
    weights = mask.astype(np.float32)
    blurred = cv2.GaussianBlur(dark_channel * weights, (0, 0), DARK_CHANNEL_BLUR)
    return blurred / (cv2.GaussianBlur(weights, (0, 0), DARK_CHANNEL_BLUR) + 1e-6)


def prepare_view(device: Device, shot: Shot, full: FullSurface, low: Array, high: Array) -> BakeView | None:
    camera = crop_camera(shot.camera, low, high, 1 / DEPTH_RESOLUTION)
    framing = frame_points(shot.camera, full.vertices)
    if not camera or not framing:
        return None
    hits = full.caster.cast_from_camera(camera)
    picture = crop_photo(shot, camera)
    depths = np.full(len(hits.hit), FAR, np.float32)
    depths[hits.hit] = hits.distances
    dark_channel = blurred_dark_channel(picture, shot.gain, hits.hit.reshape(picture.shape[:2]))
    pixel_size = float(np.linalg.norm(camera.position - (low + high) / 2)) / camera.lens.fx
    return BakeView(
        shot,
        framing,
        depths=make_views(device, [camera], [torch.from_numpy(depths)], torch.float32),
        dark_channel=make_views(device, [camera], [torch.from_numpy(dark_channel)], torch.float32),
        sharpness=sharpness(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)),
        depth_tolerance=DEPTH_TOLERANCE * max(1 / DEPTH_RESOLUTION, pixel_size),
    )


def baked_picture(view: BakeView, texel_size: float) -> tuple[Camera, Array]:
    """With pixels no smaller than texels, which would alias."""
    camera = view.framing.camera(view.shot.camera, texel_size)
    picture = crop_photo(view.shot, camera)
    sharp = sharpened(picture, SHARPENING)
    sharp[..., 3] = cv2.erode(picture[..., 3], np.ones((3, 3)))  # a mask's edge is part background
    return camera, sharp


def typical_dark_channel(device: Device, atlas: Atlas, views: list[BakeView]) -> Array:
    """For each texel. It is found at a few, and interpolated from those across the atlas."""
    probes = cv2.resize(atlas.nearest, (PROBES, PROBES), interpolation=cv2.INTER_NEAREST_EXACT).ravel().astype(int)
    points = to_device(device, atlas.points[probes])
    normals = to_device(device, atlas.normals[probes])
    samples = device.zeros(len(views), len(probes))
    for view, row in zip(views, samples, strict=True):
        tolerance = f32(view.depth_tolerance)
        device.each(probe_texel, len(probes), points, normals, view.depths, view.dark_channel, tolerance, row)
    ranked = samples.sort(0).values  # views that do not see a probe leave it negative, and come first
    missing = (ranked < 0).sum(0)
    rank = (missing + DIFFUSE_QUANTILE * (len(views) - missing)).long().clamp(max=len(views) - 1)
    typical = ranked.gather(0, rank[None])
    coarse_map = typical.where(typical >= 0, 1).view(PROBES, PROBES).cpu().numpy()
    size = len(atlas.covered)
    return cv2.resize(coarse_map, (size, size))[atlas.covered]


def fill_unseen(colours: Array, points: Array, seen: Array) -> None:
    """Give texels that no photo saw a soft blend of the nearest that one did."""
    stride = seen.sum() // 4000 + 1
    donors = np.flatnonzero(seen)[::stride]
    donor_colours = colours[donors]
    tree = KDTree(points[donors])
    neighbour_ranks = list(range(1, min(10, len(donors)) + 1))
    unseen = np.flatnonzero(~seen)
    for batch in np.array_split(unseen, len(unseen) // 500_000 + 1):
        distances, nearest = tree.query(points[batch], k=neighbour_ranks, workers=-1)
        weights = (1.001 * distances[:, -1:] - distances + 1e-12).astype(np.float32)
        colours[batch] = np.einsum("nk,nkc->nc", weights / weights.sum(1, keepdims=True), donor_colours[nearest])


def prepare_views(device: Device, full: FullSurface, shots: list[Shot], meter: Meter) -> list[BakeView]:
    low, high = full.vertices.min(0), full.vertices.max(0)
    prepared = in_threads(lambda shot: prepare_view(device, shot, full, low, high), shots)
    views = [view for view in meter.track(prepared, len(shots)) if view]
    if not views:
        raise JobError("No photo sees the mesh, so it cannot be textured.")
    return views


def bake(device: Device, atlas: Atlas, views: list[BakeView], texel_size: float, meter: Meter) -> tuple[Array, float]:
    """Each texel's colour, from 0 to 1; and the share of them that photos saw."""
    dark_channel = typical_dark_channel(device, atlas, views)
    count = len(atlas.points)
    texels = Texels(
        to_device(device, atlas.points),
        to_device(device, atlas.normals),
        to_device(device, dark_channel),
        device.zeros(count, 4),
    )
    median_sharpness = np.median([view.sharpness for view in views]) + 1e-9
    pictures = in_threads(lambda view: baked_picture(view, texel_size), views, 4)
    for view, (camera, picture) in meter.track(zip(views, pictures, strict=True), len(views)):
        photo = make_views(device, [camera], [packed(picture)], torch.int32)
        gain = torch.tensor(view.shot.gain, device=device.torch)
        tolerance = f32(view.depth_tolerance)
        quality = f32(np.clip(view.sharpness / median_sharpness, *RELATIVE_SHARPNESS_RANGE) / DEPTH_RESOLUTION)
        device.each(bake_texel, count, texels, photo, view.depths, view.dark_channel, gain, tolerance, quality)

    sums = texels.sums.cpu().numpy()
    seen = sums[:, 3] > 0
    if not seen.any():
        raise JobError("No photo sees the mesh, so it cannot be textured.")
    seen = sums[:, 3] > GLIMPSED * np.median(sums[seen, 3][::16])
    colours = sums[:, :3]
    colours /= np.where(seen, sums[:, 3], 1)[:, None]
    fill_unseen(colours, atlas.points, seen)
    return colours, float(seen.mean())
