"""The visual hull (Laurentini 1994) of a few masks, by a vote in which some of them may be wrong."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from ..geometry import Array, Camera, scale_of, transform
from ..lattice import Lattice
from ..mesh.ray_casting import RayCaster

TRUNCATION = 6  # cells


@dataclass
class Outline:
    """A mask on a crop of a photo."""

    camera: Camera  # of the whole photo
    crop: Camera
    mask: Array

    def distances(self, points: Array) -> Array:
        """How far each point is outside the mask's cone. Minus infinity where the photo does not frame it."""
        lens = self.camera.lens
        crop = self.crop.lens
        inside = cv2.distanceTransform(self.mask.view(np.uint8), cv2.DIST_L2, 5)
        outside = cv2.distanceTransform((~self.mask).view(np.uint8), cv2.DIST_L2, 5)
        signed = np.where(self.mask, 0.5 - inside, outside - 0.5).clip(-1e4, 1e4)
        pixels, depths = self.crop.project(points)
        in_photo = (pixels - [crop.cx, crop.cy]) * [lens.fx / crop.fx, lens.fy / crop.fy] + [lens.cx, lens.cy]
        sampled = ndimage.map_coordinates(signed, pixels.T[::-1] - 0.5, order=1, mode="nearest")
        return np.where(self.camera.in_frustum(in_photo, depths), sampled * depths / crop.fx, -np.inf)

    def share_left_out(self, hull: "Hull") -> float:
        """Of the hull's silhouette."""
        mask = self.mask[::4, ::4]
        expected = ndimage.binary_erosion(hull.silhouette(self.crop.resized(*mask.shape[::-1])))
        return float((expected & ~mask).sum() / max(expected.sum(), 1))


def vote(outlines: list[Outline], points: Array, dissent: float, quorum: float) -> Array:
    """Each point's distance outside the hull. The share `dissent` of the views that frame it are overruled.

    It is outside unless the share `quorum` of the views frame it.
    """
    distances = -np.sort([-outline.distances(points).astype(np.float32) for outline in outlines], 0)
    witnesses = np.isfinite(distances).sum(0)
    overruled = np.minimum(np.ceil(dissent * witnesses), witnesses // 4).astype(int)
    return np.where(witnesses >= quorum * len(outlines), distances[overruled, np.arange(len(points))], np.inf)


@dataclass
class Hull:
    """A signed distance on a lattice in the object frame. It holds the prop, and a little more."""

    distances: Array
    low: Array
    cell: float
    object_from_solve: Array

    @classmethod
    def on(cls, lattice: Lattice, distances: Array, object_from_solve: Array) -> "Hull":
        limit = TRUNCATION * lattice.cell
        values = distances.reshape(lattice.shape).clip(-limit, limit).astype(np.float32)
        return cls(
            np.pad(values, 1, constant_values=limit), lattice.low - lattice.cell, lattice.cell, object_from_solve
        )

    @property
    def lattice(self) -> Lattice:
        return Lattice(self.low, float(self.cell), self.distances.shape)

    @property
    def cell_size(self) -> float:
        """In the solve's units."""
        return self.cell / scale_of(self.object_from_solve)

    @property
    def is_empty(self) -> bool:
        return not (self.distances < 0).any()

    def moved(self, similarity: Array) -> "Hull":
        """For a solve that has been moved so."""
        return Hull(self.distances, self.low, self.cell, self.object_from_solve @ np.linalg.inv(similarity))

    def distance_to(self, points: Array) -> Array:
        """Both are in the solve's frame."""
        coordinates = (transform(self.object_from_solve, points) - self.low) / self.cell
        sampled = ndimage.map_coordinates(self.distances, coordinates.T, order=1, mode="nearest")
        return sampled / np.float32(scale_of(self.object_from_solve))

    def holds(self, points: Array, cells: float = 1.0) -> Array:
        """Whether each point is in it, or within so many cells."""
        return self.distance_to(points) < cells * self.cell_size

    @cached_property
    def mesh(self) -> tuple[Array, Array]:
        """In the object frame."""
        vertices, faces, _, _ = marching_cubes(self.distances, 0)
        return self.low + vertices * self.cell, faces

    @cached_property
    def caster(self) -> RayCaster:
        return RayCaster(*self.mesh)

    @property
    def vertices(self) -> Array:
        """In the solve's frame."""
        return transform(np.linalg.inv(self.object_from_solve), self.mesh[0])

    def silhouette(self, camera: Camera) -> Array:
        hits = self.caster.cast_from_camera(camera.moved(self.object_from_solve))
        return hits.hit.reshape(camera.lens.height, camera.lens.width)


@dataclass
class Selection:
    hull: Hull
    dropped: Hull  # what the user said is not the prop
    picks: Array  # points on what the user said is
    cameras: dict[str, Camera]  # of the key views' crops, at the size of their masks
    masks: Array

    def moved(self, similarity: Array) -> "Selection":
        cameras = {name: camera.moved(similarity) for name, camera in self.cameras.items()}
        picks = transform(similarity, self.picks)
        return Selection(self.hull.moved(similarity), self.dropped.moved(similarity), picks, cameras, self.masks)
