"""Refuses a solve that cannot be right."""

import numpy as np

from ..capture.model import Solve
from ..capture.photos import Photo
from ..capture.read import FEWEST_PHOTOS
from ..geometry import Lens, unit
from .problem import Pair

FEWEST_POINTS = 50
NARROWEST_VIEW = 3  # degrees, along the longer side
WIDEST_VIEW = 140  # likewise
MOST_DISTORTION = 0.4  # how far a corner is displaced, against its distance from the centre
MOST_INCONSISTENT = 0.25  # the share of the pairs that match
WIDEST_STEP = 50  # degrees between consecutive photos whose matches the poses do not explain
LEAST_PARALLAX = np.radians(4)  # between the two cameras that are furthest apart, as the points see them
OVERLAP_ADVICE = "Walk round one prop in small steps, so that each photo shares most of its view with the next."


def is_plausible(lens: Lens) -> bool:
    field_of_view = np.degrees(2 * np.arctan(max(lens.width, lens.height) / 2 / lens.fx))
    distortion = lens.k1 * (lens.width**2 + lens.height**2) / 4 / lens.fx**2
    return bool(NARROWEST_VIEW < field_of_view < WIDEST_VIEW and abs(distortion) < MOST_DISTORTION)


def view_angle(solve: Solve, photos: list[Photo], pair: Pair) -> float:
    """In degrees, between two photos' optical axes; 0 unless both are posed."""
    first, second = (solve.cameras.get(photos[number].name) for number in pair)
    if not first or not second:
        return 0
    cosine = first.pose[:3, 2] @ second.pose[:3, 2]
    return float(np.degrees(np.arccos(cosine.clip(-1, 1))))


def sequence_breaks(solve: Solve, photos: list[Photo], consistent: dict[Pair, bool]) -> list[Pair]:
    """Photos taken one after the other that match, and yet are posed far apart.

    A prop whose sides look alike, such as a can with its label printed twice, folds the orbit onto itself like that.
    """
    doubtful = [(a, b) for (a, b), is_consistent in consistent.items() if b == a + 1 and not is_consistent]
    return [pair for pair in doubtful if view_angle(solve, photos, pair) > WIDEST_STEP]


def fault_of(solve: Solve, photos: list[Photo], consistent: dict[Pair, bool]) -> str | None:
    """Why a solve cannot be right, and the remedy. `consistent` says which of the pairs that match it accounts for."""
    posed = len(solve.cameras)
    if not posed:
        return f"The photos share nothing that can be matched, or the camera never moved. {OVERLAP_ADVICE}"
    if posed < max(FEWEST_PHOTOS, len(photos) / 2) or len(solve.points) < FEWEST_POINTS:
        return f"The photos share too little: only {posed} of {len(photos)} could be posed together. {OVERLAP_ADVICE}"

    positions = np.array([camera.position for camera in solve.cameras.values()])
    directions = unit(positions - np.median(solve.points, 0))
    if (directions @ directions.T).min() > np.cos(LEAST_PARALLAX):
        return f"The camera hardly moved, so the photos hold no depth. {OVERLAP_ADVICE}"

    if np.mean([is_plausible(camera.lens) for camera in solve.cameras.values()]) < 0.5:
        return "The photos fit only a lens that no camera has. Do not crop, zoom or stabilise them, or use a fisheye."

    if breaks := sequence_breaks(solve, photos, consistent):
        first, second = (photos[number].name for number in breaks[0])
        return (
            f"The prop's sides look too alike to tell apart: {first} and {second} match, "
            "and would be posed far apart. Stand it on something patterned, and shoot one unbroken orbit."
        )

    inconsistent = 1 - np.mean([True, *consistent.values()])  # there may be no pairs
    if inconsistent > MOST_INCONSISTENT:
        return (
            f"No one set of poses fits these photos: {inconsistent:.0%} of the pairs that match contradict the best. "
            "Something moved between them. Keep the prop and its surroundings still, or give masks of the prop alone."
        )
    return None
