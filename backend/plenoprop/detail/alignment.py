"""Aligns the photos to the surface, from the shifts that the stereo kernel asks for.

Each patch is a tie point in a bundle adjustment (Triggs et al., 2000) of the poses and lenses. A small, smooth warp
of each photo takes up what no lens explains, such as a rolling shutter's shear (after Zhou and Koltun, 2014).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, ndimage, sparse
from scipy.spatial.transform import Rotation

from ..capture.model import Shot, Solve
from ..geometry import Array, Camera, transform

POSE_TERMS = 6  # a rotation vector, and a translation
LENS_TERMS = 5  # the focal length and the centre, both in focal lengths; k1 and k2
POSE_DEVIATIONS = (0.01, 0.01, 0.01, 0.02, 0.02, 0.02)  # of the priors, in radians and in the prop's size
LENS_DEVIATIONS = (0.01, 0.005, 0.005, 0.03, 0.03)
FEATURE_PIXELS = 250_000  # in the pictures that keypoints are found in, to about a pixel
MAX_SPARSE_ERROR = 5.0  # those pixels. A data set's tracks may hold anything
SPARSE_POINTS = 2000
SPARSE_DEVIATION = 0.1  # of the prior on a sparse point, in the prop's size
DIFFERENCE_STEP = 1e-6
OUTLIER_SCALE = 4.0  # the squared Mahalanobis distance at which a tie counts for half
REWEIGHTINGS = 2

WARP_NODES = 24  # along each side of a photo
WARP_SIGMA = 1.0  # nodes
WARP_RIDGE = 0.2  # of a typical node's evidence


@dataclass
class Ties:
    """Where photos show points, with a row for each sighting. Pixels are those of the full photo."""

    points: Array  # a row for each point
    deviations: Array  # of the prior on each point. The patches' hold the frame still
    point_numbers: Array
    views: Array
    pixels: Array
    information: Array  # the inverse of each pixel's covariance

    def joined(self, other: "Ties") -> "Ties":
        other = replace(other, point_numbers=other.point_numbers + len(self.points))
        return Ties(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


def rows_by_view(views: Array, count: int) -> list[Array]:
    return np.split(np.argsort(views, kind="stable"), np.bincount(views, minlength=count).cumsum()[:-1])


def sparse_ties(solve: Solve, shots: list[Shot], frame_from_solve: Array) -> Ties:
    """Some of the solve's tracks. They are coarse, but fill the pictures, so they hold a lens's corners."""
    stride = len(solve.points) // SPARSE_POINTS + 1
    points = transform(frame_from_solve, solve.points[::stride])
    columns = []
    for view, shot in enumerate(shots):
        point_numbers, remainders = np.divmod(solve.track_ids.get(shot.photo.name, np.zeros(0, int)), stride)
        keypoints = solve.keypoints.get(shot.photo.name, np.zeros((0, 2)))[remainders == 0]
        point_numbers = point_numbers[remainders == 0]
        precision = min(1, FEATURE_PIXELS / np.prod(shot.photo.size))
        pixels, depths = shot.camera.project(points[point_numbers])
        inliers = (depths > 0) & (precision * ((pixels - keypoints) ** 2).sum(1) < MAX_SPARSE_ERROR**2)
        information = np.tile(precision * np.eye(2), (inliers.sum(), 1, 1))
        columns.append((point_numbers[inliers], np.full(inliers.sum(), view), keypoints[inliers], information))
    return Ties(points, np.full(len(points), SPARSE_DEVIATION), *map(np.concatenate, zip(*columns, strict=True)))


def adjusted(camera: Camera, terms: Array) -> Camera:
    pose = camera.pose.copy()
    pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(terms[:3]).as_matrix()
    pose[:3, 3] += terms[3:POSE_TERMS]
    zoom, right, down, k1, k2 = terms[POSE_TERMS:].tolist()
    lens = camera.lens
    lens = replace(lens, cx=lens.cx + right * lens.fx, cy=lens.cy + down * lens.fy, k1=lens.k1 + k1, k2=lens.k2 + k2)
    return Camera(replace(lens, fx=lens.fx * (1 + zoom), fy=lens.fy * (1 + zoom)), pose)


def robust(information: Array, residuals: Array) -> Array:
    """Scaled by Cauchy's weight."""
    distances = np.einsum("ni,nij,nj->n", residuals, information, residuals)
    return information / (1 + distances / OUTLIER_SCALE)[:, None, None]


def fit_warp(size: tuple[int, int], pixels: Array, residuals: Array, information: Array) -> Array:
    """The residuals' weighted mean round each node, drawn towards 0 where they are few."""
    weights = np.trace(robust(information, residuals), axis1=1, axis2=2)
    columns, rows = (pixels / size * WARP_NODES).astype(int).clip(0, WARP_NODES - 1).T
    sums = [
        np.bincount(rows * WARP_NODES + columns, values, WARP_NODES**2).reshape(WARP_NODES, WARP_NODES)
        for values in (weights, *(weights * residuals.T))
    ]
    evidence, *shifts = ndimage.gaussian_filter(np.array(sums, float), (0, WARP_SIGMA, WARP_SIGMA), mode="constant")
    typical = (evidence**2).sum() / (evidence.sum() + 1e-30)
    return (np.stack(shifts, 2) / (evidence + WARP_RIDGE * typical + 1e-30)[..., None]).astype(np.float32)


