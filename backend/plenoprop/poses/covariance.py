"""Finds cameras that fit their points closely and can still be wrong, because the points hardly constrain them.

A photo that matches only a far wall may swing round that wall. A few false matches then hold it anywhere.

Each pose's covariance is the inverse of its information matrix JᵀJ, with the points held fixed. It is propagated to
first order, into the picture at the prop's distance.
"""

import numpy as np

from ..capture.model import Solve
from ..geometry import Array, Camera
from .adjustment import POSE_TERMS, jacobians
from .aim import aimed_points, convergence_point

OUTLIER_SHARE = 0.05  # of a photo's points, those with the most leverage, that may be false
# A camera is dropped if its uncertainty is over both of these.
MOST_UNCERTAINTY = 3.0  # pixels at the prop, for a pixel's error in each keypoint
MOST_RELATIVE_UNCERTAINTY = 10.0  # times the median camera's


def pose_jacobians(camera: Camera, points: Array) -> Array:
    """Of each point's projection, by the camera's rotation and translation, as (points, 2, 6)."""
    return jacobians(camera, points)[..., :POSE_TERMS]


def pose_covariance(slopes: Array) -> Array:
    """6x6, for unit variance in each observation."""
    information = np.einsum("nai,naj->ij", slopes, slopes)
    return np.linalg.pinv(information, 1e-14)


def projected_variances(slopes: Array, covariance: Array) -> Array:
    """Of each point's projection, summed over both axes."""
    return np.einsum("nai,ij,naj->n", slopes, covariance, slopes)


def pose_uncertainty(camera: Camera, points: Array, prop: Array) -> float:
    """The standard deviation of the prop's position in the picture, against that of each keypoint."""
    slopes = pose_jacobians(camera, points)
    leverages = projected_variances(slopes, pose_covariance(slopes))
    trusted = np.argsort(leverages)[: int((1 - OUTLIER_SHARE) * len(slopes))]
    covariance = pose_covariance(slopes[trusted])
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
    return solve.only(well_constrained)
