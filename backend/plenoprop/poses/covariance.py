"""Finds cameras that fit their points closely and can still be wrong, because the points hardly pin them down.

A photo that matches only a far wall may swing round that wall. A few false matches then hold it anywhere.
"""

from dataclasses import replace

import numpy as np

from ..capture.model import Solve
from ..geometry import Array, Camera
from .aim import aimed_points, meeting_point

DISTRUSTED = 0.05  # the share of a photo's points, those with the most say, that may be false
LOOSE, LOOSER = 3.0, 10.0  # pixels at the prop for a pixel's error in each point; and times the usual camera's


def pixel_slopes(camera: Camera, points: Array) -> Array:
    """How each point's picture moves as the camera turns and shifts, as (points, 2, 6)."""
    local = (points - camera.position) @ camera.pose[:3, :3]
    slopes = (np.eye(3)[:2] - local[:, :2, None] / local[:, 2:, None] * [0, 0, 1]) / local[:, 2:, None]
    return np.concatenate([np.cross(local[:, None], slopes), slopes], 2)


def play(camera: Camera, points: Array, prop: Array) -> float:
    """How far the prop can move in the picture, against how far each of the points may."""

    def variances(slopes: Array, known: Array) -> Array:
        return np.einsum("nai,ij,naj->n", slopes, np.linalg.pinv(np.einsum("nai,naj->ij", known, known), 1e-14), slopes)

    slopes = pixel_slopes(camera, points)
    trusted = slopes[np.argsort(variances(slopes, slopes))[: int((1 - DISTRUSTED) * len(slopes))]]
    ahead = camera.position + camera.pose[:3, 2] * np.linalg.norm(prop - camera.position)
    return float(np.sqrt(variances(pixel_slopes(camera, ahead[None]), trusted)[0]))


def without_loose_cameras(solve: Solve) -> Solve:
    if not (cameras := list(solve.cameras.values())):
        return solve
    prop = meeting_point(cameras, aimed_points(cameras, solve.points))
    plays = {name: play(camera, solve.points[solve.track_ids[name]], prop) for name, camera in solve.cameras.items()}
    most = max(LOOSE, LOOSER * float(np.median(list(plays.values()))))
    firm = [name for name, own in plays.items() if own <= most]
    return replace(
        solve,
        cameras={name: solve.cameras[name] for name in firm},
        track_ids={name: solve.track_ids[name] for name in firm},
        keypoints={name: solve.keypoints[name] for name in firm},
    )