class Alignment:
    """The shots as they are aligned so far. Photos that came with one lens keep one lens."""

    def __init__(self, shots: list[Shot], sparse_ties: Ties) -> None:
        self.shots = [replace(shot, warp=np.zeros((WARP_NODES, WARP_NODES, 2), np.float32)) for shot in shots]
        self.sparse_ties = sparse_ties
        self.given = [shot.camera for shot in shots]
        lenses = list(dict.fromkeys(camera.lens for camera in self.given))
        pose_count = POSE_TERMS * len(shots)
        lens_starts = pose_count + LENS_TERMS * np.array([lenses.index(camera.lens) for camera in self.given])
        self.columns = np.hstack(  # of each shot's terms
            [np.arange(pose_count).reshape(-1, POSE_TERMS), lens_starts[:, None] + np.arange(LENS_TERMS)]
        )
        self.prior = np.array(POSE_DEVIATIONS * len(shots) + LENS_DEVIATIONS * len(lenses)) ** -2
        self.terms = np.zeros(len(self.prior))

    @property
    def cameras(self) -> list[Camera]:
        return [shot.camera for shot in self.shots]

    def linearise(self, ties: Ties) -> tuple[Array, Array, Array]:
        """Each sighting's residual, and its projection's derivatives against its camera's terms and its point."""
        residuals = np.zeros((len(ties.views), 2))
        slopes = np.zeros((len(ties.views), 2, POSE_TERMS + LENS_TERMS))
        for view, rows in enumerate(rows_by_view(ties.views, len(self.shots))):
            points = ties.points[ties.point_numbers[rows]]
            terms = self.terms[self.columns[view]]
            pixels = self.shots[view].camera.project(points)[0]
            residuals[rows] = ties.pixels[rows] - pixels
            for term, nudge in enumerate(DIFFERENCE_STEP * np.eye(len(terms))):
                nudged = adjusted(self.given[view], terms + nudge).project(points)[0]
                slopes[rows, :, term] = (nudged - pixels) / DIFFERENCE_STEP
        return residuals, slopes, -slopes[..., 3:POSE_TERMS]  # a point's move is its camera's, reversed

    def adjust(self, ties: Ties) -> Array:
        """One Gauss-Newton step, with the points eliminated by the Schur complement. Returns the residuals left."""
        residuals, camera_slopes, point_slopes = self.linearise(ties)
        point_count = len(ties.points)
        columns = self.columns[ties.views]

        def as_matrix(slopes: Array, columns: Array, width: int) -> sparse.csr_array:
            row_starts = np.arange(0, slopes.size + 1, slopes.shape[2])
            return sparse.csr_array((slopes.ravel(), columns.repeat(2, 0).ravel(), row_starts), (residuals.size, width))

        def block_diagonal(blocks: Array) -> sparse.csr_array:
            return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()

        by_camera = as_matrix(camera_slopes, columns, len(self.terms))
        by_point = as_matrix(point_slopes, 3 * ties.point_numbers[:, None] + np.arange(3), 3 * point_count)
        remaining = np.zeros_like(residuals)
        for _ in range(REWEIGHTINGS):
            information = robust(ties.information, remaining)
            point_blocks = np.eye(3) / ties.deviations[:, None, None] ** 2
            np.add.at(point_blocks, ties.point_numbers, point_slopes.transpose(0, 2, 1) @ information @ point_slopes)
            point_inverse = block_diagonal(np.linalg.inv(point_blocks))
            weighted = as_matrix(information @ camera_slopes, columns, len(self.terms))
            coupling = by_point.T @ weighted
            point_pull = by_point.T @ (information @ residuals[..., None]).ravel()
            eliminated = point_inverse @ coupling
            reduced = (by_camera.T @ weighted - coupling.T @ eliminated).toarray() + np.diag(self.prior)
            pull = weighted.T @ residuals.ravel() - eliminated.T @ point_pull - self.prior * self.terms
            step = linalg.cho_solve(linalg.cho_factor(reduced), pull)
            point_steps = point_inverse @ point_pull - eliminated @ step
            remaining = residuals - (by_camera @ step + by_point @ point_steps).reshape(-1, 2)
        self.terms += step
        return remaining

    def update(self, ties: Ties) -> None:
        if not len(ties.views):
            return
        remaining = self.adjust(ties.joined(self.sparse_ties))
        shots = []
        for view, rows in enumerate(rows_by_view(ties.views, len(self.shots))):
            shot = self.shots[view]
            camera = adjusted(self.given[view], self.terms[self.columns[view]])
            warp = fit_warp(shot.photo.size, ties.pixels[rows], remaining[rows], ties.information[rows])
            shots.append(replace(shot, camera=camera, warp=warp))
        self.shots = shots
