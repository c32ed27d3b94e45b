"""Finds cameras that fit their points closely and can still be wrong, because the points hardly constrain them.

A photo that matches only a far wall may swing round that wall. A few false matches then hold it anywhere.

Each pose's covariance is the inverse of its information matrix JᵀJ, with the points held fixed. It is propagated to
first order, into the picture at the prop's distance.
"""

from dataclasses import replace

import numpy as np

from ..capture.model import Solve
from ..geometry import Array, Camera
from .aim import aimed_points, convergence_point

OUTLIER_SHARE = 0.05  # of a photo's points, those with the most leverage, that may be false
# A camera is dropped if its uncertainty is over both of these.
MOST_UNCERTAINTY = 3.0  # pixels at the prop, for a pixel's error in each keypoint
MOST_RELATIVE_UNCERTAINTY = 10.0  # times the median camera's


def pose_jacobians(camera: Camera, points: Array) -> Array:
    """Of each point's projection, by the camera's rotation and translation, as (points, 2, 6)."""
    local = (points - camera.position) @ camera.pose[:3, :3]
    depths = local[:, 2:, None]
    by_translation = (np.eye(3)[:2] - local[:, :2, None] / depths * [0, 0, 1]) / depths
    by_rotation = np.cross(local[:, None], by_translation)
    return np.concatenate([by_rotation, by_translation], 2)


def pose_covariance(jacobians: Array) -> Array:
    """6x6, for unit variance in each observation."""
    information = np.einsum("nai,naj->ij", jacobians, jacobians)
    return np.linalg.pinv(information, 1e-14)


def projected_variances(jacobians: Array, covariance: Array) -> Array:
    """Of each point's projection, summed over both axes."""
    return np.einsum("nai,ij,naj->n", jacobians, covariance, jacobians)


def pose_uncertainty(camera: Camera, points: Array, prop: Array) -> float:
    """The standard deviation of the prop's position in the picture, against that of each keypoint."""
    jacobians = pose_jacobians(camera, points)
    leverages = projected_variances(jacobians, pose_covariance(jacobians))
    trusted = np.argsort(leverages)[: int((1 - OUTLIER_SHARE) * len(jacobians))]
    covariance = pose_covariance(jacobians[trusted])
    on_axis = camera.position + camera.pose[:3, 2] * np.linalg.norm(prop - camera.position)
    variance = projected_variances(pose_jacobians(camera, on_axis[None]), covariance)[0]
    return float(np.sqrt(variance))


def without_uncertain_cameras(solve: Solve) -> Solve:
    cameras = list(solve.cameras.values())
    if not cameras:
        return solve
    prop = convergence_point(cameras, aimed_points(cameras, solve.points))
    uncertainties = {
        name: pose_uncertainty(camera, solve.points[solve.track_ids[name]], prop)
        for name, camera in solve.cameras.items()
    }
    median = float(np.median(list(uncertainties.values())))
    threshold = max(MOST_UNCERTAINTY, MOST_RELATIVE_UNCERTAINTY * median)
    well_constrained = [name for name, uncertainty in uncertainties.items() if uncertainty <= threshold]
    return replace(
        solve,
        cameras={name: solve.cameras[name] for name in well_constrained},
        track_ids={name: solve.track_ids[name] for name in well_constrained},
        keypoints={name: solve.keypoints[name] for name in well_constrained},
    )
