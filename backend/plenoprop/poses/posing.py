"""The poses stage: it starts fast, and tries harder while photos drop out or the answer cannot be right."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from .. import isolation
from ..capture.model import Solve
from ..capture.photos import Photo, in_threads
from ..geometry import Array
from ..progress import Meter
from ..protocol.errors import Refusal
from .checks import fault_of, sequence_breaks, view_angle
from .covariance import without_uncertain_cameras
from .features import FeatureOptions, Features, find_features
from .matching import Matcher
from .problem import LensPrior, Pair, Problem
from .surroundings import RoomTest, check_background

ENOUGH_POSED = 0.95  # the share of the photos
FEWEST_MATCHES = 15  # in a pair
FEATURE_PASSES = (
    FeatureOptions(pixels=250_000, most_features=1600, contrast_threshold=0.02, partners=8),
    FeatureOptions(pixels=900_000, most_features=4096, contrast_threshold=0.008, partners=14),
)
SEQUENTIAL_OVERLAP = 4  # the photos ahead that each is matched with, in sequential matching
LOOP_CLOSURE_ANGLE = 60  # degrees within which other pairs may then close loops
DEFAULT_FOCAL = 1.2  # against the longer side


@dataclass
class Attempt:
    solve: Solve
    fault: str | None
    folded: bool = False  # whether the orbit has `sequence_breaks`

    @property
    def score(self) -> tuple[bool, int]:
        return self.fault is None, len(self.solve.cameras)


class Unposed(Refusal):
    """It holds the best solve, which cannot be right."""

    def __init__(self, fault: str, solve: Solve) -> None:
        super().__init__(fault)
        self.solve = solve


def is_portrait(size: tuple[int, int]) -> bool:
    return size[1] > size[0]


def landscape_keypoints(features: Features) -> Array:
    """A portrait photo is solved on its side, so that it shares a lens with the landscape ones."""
    if is_portrait(features.size):
        return features.keypoints[:, ::-1] * [1, -1] + [0, features.size[0]]
    return features.keypoints


def lens_prior(photo: Photo, size: tuple[int, int]) -> LensPrior:
    relative_focal = photo.focal_hint / max(photo.size) if photo.focal_hint else DEFAULT_FOCAL
    return LensPrior(
        key=f"{photo.lens_key} {sorted(photo.size)}",
        size=(max(size), min(size)),
        focal=max(size) * relative_focal,
        from_exif=photo.focal_hint is not None,
    )


def for_photos(solve: Solve, photos: list[Photo]) -> Solve:
    """The solver's answer in terms of the photos: by their names, upright, and at their full sizes."""
    apart = [photos[int(key)].name for key in solve.apart]
    result = replace(solve, cameras={}, track_ids={}, keypoints={}, apart=apart)
    for key in sorted(solve.cameras, key=int):
        photo = photos[int(key)]
        solved = solve.cameras[key]
        camera = solved.turned_clockwise() if is_portrait(photo.size) else solved
        camera = camera.resized(*photo.size)
        result.cameras[photo.name] = camera
        result.track_ids[photo.name] = solve.track_ids[key]
        result.keypoints[photo.name] = solved.transfer_pixels(solve.keypoints[key], camera)
    return result


def sequential_pairs(count: int) -> list[Pair]:
    return [(a, b) for a in range(count) for b in range(a + 1, min(a + SEQUENTIAL_OVERLAP + 1, count))]


