"""The poses stage: it starts fast, and tries harder while photos drop out or the answer cannot be right."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from .. import isolation
from ..capture.model import Solve
from ..capture.photos import Photo, in_threads
from ..geometry import Array
from ..progress import Meter
from ..protocol.errors import Refusal
from .checks import check_background, fault_of, stands_still, tears, view_angle
from .covariance import without_loose_cameras
from .features import Features, Recipe, find_features
from .matching import Matcher
from .problem import LensGuess, Pair, Problem

ENOUGH_POSED = 0.95
FEWEST_MATCHES = 15
RECIPES = (Recipe(250_000, 1600, 0.02, 8), Recipe(900_000, 4096, 0.008, 14))
CHAIN, LOOP = 4, 60  # photos ahead that each is tied to, in order; degrees within which others may then close loops
USUAL_FOCAL = 1.2  # against the longer side


@dataclass
class Answer:
    solve: Solve
    fault: str | None
    torn: bool = False

    @property
    def merit(self) -> tuple[bool, int]:
        return self.fault is None, len(self.solve.cameras)


def is_portrait(size: tuple[int, int]) -> bool:
    return size[1] > size[0]


def laid_flat(own: Features) -> Array:
    """A portrait photo is solved on its side, so that it shares a lens with the landscape ones."""
    return own.pixels[:, ::-1] * [1, -1] + [0, own.size[0]] if is_portrait(own.size) else own.pixels


def guess_lens(photo: Photo, size: tuple[int, int]) -> LensGuess:
    focal = max(size) * (photo.focal_hint / max(photo.size) if photo.focal_hint else USUAL_FOCAL)
    return LensGuess(f"{photo.maker} {sorted(photo.size)}", (max(size), min(size)), focal, photo.focal_hint is not None)


def named(solve: Solve, photos: list[Photo]) -> Solve:
    """In terms of the photos: by their names, upright, and at their full sizes."""
    result = replace(
        solve, cameras={}, track_ids={}, keypoints={}, apart=[photos[int(key)].name for key in solve.apart]
    )
    for key in sorted(solve.cameras, key=int):
        photo, solved = photos[int(key)], solve.cameras[key]
        camera = (solved.turned_clockwise() if is_portrait(photo.size) else solved).resized(*photo.size)
        result.cameras[photo.name], result.track_ids[photo.name] = camera, solve.track_ids[key]
        result.keypoints[photo.name] = solved.repictured(solve.keypoints[key], camera)
    return result


def attempts(photos: list[Photo], recipe: Recipe, device: str, meter: Meter) -> Iterator[Answer]:
    """With each photo's likeliest partners; then, if some drop out, with more partners for those.

    An orbit that came out folded is solved along the photos' order, and then with the pairs which agree with that.
    """
    features = list(meter.part(0, 0.4, "finding features").track(find_features(photos, recipe), len(photos)))
    if sum(len(own.pixels) >= FEWEST_MATCHES for own in features) < 2:
        return
    matcher = Matcher([own.descriptors for own in features], device)
    lenses = [guess_lens(photo, own.size) for photo, own in zip(photos, features, strict=True)]
    problem = Problem(lenses, list(map(laid_flat, features)), [own.colours for own in features], {})

    def match(pairs: list[Pair], part: Meter) -> dict[Pair, Array]:
        matched = zip(pairs, part.track(in_threads(matcher.match, pairs), len(pairs)), strict=True)
        return {pair: matches for pair, matches in matched if len(matches) >= FEWEST_MATCHES}

    def solve(matches: dict[Pair, Array], part: Meter) -> Answer:
        silent = replace(part, listener=print)  # a listener cannot cross to the child, which brings its own
        found, explained = isolation.call(
            f"{__package__}.solver:solve_matches", replace(problem, matches=matches), silent, listener=part.listener
        )
        found = without_loose_cameras(named(found, photos))
        return Answer(found, fault_of(found, photos, explained), bool(tears(found, photos, explained)))

    def is_still(pair: Pair) -> bool:
        ends = zip(pair, problem.matches[pair].T, strict=True)
        return stands_still(*(features[number].pixels[own] / features[number].size for number, own in ends))

    pairs = matcher.choose_pairs(recipe.partners, meter.part(0.4, 0.45, "choosing pairs"))
    problem.matches = match(pairs, meter.part(0.45, 0.6, "matching"))
    check_background(list(filter(is_still, problem.matches)), photos)
    yield (first := solve(problem.matches, meter.part(0.6, 0.9, "")))
    if first.torn:
        meter.note("The prop's sides look alike. Following the order of the photos to tell them apart.")
        steps = [(a, b) for a in range(len(photos)) for b in range(a + 1, min(a + CHAIN + 1, len(photos)))]
        chain = match(steps, meter.part(0.9, 0.91, "matching neighbours"))
        yield (rough := solve(chain, meter.part(0.91, 0.95, "")))
        near = {pair: own for pair, own in problem.matches.items() if view_angle(rough.solve, photos, pair) < LOOP}
        yield solve(near | chain, meter.part(0.95, 1, ""))
        return
    lost = np.array([photo.name not in first.solve.cameras for photo in photos])
    bridges = sorted(matcher.bridges(lost, recipe.partners).difference(pairs))
    if more := match(bridges, meter.part(0.9, 0.92, "matching the photos that dropped out")):
        problem.matches |= more
        yield solve(problem.matches, meter.part(0.92, 1, ""))


def pose_capture(photos: list[Photo], device: str, meter: Meter) -> Solve:
    """`device` is where to match: numpy, or one of PyTorch's."""
    best = Answer(Solve({}), fault_of(Solve({}), photos, {}))
    with threadpool_limits(1, "blas"):  # the threads are ours
        for recipe in RECIPES:
            if recipe is not RECIPES[0]:
                posed = f"{len(best.solve.cameras)} of {len(photos)} photos were posed"
                meter.note(f"{posed}{', doubtfully' * bool(best.fault)}. Looking for finer features.")
            answers = [best, *attempts(photos, recipe, device, meter)]
            best = max(reversed(answers), key=lambda answer: answer.merit)
            if not best.fault and len(best.solve.cameras) >= ENOUGH_POSED * len(photos):
                break
    if best.fault:
        raise Refusal(best.fault)
    return best.solve
