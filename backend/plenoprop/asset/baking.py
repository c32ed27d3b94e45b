"""Base colour from the full-size photos, one at a time."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from plenoprop_kernels.device import Device
from plenoprop_kernels.layout import Texels, f32
from plenoprop_kernels.maths.gather import bake_texel

from ..capture.photos import Photo, decode, in_threads
from ..field.views import make_views, packed
from ..geometry import Array, Camera, unit
from ..progress import Meter
from ..protocol.errors import JobError
from ..surface.fusion import FAR, framing
from .casting import Caster

DEPTH_RAYS = 320  # across the prop, in the depth maps that test occlusion
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Shot:
    photo: Photo
    camera: Camera
    gain: list[float]


@dataclass
class Mesh:
    vertices: Array
    normals: Array
    faces: Array
    uvs: Array  # from the texture's bottom left corner


def locate_texels(mesh: Mesh, size: int) -> tuple[Array, Array, Array]:
    """Which texels lie on the mesh, and their points and normals."""
    flat, centres = Caster(np.pad(mesh.uvs, ((0, 0), (0, 1))), mesh.faces), (np.arange(size) + 0.5) / size
    covered, points, normals = [], [], []
    for top in range(0, size, ROWS_AT_ONCE):
        u, v = np.meshgrid(centres, 1 - centres[top : top + ROWS_AT_ONCE])
        hits = flat.cast(np.stack([u.ravel(), v.ravel(), np.ones(u.size)], 1), np.array([0, 0, -1]))
        covered.append(hits.hit.reshape(-1, size))
        points.append(hits.blend(mesh.vertices))
        normals.append(unit(hits.blend(mesh.normals)))
    return np.concatenate(covered), np.concatenate(points), np.concatenate(normals)


def fill_unseen(colours: Array, points: Array, seen: Array) -> None:
    """Give texels that no photo saw a soft blend of the nearest that one did."""
    known = np.flatnonzero(seen)[:: seen.sum() // 4000 + 1]
    distances, nearest = KDTree(points[known]).query(
        points[~seen], k=list(range(1, min(12, len(known)) + 1)), workers=-1
    )
    weights = (1.001 * distances[:, -1:] - distances + 1e-12).astype(np.float32)
    colours[~seen] = np.einsum("nk,nkc->nc", weights / weights.sum(1, keepdims=True), colours[known][nearest])


def bake(device: Device, mesh: Mesh, shots: list[Shot], size: int, meter: Meter) -> tuple[Array, float]:
    """The texture, and the share of the surface that photos saw."""
    covered, points, normals = locate_texels(mesh, size)
    places, facings = (torch.from_numpy(part).to(device.torch) for part in (points, normals))
    texels = Texels(places, facings, device.zeros(len(points), 4))
    caster, low, high = Caster(mesh.vertices, mesh.faces), mesh.vertices.min(0), mesh.vertices.max(0)
    spacing = float((high - low).max()) / DEPTH_RAYS
    for shot, picture in meter.track(
        zip(shots, in_threads(lambda shot: decode(shot.photo), shots, 4), strict=True), len(shots)
    ):
        if camera := framing(shot.camera, low, high, spacing):
            hits = caster.look(camera)
            depth = np.full(len(hits.hit), FAR, np.float32)
            depth[hits.hit] = hits.distances
            photo = make_views(device, [shot.camera], [packed(picture)], torch.int32)
            depths = make_views(device, [camera], [torch.from_numpy(depth)], torch.float32)
            gain = torch.tensor(shot.gain, device=device.torch)
            pixel = float(np.linalg.norm(camera.position - (low + high) / 2)) / camera.lens.fx
            device.each(
                bake_texel, len(points), texels, photo, depths, gain, f32(2.5 * max(spacing, pixel)), f32(spacing)
            )
    sums = texels.sums.cpu().numpy()
    seen = sums[:, 3] > 0
    if not seen.any():
        raise JobError("No photo sees the mesh, so it cannot be textured.")
    colours = sums[:, :3] / np.where(seen, sums[:, 3], 1)[:, None]
    fill_unseen(colours, points, seen)
    texture = np.zeros((size, size, 3), np.uint8)
    texture[covered] = (colours.clip(0, 1) * 255).round()
    rows, columns = ndimage.distance_transform_edt(~covered, return_distances=False, return_indices=True)
    return texture[rows, columns], float(seen.mean())
