"""How close one mesh or cloud is to another: Chamfer distance, F-score, volume IoU and earth mover's distance.

The two are aligned by iterative closest points (Besl and McKay, 1992), trimmed and symmetric, from many starts.
"""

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

QUERY_SAMPLES = 50_000  # the points that distances are measured from
INDEX_SAMPLES = 200_000  # with the faces' centres, the points by which a mesh's nearest faces are found
CANDIDATE_FACES = 6  # tried for each query
EARTH_MOVERS_SAMPLES = 1500
VOLUME_SAMPLES = 100_000
F_SCORE_THRESHOLD = 0.005  # of the reference's diagonal
MOST_CROSSINGS = 64  # of the surface, by one ray

COARSE_ICP_POINTS = 400
FINE_ICP_POINTS = 4000
FINALISTS = 4  # the starts that get more iterations
INLIER_SHARE = 0.9  # of the correspondences, closest first, that an iteration fits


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
        """Evenly by area, or from a cloud's points."""
        if len(self.faces):
            return trimesh.sample.sample_surface(self.mesh, count, seed=seed)[0]
        return self.vertices[np.random.default_rng(seed).permutation(len(self.vertices))[:count]]

    @cached_property
    def index(self) -> tuple[KDTree, Array | None]:
        """A tree of points on the shape; and for a mesh, the face that each lies on."""
        if not len(self.faces):
            return KDTree(self.vertices), None
        points, face_ids = trimesh.sample.sample_surface(self.mesh, INDEX_SAMPLES, seed=1)
        # Samples by area cover the large faces, and would miss most of the small ones.
        points = np.vstack([points, self.mesh.triangles_center])
        return KDTree(points), np.concatenate([face_ids, np.arange(len(self.faces))])

    def nearest(self, points: Array) -> Array:
        """On the surface itself."""
        tree, face_ids = self.index
        if face_ids is None:
            return self.vertices[tree.query(points, workers=-1)[1]]
        candidates = face_ids[tree.query(points, CANDIDATE_FACES, workers=-1)[1]].T
        closest = np.array(
            [trimesh.triangles.closest_point(self.vertices[self.faces[ids]], points) for ids in candidates]
        )
        distances = np.nan_to_num(np.linalg.norm(closest - points, axis=2), nan=np.inf)
        return closest[distances.argmin(0), np.arange(len(points))]

    def distances(self, points: Array) -> Array:
        return np.linalg.norm(self.nearest(points) - points, axis=1)

    @property
    def is_watertight(self) -> bool:
        return bool(len(self.faces)) and trimesh.Trimesh(self.vertices, self.faces).is_watertight

    def contains(self, points: Array) -> Array:
        """By the winding number along a ray, so parts may overlap."""
        caster = RayCaster(self.vertices, self.faces)
        direction = unit(np.array([0.31, 0.17, 0.93]))
        origins = points.copy()
        winding = np.zeros(len(points))
        active = np.arange(len(points))
        for _ in range(MOST_CROSSINGS):
            hits = caster.cast(origins[active], direction)
            active = active[hits.hit]
            a, b, c = self.vertices[hits.corners.T]
            winding[active] += np.sign(np.cross(b - a, c - a) @ direction)
            origins[active] += (hits.distances[:, None] + 2e-6) * direction
            if not len(active):
                break
        return winding != 0


def normalising_frame(points: Array) -> Array:
    """The frame in which points have a mean of 0 and a spread of 1."""
    return frame_at(points.mean(0), 1 / np.linalg.norm(points.std(0)))


