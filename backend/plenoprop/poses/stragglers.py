"""Brings in the photos that the first mapping left out, at rising effort. What is solved is held as it is."""

from collections.abc import Iterable

import numpy as np

from ..geometry import Array
from ..progress import Meter
from .aim import aimed_points, convergence_point
from .features import FeatureOptions
from .poser import THOROUGH, Poser, pairs_of
from .problem import Pair
from .view_graph import Effort

ROUND_THE_PROP = FeatureOptions(pixels=500_000, most_features=4000, contrast_threshold=0.02, share=0.75, equalised=True)
LENIENT = Effort(layer=0, most_features=3000, ratio=1.0)
FINE = Effort(layer=1, most_features=4000, ratio=1.0)
GUIDED = Effort(layer=0, most_features=3000, ratio=0.7)  # along a line there are few rivals, so chance passes easily

NEIGHBOURS = 3  # of each kind, for a photo in doubt
MOST_ROUNDS = 4  # at one effort
AMPLE_POINTS = 120  # that a photo shows, beyond which the pairs that were held back would add little
FIRM_POINTS = 60
FEWEST_POINTS = 25


def nearest_cameras(poser: Poser, number: int, count: int) -> list[int]:
    """The posed photos that look most nearly the same way as this one, which is posed."""
    cameras = poser.mapping.cameras
    axes = np.array([camera.pose[:3, 2] for camera in cameras.values()])
    return np.array(list(cameras))[np.argsort(-axes @ cameras[number].pose[:3, 2])[: count + 1]].tolist()


def pairs_in_doubt(poser: Poser, breadth: int) -> set[Pair]:
    """From each photo that is not posed to its likeliest partners, and from those that are posed to their own.

    The latter make the points that it could be posed on.
    """
    posed = np.isin(np.arange(len(poser.photos)), list(poser.mapping.cameras))
    strengths = poser.graph.strengths()
    likeness = poser.graph.layers[0].vlad_similarity + poser.scores.clip(0) + 10 * strengths
    np.fill_diagonal(likeness, -np.inf)
    pairs = set()
    for number in np.flatnonzero(~posed).tolist():
        ranking = np.argsort(-likeness[number], kind="stable")
        in_order = range(max(number - 1, 0), min(number + 2, len(posed)))
        pairs |= pairs_of(number, [*ranking[:NEIGHBOURS], *ranking[posed[ranking]][:breadth], *in_order])
        footholds = [other for other in ranking[:NEIGHBOURS] if strengths[number, other]] + list(in_order)
        for foothold in [int(other) for other in footholds if posed[other]][:breadth]:
            predicted = nearest_cameras(poser, foothold, breadth)
            pairs |= pairs_of(number, predicted) | pairs_of(foothold, predicted)
    return pairs


def weakly_posed(poser: Poser, fewest_points: int) -> list[int]:
    return [int(key) for key, ids in poser.mapping.solve.track_ids.items() if len(ids) < fewest_points]


def guide(poser: Poser, numbers: Iterable[int], meter: Meter) -> list[Pair]:
    """Guided matching of posed photos with their neighbours. Returns the pairs that gained."""
    pairs = {pair for number in numbers for pair in pairs_of(number, nearest_cameras(poser, number, NEIGHBOURS))}
    return poser.graph.match(pairs - poser.distrusted, GUIDED, meter, poser.mapping.cameras)


def search_round_prop(poser: Poser, numbers: set[int], meter: Meter) -> None:
    aims: dict[int, Array | None] = dict.fromkeys(sorted(numbers))
    if cameras := poser.mapping.cameras:
        posed = list(cameras.values())
        prop = convergence_point(posed, aimed_points(posed, poser.mapping.solve.points))
        for number in numbers & cameras.keys():
            aims[number] = cameras[number].project(prop[None])[0][0] / poser.graph.features[number].size
    poser.graph.search(FINE.layer, ROUND_THE_PROP, aims, meter)


def try_harder(poser: Poser, effort: Effort, meter: Meter) -> None:
    """In rounds, as each photo that is posed tells where to look for more."""
    for round_number in range(MOST_ROUNDS):
        first = effort == THOROUGH and round_number == 0  # the first mapping asked for more inliers
        count = len(poser.mapping.cameras)
        if not (pairs := pairs_in_doubt(poser, 1 if effort == FINE else NEIGHBOURS)):
            return
        part = meter.part(0, 1, f"{count} of {len(poser.photos)} are posed; trying harder for the rest")
        if effort == FINE:
            search_round_prop(poser, {number for pair in pairs for number in pair}, part)
        if poser.graph.match(pairs, effort, part) or (first and has_foothold(poser)):
            poser.mapping.carry_on(poser.matches(), part, hold=True)
        if len(poser.mapping.cameras) <= count:
            return


def has_foothold(poser: Poser) -> bool:
    """Whether a photo that is not posed matches one that is."""
    posed = poser.mapping.cameras
    return any((a in posed) != (b in posed) for a, b in poser.matches())


def bring_in_stragglers(poser: Poser, meter: Meter) -> None:
    """A photo that few points hold is kept only if guided matching bears it out."""
    before = poser.mapping.solve
    for step, effort in enumerate((THOROUGH, LENIENT, FINE)):
        try_harder(poser, effort, meter.part(step / 4, (step + 1) / 4, ""))
    weak = weakly_posed(poser, FIRM_POINTS)
    if poser.mapping.solve is before and not weakly_posed(poser, AMPLE_POINTS):
        return
    count = len(poser.photos)
    outvoted = poser.outvoted(np.arange(count), np.ones((count, count)))
    poser.mapping.forget([number for number in weak if number in outvoted])
    guide(poser, weakly_posed(poser, FIRM_POINTS), meter.part(0.75, 1, "guided matching"))
    poser.mapping.carry_on(poser.explained(), meter.part(0.8, 1, "placing cameras"))
    poser.mapping.forget(weakly_posed(poser, FEWEST_POINTS))