def attempts(
    photos: list[Photo], options: FeatureOptions, device: str, is_room: RoomTest | None, wanted: set[Pair], meter: Meter
) -> Iterator[Attempt]:
    """With each photo's likeliest partners; then, if some drop out, with more partners for those.

    An orbit that came out folded is solved along the photos' order, and then with the pairs which agree with that.
    """
    feature_sets = list(meter.part(0, 0.4, "finding features").track(find_features(photos, options), len(photos)))
    if sum(len(features.keypoints) >= FEWEST_MATCHES for features in feature_sets) < 2:
        return
    matcher = Matcher([features.descriptors for features in feature_sets], device)
    problem = Problem(
        lenses=[lens_prior(photo, features.size) for photo, features in zip(photos, feature_sets, strict=True)],
        keypoints=[landscape_keypoints(features) for features in feature_sets],
        colours=[features.colours for features in feature_sets],
        matches={},
    )

    names = [photo.name for photo in photos]
    keypoints = [features.keypoints / features.size for features in feature_sets]

    def match_pair(pair: Pair) -> Array:
        matches = matcher.match(pair)
        if not is_room or not len(matches):
            return matches
        a, b = pair
        return matches[~is_room(names[a], names[b], keypoints[a][matches[:, 0]], keypoints[b][matches[:, 1]])]

    def match(pairs: list[Pair], part: Meter) -> dict[Pair, Array]:
        matched = part.track(in_threads(match_pair, pairs), len(pairs))
        return {pair: matches for pair, matches in zip(pairs, matched, strict=True) if len(matches) >= FEWEST_MATCHES}

    def attempt(matches: dict[Pair, Array], part: Meter) -> Attempt:
        detached = replace(part, listener=print)  # a listener cannot cross to the child, which supplies one
        solve, consistent = isolation.call(
            f"{__package__}.solver:solve_matches", replace(problem, matches=matches), detached, listener=part.listener
        )
        solve = without_uncertain_cameras(for_photos(solve, photos))
        fault = fault_of(solve, photos, consistent)
        return Attempt(solve, fault, folded=bool(sequence_breaks(solve, photos, consistent)))

    pairs = matcher.choose_pairs(options.partners, meter.part(0.4, 0.45, "choosing pairs"))
    pairs = [*pairs, *sorted(wanted.difference(pairs))]
    problem.matches = match(pairs, meter.part(0.45, 0.6, "matching"))
    if not is_room:
        check_background(names, keypoints, problem.matches)
    initial = attempt(problem.matches, meter.part(0.6, 0.9, ""))
    yield initial

    if initial.folded:
        meter.note("The prop's sides look alike. Following the order of the photos to tell them apart.")
        sequential_matches = match(sequential_pairs(len(photos)), meter.part(0.9, 0.91, "matching neighbours"))
        sequential = attempt(sequential_matches, meter.part(0.91, 0.95, ""))
        yield sequential
        loop_closures = {
            pair: matches
            for pair, matches in problem.matches.items()
            if view_angle(sequential.solve, photos, pair) < LOOP_CLOSURE_ANGLE
        }
        yield attempt(loop_closures | sequential_matches, meter.part(0.95, 1, ""))
        return

    unposed = np.array([photo.name not in initial.solve.cameras for photo in photos])
    recovery_pairs = sorted(matcher.recovery_pairs(unposed, options.partners).difference(pairs))
    recovered = match(recovery_pairs, meter.part(0.9, 0.92, "matching the photos that dropped out"))
    if recovered:
        problem.matches |= recovered
        yield attempt(problem.matches, meter.part(0.92, 1, ""))


def pose_capture(
    photos: list[Photo],
    device: str,
    meter: Meter,
    is_room: RoomTest | None = None,
    also: Sequence[tuple[str, str]] = (),
) -> Solve:
    """`device` is where to match: numpy, or one of PyTorch's. Matches that pass `is_room` are dropped.

    `also` names pairs of photos to match in any case.
    """
    numbers = {photo.name: number for number, photo in enumerate(photos)}
    wanted = {(min(numbers[a], numbers[b]), max(numbers[a], numbers[b])) for a, b in also}
    best = Attempt(Solve({}), fault_of(Solve({}), photos, {}))
    with threadpool_limits(1, "blas"):  # the threads are ours
        for options in FEATURE_PASSES:
            if options is not FEATURE_PASSES[0]:
                posed = f"{len(best.solve.cameras)} of {len(photos)} photos were posed"
                doubt = ", doubtfully" if best.fault else ""
                meter.note(f"{posed}{doubt}. Looking for finer features.")
            candidates = [best, *attempts(photos, options, device, is_room, wanted, meter)]
            best = max(reversed(candidates), key=lambda attempt: attempt.score)  # the latest of equals
            if not best.fault and len(best.solve.cameras) >= ENOUGH_POSED * len(photos):
                break
    if best.fault:
        raise Unposed(best.fault, best.solve)
    return best.solve
