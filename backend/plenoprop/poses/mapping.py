"""Poses from a view graph: COLMAP's mapping, begun afresh or carried on, with the lens model that the photos ask for.

The solver sees every photo in landscape, so that portrait ones share its lens, and knows it by its number.
"""

from dataclasses import replace

import numpy as np

from .. import isolation
from ..capture.model import Solve
from ..capture.photos import Photo
from ..capture.read import FEWEST_PHOTOS
from ..geometry import Array, Camera, Lens
from ..progress import Meter
from .calibration import Calibration
from .covariance import without_uncertain_cameras
from .features import Features
from .problem import LensPrior, Pair, Problem
from .view_graph import ViewGraph

DEFAULT_FOCAL = 1.2  # against the longer side


def is_portrait(size: tuple[int, int]) -> bool:
    return size[1] > size[0]


def landscape_keypoints(features: Features) -> Array:
    if is_portrait(features.size):
        return features.keypoints[:, ::-1] * [1, -1] + [0, features.size[0]]
    return features.keypoints


def lens_prior(photo: Photo, size: tuple[int, int]) -> LensPrior:
    relative_focal = photo.focal_hint / max(photo.size) if photo.focal_hint else DEFAULT_FOCAL
    return LensPrior(
        key=photo.lens_key,
        size=(max(size), min(size)),
        scale=max(size) / max(photo.size),
        focal=max(size) * relative_focal,
        from_exif=photo.focal_hint is not None,
    )


class Mapping:
    def __init__(self, graph: ViewGraph) -> None:
        self.graph = graph
        self.photos = graph.photos
        self.priors = [lens_prior(photo, graph.features[number].size) for number, photo in enumerate(self.photos)]
        self.solve = Solve({})
        self.calibrated = False  # whether its lenses are of a model that COLMAP lacks

    @property
    def solve(self) -> Solve:
        return self._solve

    @solve.setter
    def solve(self, solve: Solve) -> None:
        """Its `cameras` are by number, upright, and at the features' sizes."""
        self._solve = solve
        solved = sorted((int(key), camera) for key, camera in solve.cameras.items())
        self.cameras: dict[int, Camera] = {
            n: own.turned_clockwise(is_portrait(self.photos[n].size)) for n, own in solved
        }

    def known_lenses(self) -> dict[int, Lens]:
        """A photo that is not posed yet takes the lens of the nearest in order that has its tags and size."""
        posed = {int(key): camera.lens for key, camera in self.solve.cameras.items()}
        lenses = {}
        for number, prior in enumerate(self.priors):
            if alike := [(abs(other - number), other) for other in posed if self.priors[other] == prior]:
                lenses[number] = posed[min(alike)[1]]
        return lenses

    def problem(self, matches: dict[Pair, Array]) -> Problem:
        features = [self.graph.all_features(number) for number in range(len(self.photos))]
        return Problem(
            self.priors, list(map(landscape_keypoints, features)), [own.colours for own in features], matches
        )

    def run(self, problem: Problem, meter: Meter) -> list[Solve]:
        if not problem.matches:
            return []
        detached = replace(meter, listener=print)  # a listener cannot cross to the child, which supplies one
        groups = isolation.call(f"{__package__}.solver:solve_matches", problem, detached, listener=meter.listener)
        return [without_uncertain_cameras(group) for group in groups]

    def begin(self, matches: dict[Pair, Array], meter: Meter) -> None:
        self.solve = next(iter(self.run(self.problem(matches), meter)), Solve({}))
        self.calibrated = False

    def carry_on(self, matches: dict[Pair, Array], meter: Meter, hold: bool = False) -> None:
        """The poses are kept. Points are made again from all the matches, and further photos are posed on them.

        With `hold`, no false match can bend what is solved. Without, that is adjusted too.
        """
        if not self.solve.cameras:
            return self.begin(matches, meter)
        problem = self.problem(matches)
        problem.start = {int(key): camera for key, camera in self.solve.cameras.items()}
        problem.known_lenses = self.known_lenses() if self.calibrated or hold else {}
        problem.hold_start = hold
        self.solve = next(iter(self.run(problem, meter)), self.solve)

    def forget(self, numbers: list[int]) -> None:
        if numbers:
            self.solve = self.solve.only([key for key in self.solve.cameras if int(key) not in numbers])

    def calibrate(self) -> float:
        """Fit the lens model that the evidence asks for. Returns the share of the reprojection error that it saves."""
        if len(self.solve.cameras) < FEWEST_PHOTOS:
            return 0
        calibration = Calibration(self.solve, [self.priors[int(key)] for key in self.solve.cameras])
        self.calibrated |= calibration.choose()
        if not self.calibrated:
            return 0
        self.solve = calibration.fitted()
        return 1 - float(np.median(calibration.bundle.errors())) / calibration.first_error

    def other_groups(self, meter: Meter) -> list[Solve]:
        """Of the photos that are not posed."""
        posed = self.cameras.keys()
        matches = {pair: own for pair, own in self.graph.matches().items() if posed.isdisjoint(pair)}
        return self.run(self.problem(matches), meter) if len(matches) > 1 else []

    def for_photos(self) -> Solve:
        """By the photos' names, upright, and at their full sizes."""
        solve = self.solve
        result = replace(solve, cameras={}, track_ids={}, keypoints={})
        for number, upright in self.cameras.items():
            key = str(number)
            photo = self.photos[number]
            camera = upright.resized(*photo.size)
            result.cameras[photo.name] = camera
            result.track_ids[photo.name] = solve.track_ids[key]
            result.keypoints[photo.name] = solve.cameras[key].transfer_pixels(solve.keypoints[key], camera)
        return result
