"""Surroundings that did not move with the prop, and would mislead the solver: how to tell their matches from its.

Behind a turntable they stay at the same pixels. Round a prop that was moved, they fit the poses of the room.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from ..geometry import Array, Camera, fit_within
from ..protocol.errors import Refusal
from .matching import epipolar_normals
from .problem import Pair

# Keypoints and lengths are shares of the picture's width and height.
BORDER = 0.25
MOST_DRIFT = 0.1  # of the view from a tripod
STILL_TOLERANCE = 0.004  # how closely the background follows the drift
LEAST_SPREAD = 0.15
FEWEST_STILL_MATCHES = 12  # in a pair
FEWEST_STILL_PARTNERS = 5  # of a photo
STILL_PHOTOS_SHARE = 1 / 3  # of a capture
EPIPOLAR_TOLERANCE = 0.005

ROUGH_MASK_PIXELS = 128
DENSITY_SIGMA = 4  # pixels of a rough mask

RoomTest = Callable[[str, str, Array, Array], Array]  # which of two named photos' matches are on the surroundings


@dataclass
class Sightings:
    """A photo's keypoints that are known to be on the prop, and on its surroundings."""

    prop: Array
    room: Array


class StillBackground(Refusal):
    """Before a still background every photo is posed, with little error and quite wrongly."""

    def __init__(self, sightings: dict[str, Sightings]) -> None:
        super().__init__(
            "The background stays still from photo to photo, as behind a turntable, so the poses would be wrong. "
            "Set masks to auto, or give some to cover the prop alone."
        )
        self.sightings = sightings


def still_matches(first: Array, second: Array) -> Array:
    """Which matches follow one small similarity that holds all round the border; none, unless there is such a one.

    The middle is no evidence: a prop that the camera circles stays there too.
    """
    none = np.zeros(len(first), bool)
    in_border = np.abs(first - 0.5).max(1) > 0.5 - BORDER
    steady = (np.linalg.norm(second - first, axis=1) < MOST_DRIFT) & in_border
    if steady.sum() < FEWEST_STILL_MATCHES:
        return none
    drift, _ = cv2.estimateAffinePartial2D(first[steady], second[steady], None, cv2.RANSAC, STILL_TOLERANCE)
    if drift is None:
        return none
    still = np.linalg.norm(first @ drift[:, :2].T + drift[:, 2] - second, axis=1) < STILL_TOLERANCE
    witnesses = first[still & in_border]
    if len(witnesses) < max(FEWEST_STILL_MATCHES, steady.sum() / 2):
        return none
    return still if np.linalg.norm(witnesses.std(0)) > LEAST_SPREAD else none


def behind_turntable(first_name: str, second_name: str, first: Array, second: Array) -> Array:
    return still_matches(first, second)


def likely_still_pairs(keypoints: list[Array], matches: dict[Pair, Array]) -> set[Pair]:
    """Unmatched pairs that each show a still background with one same photo.

    Strong features on what turns, as on a marker sheet, leave few such pairs among a photo's best.
    """
    partners: list[list[int]] = [[] for _ in keypoints]
    for (a, b), indices in matches.items():
        if still_matches(keypoints[a][indices[:, 0]], keypoints[b][indices[:, 1]]).any():
            partners[a].append(b)
            partners[b].append(a)
    few = [sorted(own) for own in partners if len(own) < FEWEST_STILL_PARTNERS]
    return {pair for own in few for pair in combinations(own, 2)} - matches.keys()


def check_background(names: list[str], keypoints: list[Array], matches: dict[Pair, Array]) -> None:
    """It is still if many photos have several partners that show it so, while something before it moves."""
    still_votes = [np.zeros(len(points), int) for points in keypoints]
    moving_votes = [np.zeros(len(points), int) for points in keypoints]
    partners = np.zeros(len(names), int)
    for pair, indices in matches.items():
        still = still_matches(*(keypoints[number][own] for number, own in zip(pair, indices.T, strict=True)))
        if still.any():
            for number, own in zip(pair, indices.T, strict=True):
                still_votes[number][own[still]] += 1
                moving_votes[number][own[~still]] += 1
                partners[number] += 1
    if (partners >= FEWEST_STILL_PARTNERS).mean() > STILL_PHOTOS_SHARE:
        photos = zip(names, keypoints, still_votes, moving_votes, strict=True)
        raise StillBackground(
            {name: Sightings(points[moving > still], points[still > moving]) for name, points, still, moving in photos}
        )


def across_passes(cameras: dict[str, Camera], passes: dict[str, int]) -> RoomTest:
    """`cameras` are posed on the room. Between two passes, a match that obeys them cannot be on the prop."""

    def is_room(first_name: str, second_name: str, first: Array, second: Array) -> Array:
        if not {first_name, second_name} <= passes.keys() or passes[first_name] == passes[second_name]:
            return np.zeros(len(first), bool)
        a = cameras[first_name]
        b = cameras[second_name]
        keypoints = first * [a.lens.width, a.lens.height]
        rays_a = a.rays(keypoints)
        rays_b = b.rays(second * [b.lens.width, b.lens.height])
        tolerance = EPIPOLAR_TOLERANCE * b.lens.width / b.lens.fx
        normals = epipolar_normals(a, b, keypoints)
        on_plane = np.abs(np.einsum("nd,nd->n", normals, rays_b)) < tolerance
        return on_plane | (np.linalg.norm(rays_a - rays_b, axis=1) < 3 * tolerance)  # from one spot there is no plane

    return is_room


def rough_mask(sightings: Sightings, size: tuple[int, int], margin: int) -> Array:
    """Where the prop's keypoints are denser than the room's, and `margin` pixels more: a place to seek features."""
    width, height = fit_within(size, ROUGH_MASK_PIXELS)

    def density(keypoints: Array) -> Array:
        counts = np.histogram2d(keypoints[:, 1], keypoints[:, 0], (height, width), ((0, 1), (0, 1)))[0]
        return cv2.GaussianBlur(counts, (0, 0), DENSITY_SIGMA) * 2 * np.pi * DENSITY_SIGMA**2

    room = density(sightings.room)
    if len(sightings.prop) < FEWEST_STILL_MATCHES:
        return room < 1
    core = density(sightings.prop) > room + 1  # one stray match is not enough
    reach = np.ones((2 * margin + 1,) * 2, np.uint8)
    return core | ((cv2.dilate(core.view(np.uint8), reach) > 0) & (room < 1))
