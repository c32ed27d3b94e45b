"""The `select` command: turns a ray at a finished job into a pick or a drop, and shows what the model takes it for.

It reads the public files alone, and keeps the model loaded between clicks. docs/command-line.md has its lines.
"""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial import KDTree

from ..geometry import GLTF_FROM_WORLD, Array, Camera, transform, unit
from ..jobfolder import files
from ..mesh.ray_casting import RayCaster
from ..progress import Meter
from ..protocol.errors import Refusal
from ..segment.clicks import Click, clicked_thing
from ..segment.model import Segmenter
from ..segment.voting import KEY_VIEW_SIDE
from ..segment.weights import find_weights, weights_path
from .published import PublishedPhotos

SAMPLES = 60_000  # on the prop
AIM = 0.012  # radians: how near a ray must pass to a sparse point, where it misses the prop
OCCLUSION_MARGIN = 0.01  # of the distance to a camera
NO_WEIGHTS = "The segmentation model is missing. Press Set Up Backend, or run `plenoprop doctor --download`."
NOTHING_THERE = "There is nothing under the pointer. Click the prop or a point, or look through a photo and click that."


class Selector:
    def __init__(self, job: Path) -> None:
        if not weights_path().is_file():  # the add-on starts this unasked, so it downloads nothing
            raise Refusal(NO_WEIGHTS)
        self.published = PublishedPhotos.read(job)
        self.cameras = self.published.solve.cameras
        self.segmenter = Segmenter(find_weights(Meter()), "cpu", KEY_VIEW_SIDE)
        self.caster = None
        self.samples = np.zeros((0, 3))
        if (job / files.PROP).is_file():
            prop = trimesh.load_mesh(job / files.PROP, skip_materials=True)
            vertices = transform(GLTF_FROM_WORLD.T, prop.vertices)
            self.caster = RayCaster(vertices, prop.faces)
            self.samples = transform(GLTF_FROM_WORLD.T, trimesh.sample.sample_surface(prop, SAMPLES, seed=0)[0])
        name, camera = next(iter(self.cameras.items()))
        with suppress(Refusal):  # the first answer is the slowest
            self.answer(camera.position, camera.pose[:3, 2], self.published.labels[name])

    def distances(self, origins: Array, directions: Array) -> Array:
        """To the prop, along each ray."""
        distances = np.full(len(origins), np.inf)
        if self.caster:
            hits = self.caster.cast(origins, directions)
            distances[hits.hit] = hits.distances
        return distances

    def in_sight(self, origins: Array, points: Array) -> Array:
        origins, points = np.broadcast_arrays(origins, points)
        lengths = np.linalg.norm(points - origins, axis=1)
        return self.distances(origins, unit(points - origins)) > (1 - OCCLUSION_MARGIN) * lengths

    def point_on_ray(self, origin: Array, direction: Array) -> Array:
        distance = self.distances(origin[None], direction[None])[0]
        if np.isfinite(distance):
            return origin + distance * direction
        points = self.published.solve.points
        cosines = unit(points - origin) @ direction
        if cosines.max(initial=0) < np.cos(AIM):
            raise Refusal(NOTHING_THERE)
        return points[cosines.argmax()]

    def photo_showing(self, point: Array, direction: Array) -> str:
        """From as near to that direction as can be."""
        names = [name for name, camera in self.cameras.items() if camera.in_frustum(*camera.project(point[None]))[0]]
        positions = np.reshape([self.cameras[name].position for name in names], (-1, 3))
        seeing = self.in_sight(positions, point)
        if not seeing.any():
            raise Refusal("No photo shows that spot. Click the same thing from another side.")
        return names[int(np.where(seeing, unit(point - positions) @ direction, -2).argmax())]

    def selected_points(self, crop: Camera, mask: Array) -> Array:
        """A point in the mask's cone that the photo does not show goes with the nearest whose side is known."""
        points = np.vstack([self.samples, self.published.solve.points])
        pixels, depths = crop.project(points)
        in_cone = ndimage.map_coordinates(mask, pixels.T[::-1] - 0.5, order=0) & crop.in_frustum(pixels, depths)
        hidden = in_cone & ~self.in_sight(crop.position, points)
        if not (in_cone & ~hidden).any():
            return points[:0]
        nearest = KDTree(points[~hidden][::4]).query(points[hidden], eps=0.5)[1]
        in_cone[hidden] = in_cone[~hidden][::4][nearest]
        return points[in_cone]

    def answer(self, origin: Array, direction: Array, label: str) -> dict[str, Any]:
        """With a photo's `label`, the ray is that camera's."""
        if label:
            name = self.published.name_of(label)
            point = self.cameras[name].position + direction
        else:
            point = self.point_on_ray(origin, direction)
            name = self.photo_showing(point, direction)
        camera = self.cameras[name]
        pixels, depths = camera.project(point[None])
        if not camera.in_frustum(pixels, depths)[0]:
            raise Refusal("That is outside the photo. Click within it.")
        x, y = pixels[0].round().tolist()
        outline = clicked_thing(self.segmenter, Click(self.published.photo(name), (x, y), True), camera)
        points = self.selected_points(outline.crop, outline.mask).astype("<f4").tobytes()
        return {"click": f"{self.published.given_names[name]} {x:g},{y:g}", "points": base64.b64encode(points).decode()}


def read_request(line: bytes) -> tuple[Array, Array, str]:
    try:
        request = json.loads(line)
        origin, direction = np.asarray_chkfinite([request["origin"], request["direction"]], float).reshape(2, 3)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise Refusal("A line must be a JSON object with an origin and a direction, of three numbers each.") from error
    return origin, unit(direction), str(request.get("photo", ""))


def answer_clicks(job: Path, lines: Iterable[bytes], output: TextIO) -> None:
    selector = Selector(job)
    print(json.dumps({"ready": True}), file=output, flush=True)
    for line in lines:
        try:
            answer = selector.answer(*read_request(line))
        except Refusal as refusal:
            answer = {"refusal": str(refusal)}
        print(json.dumps(answer), file=output, flush=True)
