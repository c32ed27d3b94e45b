"""Base colour from the full-size photos, one at a time."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.gather import bake_texel, probe_texel
from plenoprop_kernels.tables import Texels, Views, f32

from ..capture.model import Shot
from ..capture.photos import decode, in_threads
from ..capture.screening import sharpness
from ..geometry import Array, Camera
from ..progress import Meter
from ..protocol.errors import JobError
from ..surface.fusion import FAR, framing
from ..surface.silhouettes import cut_to
from ..views import make_views, packed
from .texels import Atlas, FullSurface

DEPTH_RAYS = 300  # across the prop, in the depth maps that test occlusion
GLOW_BLUR = 2.0  # of those rays: brightness is compared between photos at this scale
PROBES = 256  # along the atlas's side, at which the usual brightness is found
USUAL = 0.4  # the quantile of a spot's brightness, over the photos that see it, that is free of highlights
SOFTEST, SHARPEST = 0.6, 1.25  # against the usual photo


@dataclass
class View:
    """What is known of a photo before it is decoded in full."""

    shot: Shot
    camera: Camera  # cut down to the prop
    depths: Views
    glow: Views  # the least of R, G and B, blurred: a highlight raises all three
    sharpness: float
    slack: float


def glance_at(device: Device, shot: Shot, full: FullSurface, low: Array, high: Array) -> View | None:
    if not (camera := framing(shot.camera, low, high, 1 / DEPTH_RAYS)):
        return None
    hits, picture = full.caster.look(camera), cut_to(shot, camera)
    depth, on = np.full(len(hits.hit), FAR, np.float32), hits.hit.reshape(picture.shape[:2]).astype(np.float32)
    depth[hits.hit] = hits.distances
    least = np.min([picture[..., channel] / np.float32(255 * gain) for channel, gain in enumerate(shot.gain)], 0)
    glow = cv2.GaussianBlur(least * on, (0, 0), GLOW_BLUR) / (cv2.GaussianBlur(on, (0, 0), GLOW_BLUR) + 1e-6)
    depths, dark_channel = (
        make_views(device, [camera], [torch.from_numpy(own)], torch.float32) for own in (depth, glow)
    )
    pixel = float(np.linalg.norm(camera.position - (low + high) / 2)) / camera.lens.fx
    return View(
        shot,
        camera,
        depths,
        dark_channel,
        sharpness(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)),
        2.5 * max(1 / DEPTH_RAYS, pixel),
    )


def usual_glow(device: Device, atlas: Atlas, views: list[View]) -> Array:
    """For each texel. It is found at a few, and spread from those across the atlas."""
    size, nearest = len(atlas.covered), atlas.nearest
    probes = cv2.resize(nearest, (PROBES, PROBES), interpolation=cv2.INTER_NEAREST_EXACT).ravel().astype(int)
    points, normals = (torch.from_numpy(part[probes]).to(device.torch) for part in (atlas.points, atlas.normals))
    dark_channel = device.zeros(len(views), len(probes))
    for view, own in zip(views, dark_channel, strict=True):
        device.each(probe_texel, len(probes), points, normals, view.depths, view.glow, f32(view.slack), own)
    ranked = dark_channel.sort(0).values  # those that do not see a probe leave it negative, and come first
    blind = (ranked < 0).sum(0)
    usual = ranked.gather(0, (blind + USUAL * (len(views) - blind)).long().clamp(max=len(views) - 1)[None])
    return cv2.resize(usual.where(usual >= 0, 1).view(PROBES, PROBES).cpu().numpy(), (size, size))[atlas.covered]


def fill_unseen(colours: Array, points: Array, seen: Array) -> None:
    """Give texels that no photo saw a soft blend of the nearest that one did."""
    known, unseen = np.flatnonzero(seen)[:: seen.sum() // 4000 + 1], np.flatnonzero(~seen)
    tree, palette = KDTree(points[known]), colours[known]
    for part in np.array_split(unseen, len(unseen) // 500_000 + 1):
        distances, nearest = tree.query(points[part], k=list(range(1, min(10, len(known)) + 1)), workers=-1)
        weights = (1.001 * distances[:, -1:] - distances + 1e-12).astype(np.float32)
        colours[part] = np.einsum("nk,nkc->nc", weights / weights.sum(1, keepdims=True), palette[nearest])


def bake(device: Device, atlas: Atlas, full: FullSurface, shots: list[Shot], meter: Meter) -> tuple[Array, float]:
    """Each texel's colour, from 0 to 1; and the share of them that photos saw."""
    low, high = full.vertices.min(0), full.vertices.max(0)
    glances = in_threads(lambda shot: glance_at(device, shot, full, low, high), shots)
    views = [view for view in meter.part(0, 0.3, meter.detail).track(glances, len(shots)) if view]
    if not views:
        raise JobError("No photo sees the mesh, so it cannot be textured.")
    given = atlas.points, atlas.normals, usual_glow(device, atlas, views)
    points, normals, dark_channel = (torch.from_numpy(part).to(device.torch) for part in given)
    texels = Texels(points, normals, dark_channel, device.zeros(len(points), 4))
    usual, pictures = (
        np.median([view.sharpness for view in views]) + 1e-9,
        in_threads(lambda view: decode(view.shot.photo), views, 4),
    )
    for view, picture in meter.part(0.3, 0.95, meter.detail).track(zip(views, pictures, strict=True), len(views)):
        photo = make_views(device, [view.shot.camera], [packed(picture)], torch.int32)
        merit = np.clip(view.sharpness / usual, SOFTEST, SHARPEST) / DEPTH_RAYS
        gain = torch.tensor(view.shot.gain, device=device.torch)
        device.each(
            bake_texel, len(atlas.points), texels, photo, view.depths, view.glow, gain, f32(view.slack), f32(merit)
        )
    sums = texels.sums.cpu().numpy()
    seen = sums[:, 3] > 0
    if not seen.any():
        raise JobError("No photo sees the mesh, so it cannot be textured.")
    colours = sums[:, :3] / np.where(seen, sums[:, 3], 1)[:, None]
    fill_unseen(colours, atlas.points, seen)
    return colours, float(seen.mean())
