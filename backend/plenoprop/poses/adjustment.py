"""One Gauss-Newton step of bundle adjustment (Triggs et al. 2000), with the points eliminated by the Schur complement.

Each photo has terms of its own. A map from shared terms to those says which photos have one lens.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from ..geometry import Array, Camera

POSE_TERMS = 6  # a rotation vector, and a translation
LENS_TERMS = ("zoom", "right", "down", "k1", "k2", "k3", "p1", "p2")  # the first three are in focal lengths
DIFFERENCE_STEP = 1e-6  # of a point's distance
OUTLIER_SCALE = 4.0  # the squared Mahalanobis distance at which a tie counts for half


@dataclass
class Ties:
    """Where photos show points, with a row for each sighting."""

    points: Array  # a row for each point
    deviations: Array  # of the prior on each point, which holds the frame still
    point_numbers: Array
    views: Array
    pixels: Array
    information: Array  # the inverse of each pixel's covariance

    def joined(self, other: "Ties") -> "Ties":
        other = replace(other, point_numbers=other.point_numbers + len(self.points))
        return Ties(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


def rows_by_view(views: Array, count: int) -> list[Array]:
    return np.split(np.argsort(views, kind="stable"), np.bincount(views, minlength=count).cumsum()[:-1])


def adjusted(camera: Camera, terms: Array) -> Camera:
    """Lens terms that are left off the end stay as they are."""
    pose = camera.pose.copy()
    pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(terms[:3]).as_matrix()
    pose[:3, 3] += terms[3:POSE_TERMS]
    zoom, right, down, *distortion = terms[POSE_TERMS:].tolist()
    lens = camera.lens
    changes = {term: getattr(lens, term) + step for term, step in zip(LENS_TERMS[3:], distortion, strict=False)}
    lens = replace(lens, cx=lens.cx + right * lens.fx, cy=lens.cy + down * lens.fy, **changes)
    return Camera(replace(lens, fx=lens.fx * (1 + zoom), fy=lens.fy * (1 + zoom)), pose)


def jacobians(camera: Camera, points: Array) -> Array:
    """Of the points' pixels, against all the terms of `adjusted`, as (points, 2, terms)."""
    lens = camera.lens
    focal = np.array([lens.fx, lens.fy])
    local = (points - camera.position) @ camera.pose[:3, :3]
    pixels = lens.project(local)
    steps = DIFFERENCE_STEP * np.linalg.norm(local, axis=1, keepdims=True)
    by_local = np.stack([(lens.project(local + steps * axis) - pixels) / steps for axis in np.eye(3)], 2)
    by_rotation = np.cross(by_local, local[:, None])
    by_translation = -by_local @ camera.pose[:3, :3].T

    ideal = lens.to_ideal(local)
    x, y = ideal.T
    r2 = x * x + y * y
    by_lens = [
        pixels - [lens.cx, lens.cy],
        *(np.broadcast_to(focal * axis, pixels.shape) for axis in np.eye(2)),
        *(focal * ideal * r2[:, None] ** power for power in (1, 2, 3)),
        focal * np.stack([2 * x * y, r2 + 2 * y * y], 1),
        focal * np.stack([r2 + 2 * x * x, 2 * x * y], 1),
    ]
    return np.concatenate([by_rotation, by_translation, np.stack(by_lens, 2)], 2)


def residuals_of(cameras: list[Camera], ties: Ties) -> Array:
    residuals = np.zeros((len(ties.views), 2))
    for camera, rows in zip(cameras, rows_by_view(ties.views, len(cameras)), strict=True):
        residuals[rows] = ties.pixels[rows] - camera.project(ties.points[ties.point_numbers[rows]])[0]
    return residuals


def slopes_of(cameras: list[Camera], ties: Ties, term_count: int) -> Array:
    slopes = np.zeros((len(ties.views), 2, term_count))
    for camera, rows in zip(cameras, rows_by_view(ties.views, len(cameras)), strict=True):
        slopes[rows] = jacobians(camera, ties.points[ties.point_numbers[rows]])[..., :term_count]
    return slopes


