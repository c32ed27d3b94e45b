"""How close one mesh or cloud is to another, once the two are aligned."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np
import trimesh
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree, distance
from scipy.spatial.transform import Rotation

from ..capture.photos import in_threads
from ..geometry import Array, fit_similarity, frame_at, transform, unit
from ..mesh.ray_casting import RayCaster

SAMPLES, MARKS, CANDIDATES = 50_000, 200_000, 6  # measured from; measured to; and the faces tried for each sample
MOVED, VOLUME_SAMPLES = 1500, 100_000
NEAR = 0.005  # of the reference's diagonal: F-score's threshold
ROUGH_POINTS, FINE_POINTS = 400, 4000
FINALISTS, KEPT = 4, 0.9  # starts that get more rounds; the share of the closest pairs that it uses
MOST_CROSSINGS = 64


@dataclass
class Shape:
    vertices: Array
    faces: Array  # none, for a cloud

    def moved(self, similarity: Array) -> "Shape":
        return Shape(transform(similarity, self.vertices), self.faces)

    @cached_property
    def mesh(self) -> trimesh.Trimesh:
        return trimesh.Trimesh(self.vertices, self.faces, process=False)

    def sample(self, count: int, seed: int = 0) -> Array:
        """Evenly by area, or from a cloud's own points."""
        if len(self.faces):
            return trimesh.sample.sample_surface(self.mesh, count, seed=seed)[0]
        return self.vertices[np.random.default_rng(seed).permutation(len(self.vertices))[:count]]

    @cached_property
    def marks(self) -> tuple[KDTree, Array | None]:
        if not len(self.faces):
            return KDTree(self.vertices), None
        points, faces = trimesh.sample.sample_surface(self.mesh, MARKS, seed=1)
        return KDTree(points), faces

    def nearest(self, points: Array) -> Array:
        """On the surface itself."""
        tree, faces = self.marks
        if faces is None:
            return self.vertices[tree.query(points, workers=-1)[1]]
        tried = faces[tree.query(points, CANDIDATES, workers=-1)[1]].T
        found = np.array([trimesh.triangles.closest_point(self.vertices[self.faces[own]], points) for own in tried])
        return found[
            np.nan_to_num(np.linalg.norm(found - points, axis=2), nan=np.inf).argmin(0), np.arange(len(points))
        ]

    @property
    def closed(self) -> bool:
        return bool(len(self.faces)) and trimesh.Trimesh(self.vertices, self.faces).is_watertight

    def holds(self, points: Array) -> Array:
        """By the winding number along a ray, so parts may overlap."""
        caster, way = RayCaster(self.vertices, self.faces), unit(np.array([0.31, 0.17, 0.93]))
        winding, going, origins = np.zeros(len(points)), np.arange(len(points)), points.copy()
        for _ in range(MOST_CROSSINGS):
            hits = caster.cast(origins[going], way)
            going, (a, b, c) = going[hits.hit], self.vertices[hits.corners.T]
            winding[going] += np.sign(np.cross(b - a, c - a) @ way)
            origins[going] += (hits.distances[:, None] + 2e-6) * way
            if not len(going):
                break
        return winding != 0


def normalising(points: Array) -> tuple[Array, Array]:
    """The frame in which points have a mean of 0 and a spread of 1, and their principal axes."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    return frame_at(points.mean(0), 1 / np.linalg.norm(points.std(0))), axes * np.linalg.det(axes)


def settle(
    fit: Array, own: Array, theirs: Array, own_tree: KDTree, their_tree: KDTree, rounds: int
) -> tuple[float, Array]:
    """Iterated closest points, in both directions so that the shape cannot shrink into a corner of the other."""
    for _ in range(rounds):
        source = np.vstack([own, own_tree.data[own_tree.query(transform(np.linalg.inv(fit), theirs))[1]]])
        target = np.vstack([their_tree.data[their_tree.query(transform(fit, own))[1]], theirs])
        misses = np.linalg.norm(transform(fit, source) - target, axis=1)
        close = misses <= np.quantile(misses, KEPT)
        fit = fit_similarity(source[close], target[close])
    return float(misses.mean()), fit


def align(shape: Shape, reference: Shape) -> Array:
    """`reference_from_shape`. It is tried from as they stand, from their principal axes, and from turns about up."""
    own, theirs = shape.sample(FINE_POINTS), reference.sample(FINE_POINTS)
    (own_frame, own_axes), (their_frame, their_axes) = normalising(own), normalising(theirs)
    turns = [their_axes @ turn @ own_axes.T for turn in Rotation.create_group("O").as_matrix()]
    turns += list(
        Rotation.from_euler("zx", [(yaw, tip) for yaw in range(0, 360, 20) for tip in (0, -90)], True).as_matrix()
    )
    starts = [np.eye(4), *(np.linalg.inv(their_frame) @ frame_at(np.zeros(3), 1, turn) @ own_frame for turn in turns)]
    sparse = own[:ROUGH_POINTS], theirs[:ROUGH_POINTS], KDTree(own), KDTree(theirs)
    rough = sorted(in_threads(lambda start: settle(start, *sparse, 6), starts), key=itemgetter(0))[:FINALISTS]
    best = min(in_threads(lambda own: settle(own[1], *sparse, 40), rough), key=itemgetter(0))[1]
    return settle(best, own, theirs, shape.marks[0], reference.marks[0], 25)[1]


def compare(shape: Shape, reference: Shape) -> dict[str, float | None]:
    """Lengths are in percent of the reference's diagonal. Only closed meshes have a volume."""
    unit_from_own = frame_at(reference.vertices.mean(0), 1 / np.linalg.norm(np.ptp(reference.vertices, axis=0)))
    shape, reference, overlap = shape.moved(unit_from_own), reference.moved(unit_from_own), None
    own, theirs = shape.sample(SAMPLES), reference.sample(SAMPLES)
    stray, missing = (
        np.linalg.norm(other.nearest(points) - points, axis=1) for points, other in ((own, reference), (theirs, shape))
    )
    precision, recall, moved = (stray < NEAR).mean(), (missing < NEAR).mean(), min(MOVED, len(own), len(theirs))
    costs = distance.cdist(own[:moved], theirs[:moved])
    if shape.closed and reference.closed:
        both = np.vstack([shape.vertices, reference.vertices])
        points = np.random.default_rng(0).uniform(both.min(0), both.max(0), (VOLUME_SAMPLES, 3))
        first, second = shape.holds(points), reference.holds(points)
        overlap = float((first & second).sum() / max((first | second).sum(), 1))
    return {
        "chamfer": float(50 * (stray.mean() + missing.mean())),
        "f_score": float(2 * precision * recall / max(precision + recall, 1e-9)),
        "volume_iou": overlap,
        "earth_movers": float(100 * costs[linear_sum_assignment(costs)].mean()),
    }
