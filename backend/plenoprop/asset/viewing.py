"""The asset as a camera sees it, by ray casting, and the check that it looks like its photos."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..capture.cropping import crop_photo
from ..capture.model import Shot
from ..capture.photos import in_threads
from ..geometry import Array, Camera, frame_at, unit
from ..mesh.ray_casting import RayCaster
from ..mesh.uv_mesh import UvMesh, from_tangent_space
from ..pictures import psnr
from ..protocol.errors import JobError
from ..surface.fusion import crop_camera

CHECK_RESOLUTION = 200  # pixels across the prop
MIN_DEVIATION = 0.03  # photos whose colours have a smaller median absolute deviation have no pattern to compare
MIN_EXPLAINED = 0.15  # of that deviation
MIN_BRIGHTNESS_RATIO = 0.5  # either way, between the asset's and the photos'

CLAY_COLOUR = np.array([0.86, 0.82, 0.76])
KEY_LIGHT = unit(np.array([-0.5, -0.6, -0.65]))  # in the camera's frame
FILL_LIGHT = unit(np.array([0.8, 0.1, -0.4]))


def clay(normals: Array, camera: Camera) -> Array:
    """Lambertian shading, lit from the camera's upper left."""
    camera_normals = unit(normals) @ camera.pose[:3, :3]
    key = (camera_normals @ KEY_LIGHT).clip(0)
    fill = (camera_normals @ FILL_LIGHT).clip(0)
    return (0.2 + 0.8 * key + 0.15 * fill)[:, None] * CLAY_COLOUR


@dataclass
class MeshRender:
    """Colours from 0 to 1, with a row for each pixel that shows the mesh."""

    covered: Array
    textured: Array
    clay: Array
    normals: Array
    packed: Array | None  # occlusion, roughness and metal


def as_picture(covered: Array, colours: Array, backdrop: Array | float) -> Array:
    """From a row for each covered pixel."""
    picture = np.full((*covered.shape, 3), backdrop)
    picture[covered] = colours
    return picture


class Viewer:
    def __init__(
        self, mesh: UvMesh, texture: Array, normal_map: Array | None = None, packed_map: Array | None = None
    ) -> None:
        self.mesh = mesh
        self.texture = texture
        self.normal_map = normal_map
        self.packed_map = packed_map
        self.centre = mesh.vertices.mean(0)
        self.caster = RayCaster(mesh.vertices - self.centre, mesh.faces)  # a data set may sit far from its origin

    def render(self, camera: Camera) -> MeshRender:
        hits = self.caster.cast_from_camera(camera.moved(frame_at(self.centre)))
        shape = (camera.lens.height, camera.lens.width)
        covered = hits.hit.reshape(shape)
        positions = np.zeros((*shape, 2), np.float32)
        positions[covered] = hits.interpolate(self.mesh.uvs) * [1, -1] + [0, 1]

        def look_up(image: Array) -> Array:
            x, y = np.moveaxis(positions * len(image) - 0.5, 2, 0)
            return cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)[covered] / 255

        normals = hits.interpolate(self.mesh.normals)
        if self.normal_map is not None:
            normals = from_tangent_space(
                2 * look_up(self.normal_map) - 1, normals, hits.interpolate(self.mesh.tangents)
            )
        packed = None if self.packed_map is None else look_up(self.packed_map)
        return MeshRender(covered, look_up(self.texture), clay(normals, camera), unit(normals), packed)


def describe_mismatch(rendered: Array, observed: Array) -> str | None:
    """How the asset's pixels fail to match the photos', if they do. By medians, so gloss is not held against it."""
    if not len(rendered):
        return "it is in none of them"
    brightness_ratio = (np.median(rendered) + 0.02) / (np.median(observed) + 0.02)
    if not MIN_BRIGHTNESS_RATIO < brightness_ratio < 1 / MIN_BRIGHTNESS_RATIO:
        return "it is far darker or lighter"
    deviation = np.median(np.abs(observed - np.median(observed, 0)))
    if deviation > MIN_DEVIATION:
        explained = 1 - np.median(np.abs(rendered - observed)) / deviation
        if explained < MIN_EXPLAINED:
            return "it is blank, or misplaced"
    return None


def check_against_photos(mesh: UvMesh, texture: Array, shots: list[Shot]) -> float:
    """PSNR against the photos, where the mesh covers them. A mesh that does not look like them fails the job."""
    viewer = Viewer(mesh, texture)
    low, high = mesh.vertices.min(0), mesh.vertices.max(0)

    def colour_pairs(shot: Shot) -> Array:
        camera = crop_camera(shot.camera, low, high, float((high - low).max()) / CHECK_RESOLUTION)
        if not camera:
            return np.zeros((0, 6))
        render = viewer.render(camera)
        exposed = (render.textured * shot.gain).clip(0, 1)
        return np.hstack([exposed, crop_photo(shot, camera)[render.covered, :3] / 255])

    rendered, observed = np.hsplit(np.concatenate(list(in_threads(colour_pairs, shots))), 2)
    if mismatch := describe_mismatch(rendered, observed):
        raise JobError(f"The textured prop does not look like the photos: {mismatch}. Check their poses and masks.")
    return psnr(rendered, observed)
