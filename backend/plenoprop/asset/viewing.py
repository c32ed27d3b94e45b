"""The asset as a camera sees it, and the check that it looks like its photos."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..capture.model import Shot
from ..capture.photos import in_threads
from ..geometry import Array, Camera, frame_at, unit
from ..mesh.ray_casting import RayCaster
from ..mesh.uv_mesh import UvMesh
from ..pictures import psnr
from ..protocol.errors import JobError
from ..surface.fusion import framing
from ..surface.silhouettes import cut_to

CHECK_RAYS = 200  # across the prop
PLAIN = 0.03  # photos whose colours stray less than this from their usual one have no pattern to compare
LEAST_EXPLAINED = 0.15  # of that straying
BRIGHTNESS = 0.5  # the least ratio, either way, between the asset's and the photos'
CLAY, KEY, FILL = np.array([0.86, 0.82, 0.76]), unit(np.array([-0.5, -0.6, -0.65])), unit(np.array([0.8, 0.1, -0.4]))


def clay(normals: Array, camera: Camera) -> Array:
    """Lit from the camera's upper left."""
    turned = unit(normals) @ camera.pose[:3, :3]
    return (0.2 + 0.8 * (turned @ KEY).clip(0) + 0.15 * (turned @ FILL).clip(0))[:, None] * CLAY


@dataclass
class Sight:
    """Colours from 0 to 1, with a row for each pixel that shows the mesh."""

    covered: Array
    textured: Array
    clay: Array


class Viewer:
    def __init__(self, mesh: UvMesh, texture: Array) -> None:
        self.mesh, self.texture, self.centre = mesh, texture, mesh.vertices.mean(0)
        self.caster = RayCaster(mesh.vertices - self.centre, mesh.faces)  # a data set may sit far from its origin

    def look(self, camera: Camera) -> Sight:
        hits, shape = self.caster.look(camera.moved(frame_at(self.centre))), (camera.lens.height, camera.lens.width)
        places, covered = np.zeros((*shape, 2), np.float32), hits.hit.reshape(shape)
        places[covered] = (hits.blend(self.mesh.uvs) * [1, -1] + [0, 1]) * len(self.texture) - 0.5
        textured = cv2.remap(self.texture, places[..., 0], places[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return Sight(covered, textured[covered] / 255, clay(hits.blend(self.mesh.normals), camera))


def check_likeness(mesh: UvMesh, texture: Array, shots: list[Shot]) -> float:
    """PSNR against the photos, where the mesh covers them. Medians judge it, so that gloss is not held against it."""
    viewer, low, high = Viewer(mesh, texture), mesh.vertices.min(0), mesh.vertices.max(0)

    def compare(shot: Shot) -> Array:
        if not (camera := framing(shot.camera, low, high, float((high - low).max()) / CHECK_RAYS)):
            return np.zeros((0, 6))
        sight = viewer.look(camera)
        return np.hstack([(sight.textured * shot.gain).clip(0, 1), cut_to(shot, camera)[sight.covered, :3] / 255])

    shown, wanted = np.hsplit(np.concatenate(list(in_threads(compare, shots))), 2)
    fault = None
    if not len(shown):
        fault = "it is in none of them"
    elif not BRIGHTNESS < (np.median(shown) + 0.02) / (np.median(wanted) + 0.02) < 1 / BRIGHTNESS:
        fault = "it is far darker or lighter"
    elif (straying := np.median(np.abs(wanted - np.median(wanted, 0)))) > PLAIN:
        explained = 1 - np.median(np.abs(shown - wanted)) / straying
        fault = "it is blank, or misplaced" if explained < LEAST_EXPLAINED else None
    if fault:
        raise JobError(f"The textured prop does not look like the photos: {fault}. Check their poses and masks.")
    return psnr(shown, wanted)
