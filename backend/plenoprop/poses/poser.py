"""A capture on its way to a solve, and which of its matches to trust: look-alikes would fold its orbit."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array, Camera
from ..progress import Meter
from .checks import fault_of, pair_consistency, sequence_breaks
from .features import FeatureOptions
from .mapping import Mapping
from .matching import strongest_pairs
from .problem import Pair
from .surroundings import RoomTest, check_background, likely_still_pairs
from .view_graph import FIRM_MATCHES, PROP_SIGMA, Effort, ViewGraph

WHOLE_PHOTO = FeatureOptions(pixels=250_000, most_features=3000, contrast_threshold=0.02)
QUICK = Effort(layer=0, most_features=1200, ratio=0.9)
THOROUGH = Effort(layer=0, most_features=3000, ratio=0.9)

SHORTLIST = 24  # partners that are scored for each photo
PARTNERS = 7  # that it is matched with
VOTES_IN_A_ROW = 3  # for a match on the prop between consecutive photos, against 1 for any other
MOST_ASTRAY = 0.2  # of the photos: more are a fold
SEQUENTIAL_OVERLAP = 4  # the photos ahead that each is matched with, in sequential matching
NEIGHBOUR_ANGLE = 30  # degrees
LOOP_CLOSURE_ANGLE = 60  # degrees within which other pairs may then close loops

PairFinder = Callable[[Solve], Sequence[tuple[str, str]]]


def pairs_of(number: int, others: Iterable[int]) -> set[Pair]:
    return {(min(number, int(other)), max(number, int(other))) for other in others if other != number}


def sequential_pairs(count: int) -> list[Pair]:
    return [(a, b) for a in range(count) for b in range(a + 1, min(a + SEQUENTIAL_OVERLAP + 1, count))]


def face_one_way(cameras: dict[int, Camera], pair: Pair, degrees: float) -> bool:
    axes = [cameras[number].pose[:3, 2] for number in pair if number in cameras]
    return len(axes) == 2 and axes[0] @ axes[1] > np.cos(np.radians(degrees))


class Poser:
    def __init__(self, photos: list[Photo], device: str, is_room: RoomTest | None, meter: Meter) -> None:
        self.photos = photos
        self.graph = ViewGraph(photos, WHOLE_PHOTO, device, is_room, meter.part(0, 0.4, "finding features"))
        self.scores = self.graph.layers[0].score_pairs(SHORTLIST, meter.part(0.4, 0.45, "choosing pairs"))
        self.graph.match(strongest_pairs(self.scores, PARTNERS), QUICK, meter.part(0.45, 0.55, "matching"))
        if not is_room:
            keypoints = [features.keypoints / features.size for features in self.graph.features.values()]
            self.graph.match(sorted(likely_still_pairs(keypoints, self.raw_matches())), QUICK, Meter())
            check_background([photo.name for photo in photos], keypoints, self.raw_matches())
        self.graph.match(self.graph.weak_links(), THOROUGH, meter.part(0.55, 0.6, "matching"))
        self.mapping = Mapping(self.graph)
        self.distrusted: set[Pair] = set()  # they match, and show different sides that look alike
        self.mapping.begin(self.matches(), meter.part(0.6, 0.85, "placing cameras"))

    def raw_matches(self) -> dict[Pair, Array]:
        return {pair: own for (_, pair), own in self.graph.raw.items()}

    def closes_loop(self, pair: Pair, matches: Array) -> bool:
        """Whether its photos match firmly, and are posed side by side."""
        return len(matches) >= FIRM_MATCHES and face_one_way(self.mapping.cameras, pair, NEIGHBOUR_ANGLE)

    def matches(self) -> dict[Pair, Array]:
        """Those to solve with. A shortcut waits until the poses bear it out."""
        matches = {pair: own for pair, own in self.graph.matches().items() if pair not in self.distrusted}
        shortcuts = {pair: matches[pair] for pair in self.graph.shortcuts() & matches.keys()}
        consistent = pair_consistency(self.graph, self.mapping.cameras, shortcuts, fewest_inliers=0)
        unproven = {
            pair for pair, own in shortcuts.items() if not (consistent.get(pair) or self.closes_loop(pair, own))
        }
        return {pair: own for pair, own in matches.items() if pair not in unproven}

    def consistency(self) -> dict[Pair, bool]:
        return pair_consistency(self.graph, self.mapping.cameras, self.matches())

    def explained(self) -> dict[Pair, Array]:
        """The matches of the pairs that the poses explain."""
        matches = self.matches()
        consistent = pair_consistency(self.graph, self.mapping.cameras, matches, fewest_inliers=0)
        return {pair: own for pair, own in matches.items() if consistent.get(pair)}

    def close_loops(self, meter: Meter) -> None:
        """Neighbours that the poses do not explain show drift, if adjusting to them explains more than before."""
        explained = self.explained()
        closing = {pair: own for pair, own in self.matches().items() if self.closes_loop(pair, own)}
        if closing.keys() <= explained.keys():
            return
        before = self.mapping.solve
        self.mapping.carry_on(explained | closing, meter)
        if sum(map(len, self.explained().values())) <= sum(map(len, explained.values())):
            self.mapping.solve = before

    def breaks(self) -> list[Pair]:
        return sequence_breaks(self.mapping.for_photos(), self.photos, self.consistency())

    def outvoted(self, runs: Array, votes: Array) -> list[int]:
        """The photos of the runs whose pairs with other runs contradict their poses more than they bear them out.

        `runs` has a run's number for each photo, and `votes` a weight for each pair.
        """
        balances = np.zeros(runs.max() + 1)
        for (a, b), agrees in self.consistency().items():
            if runs[a] != runs[b]:
                balances[runs[[a, b]]] += votes[a, b] if agrees else -votes[a, b]
        return [number for number in self.mapping.cameras if balances[runs[number]] < 0]

    def pose_again(self, numbers: list[int], meter: Meter) -> None:
        """Without the pairs that put them where they are."""
        self.distrusted |= {(a, b) for a, b in self.explained() if (a in numbers) != (b in numbers)}
        self.mapping.forget(numbers)
        self.mapping.carry_on(self.matches(), meter, hold=True)

    def unfold(self, meter: Meter) -> None:
        """A few photos that look-alikes have drawn away are brought back.

        An orbit that is still folded is solved along the photos' order, and then with the pairs that agree.
        """
        if not (breaks := self.breaks()):
            return
        count = len(self.photos)
        runs = np.searchsorted(sorted(later for _, later in breaks), np.arange(count), "right")
        astray = self.outvoted(runs, self.graph.strengths(PROP_SIGMA) * np.where(np.eye(count, k=1), VOTES_IN_A_ROW, 1))
        if 0 < len(astray) < MOST_ASTRAY * count:
            self.pose_again(astray, meter)
        if not self.breaks():
            return
        self.distrusted = set()
        meter.note("The prop's sides look alike. Following the order of the photos to tell them apart.")
        sequential = set(sequential_pairs(len(self.photos)))
        self.graph.match(sequential, QUICK, meter)
        matches = self.matches()
        folded = self.mapping.solve, self.mapping.calibrated
        self.mapping.begin({pair: own for pair, own in matches.items() if pair in sequential}, meter)
        cameras = self.mapping.cameras
        posed_pairs = {pair for pair in matches if cameras.keys() >= set(pair)}
        self.distrusted = {
            pair for pair in posed_pairs - sequential if not face_one_way(cameras, pair, LOOP_CLOSURE_ANGLE)
        }
        self.mapping.carry_on(self.matches(), meter)
        if len(self.mapping.cameras) < len(folded[0].cameras) / 2:  # they are in no order, so the fold is the news
            self.mapping.solve, self.mapping.calibrated = folded
            self.distrusted = set()

    def cross_check(self, find_pairs: PairFinder, meter: Meter) -> None:
        numbers = {photo.name: number for number, photo in enumerate(self.photos)}
        named = find_pairs(self.mapping.for_photos()) if self.mapping.cameras else []
        if self.graph.match({pair for a, b in named for pair in pairs_of(numbers[a], [numbers[b]])}, THOROUGH, meter):
            self.mapping.carry_on(self.matches(), meter)

    def finish(self, meter: Meter) -> tuple[Solve, str | None]:
        groups = self.mapping.other_groups(meter)
        if groups and len(groups[0].cameras) > len(self.mapping.cameras):
            groups[0], self.mapping.solve = self.mapping.solve, groups[0]
            self.mapping.calibrated = False
            self.mapping.calibrate()
        solve = self.mapping.for_photos()
        names = [[self.photos[number].name for number in sorted(map(int, group.cameras))] for group in groups]
        solve.groups = [group for group in names if group]
        return solve, fault_of(solve, self.photos, self.consistency())
