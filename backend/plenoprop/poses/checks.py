"""Refuses a solve that cannot be right."""

import numpy as np

from ..capture.model import Solve
from ..capture.photos import Photo
from ..capture.read import FEWEST_PHOTOS
from ..geometry import Array, Lens, unit
from ..protocol.errors import Refusal
from .problem import Pair

FEWEST_POINTS = 50
NARROWEST_VIEW, WIDEST_VIEW, MOST_BEND = 3, 140, 0.4
MOST_CONTRADICTED = 0.25
TEAR = 50  # degrees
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


def check_background(still_pairs: list[Pair], photos: list[Photo]) -> None:
    """Before a still background every photo is posed, with little error and quite wrongly."""
    partners = np.bincount(np.array(still_pairs, int).ravel(), minlength=len(photos))
    if (partners >= FEWEST_STILL_PARTNERS).mean() > 1 / 3:
        remedy = (
            "The masks let some of it through: redraw them" if photos[0].masked else "Set masks to auto, or give some"
        )
        raise Refusal(
            "The background stays still from photo to photo, as behind a turntable, so the poses would be wrong. "
            f"{remedy} to cover the prop alone."
        )


def is_plausible(lens: Lens) -> bool:
    view = np.degrees(2 * np.arctan(max(lens.width, lens.height) / 2 / lens.fx))
    bend = lens.k1 * (lens.width**2 + lens.height**2) / 4 / lens.fx**2  # at a corner, against its distance
    return bool(NARROWEST_VIEW < view < WIDEST_VIEW and abs(bend) < MOST_BEND)


def view_angle(solve: Solve, photos: list[Photo], pair: Pair) -> float:
    """In degrees, between two photos' axes; 0 unless both are posed."""
    first, second = (solve.cameras.get(photos[number].name) for number in pair)
    return float(np.degrees(np.arccos((first.pose[:3, 2] @ second.pose[:3, 2]).clip(-1, 1)))) if first and second else 0


def tears(solve: Solve, photos: list[Photo], explained: dict[Pair, bool]) -> list[Pair]:
    """Photos taken one after the other that match, and yet are posed far apart.

    A prop whose sides look alike, such as a can with its label printed twice, folds the orbit onto itself like that.
    """
    doubtful = [(a, b) for (a, b), fits in explained.items() if b == a + 1 and not fits]
    return [pair for pair in doubtful if view_angle(solve, photos, pair) > TEAR]


def fault_of(solve: Solve, photos: list[Photo], explained: dict[Pair, bool]) -> str | None:
    """Why a solve cannot be right, and the remedy. `explained` says which of the pairs that match it accounts for."""
    posed, contradicted = len(solve.cameras), 1 - np.mean([True, *explained.values()])
    if not posed:
        return f"The photos share nothing that can be matched, or the camera never moved. {OVERLAP}"
    if posed < max(FEWEST_PHOTOS, len(photos) / 2) or len(solve.points) < FEWEST_POINTS:
        return f"The photos share too little: only {posed} of {len(photos)} could be posed together. {OVERLAP}"
    bearings = unit(np.array([camera.position for camera in solve.cameras.values()]) - np.median(solve.points, 0))
    if (bearings @ bearings.T).min() > np.cos(NARROWEST_SWEEP):
        return f"The camera hardly moved, so the photos hold no depth. {OVERLAP}"
    if np.mean([is_plausible(camera.lens) for camera in solve.cameras.values()]) < 0.5:
        return "The photos fit only a lens that no camera has. Do not crop, zoom or stabilise them, or use a fisheye."
    if torn := tears(solve, photos, explained):
        return (
            f"The prop's sides look too alike to tell apart: {' and '.join(photos[n].name for n in torn[0])} match, "
            "and would be posed far apart. Stand it on something patterned, and shoot one unbroken orbit."
        )
    if contradicted > MOST_CONTRADICTED:
        return (
            f"No one set of poses fits these photos: {contradicted:.0%} of the pairs that match contradict the best. "
            "Something moved between them. Keep the prop and its surroundings still, or give masks of the prop alone."
        )
    return None
