"""Refuses a solve that cannot be right."""

import numpy as np

from ..capture.model import Solve
from ..capture.photos import Photo
from ..capture.read import FEWEST_PHOTOS
from ..geometry import Array, Camera, Lens, unit
from ..protocol.errors import Refusal
from .problem import Pair
from .view_graph import ViewGraph

FEWEST_POINTS = 50
NARROWEST_VIEW = 3  # degrees, along the longer side
WIDEST_VIEW = 140  # likewise
WIDEST_FISHEYE = 220
MOST_DISTORTION = 0.4  # how far a corner is displaced, against its distance from the centre
FEWEST_INLIERS = 40  # verified matches, in a pair that is checked against the poses
MOST_EPIPOLAR_ERROR = 4.0  # pixels, for a pair's median match
MOST_INCONSISTENT = 0.25  # the share of the pairs that match
WIDEST_STEP = 50  # degrees between consecutive photos whose matches the poses do not explain
LEAST_PARALLAX = np.radians(4)  # between the two cameras that are furthest apart, as the points see them
OVERLAP_ADVICE = "Walk round one prop in small steps, so that each photo shares most of its view with the next."


class Unposed(Refusal):
    """It holds the photos by the groups that they fell into."""

    def __init__(self, fault: str, photos: list[Photo], solve: Solve) -> None:
        super().__init__(fault)
        groups = {f"Group {number}": set(names) for number, names in enumerate([solve.cameras, *solve.groups], 1)}
        groups["Not posed"] = {photo.name for photo in photos}.difference(*groups.values())
        self.groups = {
            title: [photo for photo in photos if photo.name in names] for title, names in groups.items() if names
        }

    def __reduce__(self) -> tuple[type[Refusal], tuple[str]]:
        """It leaves its process as a plain refusal."""
        return Refusal, (str(self),)


def is_plausible(lens: Lens) -> bool:
    half_side = max(lens.width, lens.height) / 2 / lens.fx
    field_of_view = np.degrees(2 * (half_side if lens.fisheye else np.arctan(half_side)))
    radial, _ = lens.distortion(np.array([[lens.width, lens.height]]) / 2 / lens.fx)
    widest = WIDEST_FISHEYE if lens.fisheye else WIDEST_VIEW
    return bool(NARROWEST_VIEW < field_of_view < widest and abs(radial.item() - 1) < MOST_DISTORTION)


def epipolar_angles(baseline: Array, first_rays: Array, second_rays: Array) -> Array:
    """From each of the second rays to the plane through the baseline and its match."""
    return np.abs((unit(np.cross(baseline, first_rays)) * second_rays).sum(-1))


def pair_consistency(
    graph: ViewGraph, cameras: dict[int, Camera], matches: dict[Pair, Array], fewest_inliers: int = FEWEST_INLIERS
) -> dict[Pair, bool]:
    """For each pair of posed photos that plainly match, whether the poses explain their matches."""
    rays = {number: camera.rays(graph.all_features(number).keypoints) for number, camera in cameras.items()}
    consistent = {}
    for (a, b), inliers in matches.items():
        if a in cameras and b in cameras and len(inliers) >= fewest_inliers:
            baseline = cameras[b].position - cameras[a].position
            angles = epipolar_angles(baseline, rays[a][inliers[:, 0]], rays[b][inliers[:, 1]])
            consistent[a, b] = bool(np.median(angles) * cameras[b].lens.fx < MOST_EPIPOLAR_ERROR)
    return consistent


def view_angle(solve: Solve, photos: list[Photo], pair: Pair) -> float:
    """In degrees, of the rotation between two photos' cameras; 0 unless both are posed."""
    first, second = (solve.cameras.get(photos[number].name) for number in pair)
    if not first or not second:
        return 0
    cosine = (np.trace(first.pose[:3, :3].T @ second.pose[:3, :3]) - 1) / 2
    return float(np.degrees(np.arccos(cosine.clip(-1, 1))))


def sequence_breaks(solve: Solve, photos: list[Photo], consistent: dict[Pair, bool]) -> list[Pair]:
    """Photos taken one after the other that match, and yet are posed far apart.

    A prop whose sides look alike, such as a can with its label printed twice, folds the orbit onto itself like that.
    """
    doubtful = [(a, b) for (a, b), is_consistent in consistent.items() if b == a + 1 and not is_consistent]
    return [pair for pair in doubtful if view_angle(solve, photos, pair) > WIDEST_STEP]


def shortfall_of(solve: Solve, photos: list[Photo]) -> str | None:
    """Why a solve, though it may be right, should not be used unasked."""
    posed = len(solve.cameras)
    if posed >= len(photos) / 2:
        return None
    return (
        f"The photos share too little: only {posed} of {len(photos)} could be posed together. The report shows the "
        "groups. Add photos from between them, leave some out with skip, or set largest_group to go on with those."
    )


def fault_of(solve: Solve, photos: list[Photo], consistent: dict[Pair, bool]) -> str | None:
    """Why a solve cannot be right, and the remedy. `consistent` says which of the pairs that match it accounts for."""
    posed = len(solve.cameras)
    if not posed:
        return f"The photos share nothing that can be matched, or the camera never moved. {OVERLAP_ADVICE}"
    if posed < FEWEST_PHOTOS or len(solve.points) < FEWEST_POINTS:
        return f"The photos share too little: only {posed} of {len(photos)} could be posed together. {OVERLAP_ADVICE}"

    positions = np.array([camera.position for camera in solve.cameras.values()])
    directions = unit(positions - np.median(solve.points, 0))
    if (directions @ directions.T).min() > np.cos(LEAST_PARALLAX):
        return f"The camera hardly moved, so the photos hold no depth. {OVERLAP_ADVICE}"

    if np.mean([is_plausible(camera.lens) for camera in solve.cameras.values()]) < 0.5:
        return "The photos fit only a lens that no camera has. Use them as they were taken, with no stabilising."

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