def squared_distances(information: Array, residuals: Array) -> Array:
    """Mahalanobis'."""
    return np.einsum("ni,nij,nj->n", residuals, information, residuals)


def robust(information: Array, residuals: Array) -> Array:
    """Scaled by Cauchy's weight."""
    return information / (1 + squared_distances(information, residuals) / OUTLIER_SCALE)[:, None, None]


def sharing(columns: Array) -> sparse.csr_array:
    """The map from shared terms to each photo's. `columns` names the shared term of each, or -1 for one held still."""
    rows = np.flatnonzero(columns >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns.ravel()[rows])), (columns.size, columns.max() + 1))


class NormalEquations:
    """In the cameras' terms alone."""

    def __init__(self, ties: Ties, view_count: int, residuals: Array, slopes: Array, information: Array) -> None:
        self.ties = ties
        self.residuals = residuals
        self.slopes = slopes
        self.point_slopes = -slopes[..., 3:POSE_TERMS]  # a point's move is its camera's, reversed
        term_count = slopes.shape[2]
        point_count = len(ties.points)

        weighted = information @ self.point_slopes
        point_blocks = np.eye(3) / ties.deviations[:, None, None] ** 2
        np.add.at(point_blocks, ties.point_numbers, self.point_slopes.transpose(0, 2, 1) @ weighted)
        point_pull = np.zeros((point_count, 3))
        np.add.at(point_pull, ties.point_numbers, np.einsum("nai,na->ni", weighted, residuals))
        self.whitening = np.linalg.inv(np.linalg.cholesky(point_blocks))
        self.point_pull = np.einsum("nij,nj->ni", self.whitening, point_pull).ravel()

        by_view = rows_by_view(ties.views, view_count)
        order = np.concatenate(by_view)
        starts = np.cumsum([0, *map(len, by_view)])
        blocks = slopes.transpose(0, 2, 1) @ weighted @ self.whitening[ties.point_numbers].transpose(0, 2, 1)
        shape = view_count * term_count, 3 * point_count
        self.coupling = sparse.bsr_array((blocks[order], ties.point_numbers[order], starts), shape)

        weighted = information @ slopes
        own = np.array([np.tensordot(slopes[rows], weighted[rows], ((0, 1), (0, 1))) for rows in by_view])
        pull = np.array([np.tensordot(residuals[rows], weighted[rows], 2) for rows in by_view])
        diagonal = sparse.bsr_array((own, np.arange(view_count), np.arange(view_count + 1)))
        self.matrix = (diagonal - self.coupling @ self.coupling.T).tocsr()
        self.pull = pull.ravel() - self.coupling @ self.point_pull
        self.cost = float(squared_distances(information, residuals).sum() - self.point_pull @ self.point_pull)

    def solve(self, shared: sparse.csr_array, prior: Array, offsets: Array | float = 0.0) -> Array:
        """The step in the shared terms. Each has a prior of that information, from whose mean it is offset."""
        matrix = (shared.T @ self.matrix @ shared + sparse.diags_array(prior)).tocsc()
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return np.asarray(factors.solve(shared.T @ self.pull - prior * offsets))

    def point_steps(self, camera_steps: Array) -> Array:
        whitened = self.point_pull - self.coupling.T @ camera_steps.ravel()
        return np.einsum("nji,nj->ni", self.whitening, whitened.reshape(-1, 3))

    def remaining(self, camera_steps: Array) -> Array:
        """The residuals that a step leaves, to first order. It has a row for each photo."""
        by_cameras = np.einsum("nai,ni->na", self.slopes, camera_steps[self.ties.views])
        by_points = np.einsum("nai,ni->na", self.point_slopes, self.point_steps(camera_steps)[self.ties.point_numbers])
        return self.residuals - by_cameras - by_points
