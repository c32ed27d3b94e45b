"""Parts a mesh into patches, which are the windows of the stereo kernel, and chooses each patch's views."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from plenoprop_kernels.tables import Observation

from ..capture.photos import in_threads
from ..geometry import Array, Camera, unit
from ..mesh.edge_collapse import compiled
from ..mesh.ray_casting import RayCaster

SLOTS = 16  # the most views that a patch is compared in
MIN_COSINE = 0.3  # between a patch's normal and a view
CLEARANCE = 1.5  # vertex spacings of the coarse mesh, above which a ray starts
BATCH = 8192  # patches
NO_VIEW = -1


class Partition(NamedTuple):
    order: Array  # the vertices, patch by patch, with each one's centre first
    starts: Array  # in `order`

    @property
    def centres(self) -> Array:
        return self.order[self.starts[:-1]]

    @property
    def labels(self) -> Array:
        """For each vertex, its patch."""
        labels = np.empty(len(self.order), np.int32)
        labels[self.order] = np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))
        return labels


@compiled
def voronoi_cells(ring_starts: Array, neighbours: Array, radius: int) -> Array:
    """Any vertex over `radius` edges from a centre becomes one, and takes those that are nearer to it than to theirs.

    Returns for each vertex twice its cell's number, plus 1 unless it is the centre.
    """
    count = len(ring_starts) - 1
    cells = np.zeros(count, np.int32)
    distances = np.full(count, radius + 1, np.int32)
    queue = np.empty(count, np.int32)
    cell = 0
    for centre in range(count):
        if distances[centre] <= radius:
            continue
        distances[centre] = 0
        cells[centre] = 2 * cell
        queue[0] = centre
        head = 0
        tail = 1
        while head < tail:
            vertex = queue[head]
            head += 1
            for neighbour in neighbours[ring_starts[vertex] : ring_starts[vertex + 1]]:
                if distances[vertex] + 1 < distances[neighbour]:
                    distances[neighbour] = distances[vertex] + 1
                    cells[neighbour] = 2 * cell + 1
                    queue[tail] = neighbour
                    tail += 1
        cell += 1
    return cells


def partition(rings: csr_array, radius: int) -> Partition:
    cells = voronoi_cells(rings.indptr, rings.indices, radius)
    starts = np.concatenate([[0], np.bincount(cells // 2).cumsum()])
    return Partition(np.argsort(cells, kind="stable").astype(np.int32), starts.astype(np.int32))


def view_priors(camera: Camera, points: Array, normals: Array, spacing: float) -> Array:
    """Higher for a frontal view, and lower for one whose pixels are larger than the vertices' spacing."""
    offsets = camera.position.astype(np.float32) - points
    priors = (np.einsum("nd,nd->n", unit(offsets), normals) - MIN_COSINE).clip(0) ** 2
    facing = np.flatnonzero(priors)
    pixels, depths = camera.project(points[facing])
    resolution = (spacing * camera.lens.fx / depths.clip(1e-9)).clip(max=1)
    priors[facing] *= camera.in_frustum(pixels, depths) * resolution**2
    return priors


class Visibility:
    """Which cameras see a point of the surface, by rays against a coarse copy of it."""

    def __init__(self, vertices: Array, faces: Array, spacing: float) -> None:
        self.caster = RayCaster(vertices, faces)
        self.clearance = np.float32(CLEARANCE * spacing)

    def priors(self, cameras: list[Camera], points: Array, normals: Array, spacing: float) -> Array:
        """For each point and camera; 0 where it is hidden."""
        priors = np.stack([view_priors(camera, points, normals, spacing) for camera in cameras], 1)
        positions = np.array([camera.position for camera in cameras], np.float32)
        rows, views = np.nonzero(priors)
        origins = (points + self.clearance * normals)[rows]
        hidden = self.caster.hit_distances(origins, positions[views] - origins) < 1
        priors[rows[hidden], views[hidden]] = 0
        return priors

    def observations(self, cameras: list[Camera], points: Array, normals: Array, spacing: float) -> Array:
        """The table of each point's best views. Priors fade as they near that of the best one left out."""

        def choose(first: int) -> Array:
            priors = self.priors(cameras, points[first : first + BATCH], normals[first : first + BATCH], spacing)
            priors = np.pad(priors, ((0, 0), (0, SLOTS + 1)))
            ranked = np.argsort(-priors, 1)[:, : SLOTS + 1]
            chosen, runner_up = np.hsplit(np.take_along_axis(priors, ranked, 1), [SLOTS])
            table = np.zeros((len(priors), SLOTS, Observation.COLUMNS), np.float32)
            table[..., Observation.VIEW] = np.where(chosen > 0, ranked[:, :SLOTS], NO_VIEW)
            table[..., Observation.PRIOR] = np.sqrt(chosen * (chosen - runner_up))
            return table

        return np.concatenate(list(in_threads(choose, range(0, len(points), BATCH))))


def split_views(table: Array, cameras: list[Camera], points: Array, normals: Array) -> list[Array]:
    """Two tables: each patch's views from its left, and those from its right.

    Views from one side share their errors, such as a highlight's, far more than views from either side do.
    """
    views = table[..., Observation.VIEW].astype(int)
    positions = np.array([camera.position for camera in cameras], np.float32)
    rightwards = np.cross(np.array([1e-3, 0, 1], np.float32), normals)
    sides = np.einsum("psd,pd->ps", unit(positions[views] - points[:, None]), rightwards)
    from_left = np.where(views == NO_VIEW, np.inf, sides).argsort(1)
    counts = (views != NO_VIEW).sum(1, keepdims=True)
    ranks = np.arange(SLOTS // 2)

    def part(first: Array | int, last: Array) -> Array:
        slots = np.take_along_axis(from_left, first + ranks[None], 1)
        half = table[np.arange(len(table))[:, None], slots]
        half[first + ranks >= last, Observation.VIEW] = NO_VIEW
        return half

    return [part(0, counts // 2), part(counts // 2, counts)]
