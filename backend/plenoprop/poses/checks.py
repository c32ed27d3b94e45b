"""Refuses a solve that cannot be right."""

import numpy as np

from ..capture.model import Solve
from ..capture.read import FEWEST_PHOTOS
from ..geometry import Array, unit
from ..protocol.errors import Refusal

FEWEST_POINTS = 50
NARROWEST_SWEEP = np.radians(4)
# Shares of the picture: how far a tripod's view may wander, and how closely the background follows it.
WANDER, RIGID = 0.035, 0.005
FEWEST_STILL_MATCHES, FEWEST_STILL_PARTNERS = 12, 5
OVERLAP = "Walk round one prop in small steps, so that each photo shares most of its view with the next."


def stands_still(first: Array, second: Array) -> bool:
    """Whether two photos' matched features, as shares of the picture, show a background that stayed where it was.

    The middle is left out: a prop that the camera circles stays there too.
    """
    shifts = second - first
    near = (np.linalg.norm(shifts, axis=1) < WANDER) & (np.abs(first - 0.5).max(1) > 0.25)
    if near.sum() < FEWEST_STILL_MATCHES:
        return False
    rigid = first[near][np.linalg.norm(shifts[near] - np.median(shifts[near], 0), axis=1) < RIGID]
    return len(rigid) >= max(FEWEST_STILL_MATCHES, near.sum() / 2) and bool(np.linalg.norm(rigid.std(0)) > 0.15)


def check_background(still_pairs: list[tuple[int, int]], photos: int) -> None:
    """Before a still background every photo is posed, with little error and quite wrongly."""
    partners = np.bincount(np.array(still_pairs, int).ravel(), minlength=photos)
    if (partners >= FEWEST_STILL_PARTNERS).mean() > 1 / 3:
        raise Refusal(
            "The background stays still from photo to photo, as behind a turntable, so the poses would be wrong. "
            "Give masks that cover the prop alone, or walk round the prop."
        )


def check_solve(solve: Solve, photos: int) -> None:
    posed = len(solve.cameras)
    if not posed:
        raise Refusal(f"The photos share nothing that can be matched, or the camera never moved. {OVERLAP}")
    if posed < max(FEWEST_PHOTOS, photos / 2) or len(solve.points) < FEWEST_POINTS:
        raise Refusal(f"The photos share too little: only {posed} of {photos} could be posed together. {OVERLAP}")
    bearings = unit(np.array([camera.position for camera in solve.cameras.values()]) - np.median(solve.points, 0))
    if (bearings @ bearings.T).min() > np.cos(NARROWEST_SWEEP):
        raise Refusal(f"The camera hardly moved, so the photos hold no depth. {OVERLAP}")
