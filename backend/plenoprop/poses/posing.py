"""The poses stage: it starts fast, keeps what is solved, and tries harder only for the photos and pairs in doubt."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array, Camera
from ..progress import Meter
from .aim import aimed_points, convergence_point
from .checks import fault_of, pair_consistency, sequence_breaks
from .features import FeatureOptions
from .mapping import Mapping
from .matching import strongest_pairs
from .problem import Pair
from .surroundings import RoomTest, check_background
from .view_graph import FIRM_MATCHES, Effort, ViewGraph

WHOLE_PHOTO = FeatureOptions(pixels=250_000, most_features=3000, contrast_threshold=0.02)
ROUND_THE_PROP = FeatureOptions(pixels=500_000, most_features=4000, contrast_threshold=0.02, share=0.75, equalised=True)
QUICK = Effort(layer=0, most_features=1200, ratio=0.9)
THOROUGH = Effort(layer=0, most_features=3000, ratio=0.9)
LENIENT = Effort(layer=0, most_features=3000, ratio=1.0)
FINE = Effort(layer=1, most_features=4000, ratio=1.0)
GUIDED = Effort(layer=0, most_features=3000, ratio=0.7)  # along a line there are few rivals, so chance passes easily

SHORTLIST = 24  # partners that are scored for each photo
PARTNERS = 7  # that it is matched with
NEIGHBOURS = 3  # of each kind, for a photo in doubt
GREAT_GAIN = 0.15  # of the reprojection error, by a richer lens model
MOST_ROUNDS = 4  # at one effort
FIRM_POINTS = 60  # that a photo shows
FEWEST_POINTS = 25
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
            matches = {pair: own for (_, pair), own in self.graph.raw.items()}
            check_background([photo.name for photo in photos], keypoints, matches)
        self.graph.match(self.graph.weak_links(), THOROUGH, meter.part(0.55, 0.6, "matching"))
        self.mapping = Mapping(self.graph)
        self.distrusted: set[Pair] = set()  # they match, and show different sides that look alike
        self.mapping.begin(self.matches(), meter.part(0.6, 0.85, "placing cameras"))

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

    def unfold(self, meter: Meter) -> None:
        """An orbit that came out folded is solved along the photos' order, and then with the pairs that agree."""
        if not sequence_breaks(self.mapping.for_photos(), self.photos, self.consistency()):
            return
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

    def nearest_cameras(self, number: int, count: int) -> list[int]:
        """The posed photos that look most nearly the same way as this one, which is posed."""
        cameras = self.mapping.cameras
        axes = np.array([camera.pose[:3, 2] for camera in cameras.values()])
        return np.array(list(cameras))[np.argsort(-axes @ cameras[number].pose[:3, 2])[: count + 1]].tolist()

    def pairs_in_doubt(self, breadth: int) -> set[Pair]:
        """From each photo that is not posed to its likeliest partners, and from those that are posed to their own.

        The latter make the points that it could be posed on.
        """
        posed = np.isin(np.arange(len(self.photos)), list(self.mapping.cameras))
        strengths = self.graph.strengths()
        likeness = self.graph.layers[0].vlad_similarity + self.scores.clip(0) + 10 * strengths
        np.fill_diagonal(likeness, -np.inf)
        pairs = set()
        for number in np.flatnonzero(~posed).tolist():
            ranking = np.argsort(-likeness[number], kind="stable")
            in_order = range(max(number - 1, 0), min(number + 2, len(posed)))
            pairs |= pairs_of(number, [*ranking[:NEIGHBOURS], *ranking[posed[ranking]][:breadth], *in_order])
            footholds = [other for other in ranking[:NEIGHBOURS] if strengths[number, other]] + list(in_order)
            for foothold in [int(other) for other in footholds if posed[other]][:breadth]:
                predicted = self.nearest_cameras(foothold, breadth)
                pairs |= pairs_of(number, predicted) | pairs_of(foothold, predicted)
        return pairs

    def weakly_posed(self, fewest_points: int) -> list[int]:
        return [int(key) for key, ids in self.mapping.solve.track_ids.items() if len(ids) < fewest_points]

    def guide(self, numbers: Iterable[int], meter: Meter) -> list[Pair]:
        """Guided matching of posed photos with their neighbours. Returns the pairs that gained."""
        pairs = {pair for number in numbers for pair in pairs_of(number, self.nearest_cameras(number, NEIGHBOURS))}
        return self.graph.match(pairs - self.distrusted, GUIDED, meter, self.mapping.cameras)

    def search_round_prop(self, numbers: set[int], meter: Meter) -> None:
        aims: dict[int, Array | None] = dict.fromkeys(sorted(numbers))
        if cameras := self.mapping.cameras:
            posed = list(cameras.values())
            prop = convergence_point(posed, aimed_points(posed, self.mapping.solve.points))
            for number in numbers & cameras.keys():
                aims[number] = cameras[number].project(prop[None])[0][0] / self.graph.features[number].size
        self.graph.search(FINE.layer, ROUND_THE_PROP, aims, meter)

    def try_harder(self, effort: Effort, meter: Meter) -> None:
        """In rounds, as each photo that is posed tells where to look for more."""
        for round_number in range(MOST_ROUNDS):
            first = effort == THOROUGH and round_number == 0  # the first mapping asked for more inliers
            count = len(self.mapping.cameras)
            if not (pairs := self.pairs_in_doubt(1 if effort == FINE else NEIGHBOURS)):
                return
            part = meter.part(0, 1, f"{count} of {len(self.photos)} are posed; trying harder for the rest")
            if effort == FINE:
                self.search_round_prop({number for pair in pairs for number in pair}, part)
            if self.graph.match(pairs, effort, part) or (first and self.has_foothold()):
                self.mapping.carry_on(self.matches(), part, hold=True)
            if len(self.mapping.cameras) <= count:
                return

    def has_foothold(self) -> bool:
        """Whether a photo that is not posed matches one that is."""
        posed = self.mapping.cameras
        return any((a in posed) != (b in posed) for a, b in self.matches())

    def bring_in_stragglers(self, meter: Meter) -> None:
        """A photo that few points hold is kept only if guided matching bears it out."""
        before = self.mapping.solve
        for step, effort in enumerate((THOROUGH, LENIENT, FINE)):
            self.try_harder(effort, meter.part(step / 4, (step + 1) / 4, ""))
        weak = self.weakly_posed(FIRM_POINTS)
        if self.mapping.solve is before and not weak:
            return
        consistent = self.consistency()
        balance = {number: sum(2 * ok - 1 for pair, ok in consistent.items() if number in pair) for number in weak}
        self.mapping.forget([number for number in weak if balance[number] < 0])
        self.guide(self.weakly_posed(FIRM_POINTS), meter.part(0.75, 1, "guided matching"))
        self.mapping.carry_on(self.explained(), meter.part(0.8, 1, "placing cameras"))
        self.mapping.forget(self.weakly_posed(FEWEST_POINTS))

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