def principal_axes(points: Array) -> Array:
    """As the columns of a rotation."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    return axes * np.linalg.det(axes)


def icp(
    target_from_source: Array, source: Array, target: Array, source_tree: KDTree, target_tree: KDTree, iterations: int
) -> tuple[float, Array]:
    """The mean residual, and the refined similarity.

    Points are matched in both directions, so that the source cannot shrink into a corner of the target.
    """
    for _ in range(iterations):
        nearest_in_source = source_tree.query(transform(np.linalg.inv(target_from_source), target))[1]
        nearest_in_target = target_tree.query(transform(target_from_source, source))[1]
        matched_source = np.vstack([source, source_tree.data[nearest_in_source]])
        matched_target = np.vstack([target_tree.data[nearest_in_target], target])
        residuals = np.linalg.norm(transform(target_from_source, matched_source) - matched_target, axis=1)
        inliers = residuals <= np.quantile(residuals, INLIER_SHARE)
        target_from_source = fit_similarity(matched_source[inliers], matched_target[inliers])
    return float(residuals.mean()), target_from_source


def initial_alignments(source: Array, target: Array) -> list[Array]:
    """The identity, each of the 24 ways to match the principal axes, and rotations about up."""
    source_axes = principal_axes(source)
    target_axes = principal_axes(target)
    rotations = [target_axes @ symmetry @ source_axes.T for symmetry in Rotation.create_group("O").as_matrix()]
    angles = [(yaw, tilt) for yaw in range(0, 360, 20) for tilt in (0, -90)]
    rotations += list(Rotation.from_euler("zx", angles, degrees=True).as_matrix())
    normalised_from_source = normalising_frame(source)
    target_from_normalised = np.linalg.inv(normalising_frame(target))
    rotated = [
        target_from_normalised @ frame_at(np.zeros(3), 1, rotation) @ normalised_from_source for rotation in rotations
    ]
    return [np.eye(4), *rotated]


def align(shape: Shape, reference: Shape) -> Array:
    """`reference_from_shape`, from coarse to fine."""
    source = shape.sample(FINE_ICP_POINTS)
    target = reference.sample(FINE_ICP_POINTS)
    source_tree = KDTree(source)
    target_tree = KDTree(target)

    def best_first(starts: list[Array], iterations: int) -> list[Array]:
        def refine(start: Array) -> tuple[float, Array]:
            coarse = slice(COARSE_ICP_POINTS)
            return icp(start, source[coarse], target[coarse], source_tree, target_tree, iterations)

        return [similarity for _, similarity in sorted(in_threads(refine, starts), key=itemgetter(0))]

    finalists = best_first(initial_alignments(source, target), iterations=6)[:FINALISTS]
    best = best_first(finalists, iterations=40)[0]
    return icp(best, source, target, shape.index[0], reference.index[0], iterations=25)[1]


def volume_iou(shape: Shape, reference: Shape) -> float | None:
    """By Monte Carlo. Only watertight meshes have a volume."""
    if not (shape.is_watertight and reference.is_watertight):
        return None
    vertices = np.vstack([shape.vertices, reference.vertices])
    points = np.random.default_rng(0).uniform(vertices.min(0), vertices.max(0), (VOLUME_SAMPLES, 3))
    in_shape = shape.contains(points)
    in_reference = reference.contains(points)
    return float((in_shape & in_reference).sum() / max((in_shape | in_reference).sum(), 1))


def earth_movers_distance(first: Array, second: Array) -> float:
    count = min(EARTH_MOVERS_SAMPLES, len(first), len(second))
    costs = distance.cdist(first[:count], second[:count])
    return float(costs[linear_sum_assignment(costs)].mean())


def compare(shape: Shape, reference: Shape) -> dict[str, float | None]:
    """Lengths are in percent of the reference's diagonal."""
    diagonal = np.linalg.norm(np.ptp(reference.vertices, axis=0))
    unit_from_reference = frame_at(reference.vertices.mean(0), 1 / diagonal)
    shape = shape.moved(unit_from_reference)
    reference = reference.moved(unit_from_reference)
    shape_samples = shape.sample(QUERY_SAMPLES)
    reference_samples = reference.sample(QUERY_SAMPLES)
    accuracy = reference.distances(shape_samples)
    completeness = shape.distances(reference_samples)
    precision = (accuracy < F_SCORE_THRESHOLD).mean()
    recall = (completeness < F_SCORE_THRESHOLD).mean()
    return {
        "chamfer": float(50 * (accuracy.mean() + completeness.mean())),
        "f_score": float(2 * precision * recall / max(precision + recall, 1e-9)),
        "volume_iou": volume_iou(shape, reference),
        "earth_movers": 100 * earth_movers_distance(shape_samples, reference_samples),
    }
