"""Aligns the photos to the surface, from the shifts that the stereo kernel asks for.

Each patch is a tie point in a bundle adjustment of the poses and lenses. A small, smooth warp
of each photo takes up what no lens explains, such as a rolling shutter's shear (after Zhou and Koltun, 2014).
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..capture.model import Shot, Solve
from ..geometry import Array, Camera, transform
from ..poses.adjustment import (
    POSE_TERMS,
    NormalEquations,
    Ties,
    adjusted,
    residuals_of,
    robust,
    rows_by_view,
    sharing,
    slopes_of,
)

LENS_TERMS = 5  # the focal length and the centre, both in focal lengths; k1 and k2
POSE_DEVIATIONS = (0.01, 0.01, 0.01, 0.02, 0.02, 0.02)  # of the priors, in radians and in the prop's size
LENS_DEVIATIONS = (0.01, 0.005, 0.005, 0.03, 0.03)
FEATURE_PIXELS = 250_000  # in the pictures that keypoints are found in, to about a pixel
MAX_SPARSE_ERROR = 5.0  # those pixels. A data set's tracks may hold anything
SPARSE_POINTS = 2000
SPARSE_DEVIATION = 0.1  # of the prior on a sparse point, in the prop's size
REWEIGHTINGS = 2

WARP_NODES = 24  # along each side of a photo
WARP_SIGMA = 1.0  # nodes
WARP_RIDGE = 0.2  # of a typical node's evidence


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

    def adjust(self, ties: Ties) -> Array:
        """One Gauss-Newton step. Returns the residuals left."""
        residuals = residuals_of(self.cameras, ties)
        slopes = slopes_of(self.cameras, ties, POSE_TERMS + LENS_TERMS)
        shared = sharing(self.columns)
        remaining = np.zeros_like(residuals)
        for _ in range(REWEIGHTINGS):
            equations = NormalEquations(ties, len(self.shots), residuals, slopes, robust(ties.information, remaining))
            step = equations.solve(shared, self.prior, self.terms)
            remaining = equations.remaining(step[self.columns])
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