def pose_capture(
    photos: list[Photo],
    device: str,
    meter: Meter,
    is_room: RoomTest | None = None,
    find_pairs: PairFinder | None = None,
) -> tuple[Solve, str | None]:
    """The largest group's solve, and why it cannot be right, if it cannot.

    `device` is where to match: numpy, or one of PyTorch's. Matches that pass `is_room` are dropped. `find_pairs` names
    further pairs of photos to match, given a solve.
    """
    with threadpool_limits(1, "blas"):  # the threads are ours
        poser = Poser(photos, device, is_room, meter)
        mapping = poser.mapping
        poser.unfold(meter.part(0.85, 0.87, "placing cameras"))
        lens_meter = meter.part(0.87, 0.9, "fitting the lens")
        gain = mapping.calibrate()
        calibrated_on = mapping.solve
        if gain > GREAT_GAIN:  # the wrong lens will have cost points, and perhaps photos
            poser.graph.match(poser.matches(), THOROUGH, lens_meter)
            mapping.carry_on(poser.matches(), lens_meter)
        poser.bring_in_stragglers(meter.part(0.9, 0.97, ""))
        if len(mapping.solve.cameras) > len(calibrated_on.cameras):
            poser.unfold(meter.part(0.97, 0.98, "placing cameras"))
        poser.close_loops(meter.part(0.98, 0.98, "placing cameras"))
        if find_pairs:
            poser.cross_check(find_pairs, meter.part(0.98, 0.99, ""))
        if mapping.solve is not calibrated_on:
            mapping.calibrate()
        return poser.finish(meter.part(0.99, 1, ""))
