"""Notices a prop that was turned over or nudged between passes, from which photos share which sparse points.

Two photos from one side share points on the prop as they do on the room. If one of the two kinds is shared and the
other is not, the prop has moved against the room between them. The photos of a pass follow one another.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..capture.model import Solve
from ..geometry import Array, transform
from .scene_layout import CLUSTER_CELL, SceneLayout, on_prop

NEAR_COSINE = np.cos(np.radians(25))  # between the axes of two photos that should share much
BROKEN = 0.15  # of what near photos of one pass share: two passes share less
# Shared points, for their absence to be evidence.
FEWEST_MISSING = 200  # a few on the prop may be one patch, which one side alone sees
FEWEST_MISSING_IN_ROOM = 25  # the passes of a prop that was turned over meet in few photos
PARTNERS = 4  # of a photo, in other passes
FEWEST_PHOTOS = 5  # in a pass


@dataclass
class Passes:
    numbers: dict[str, int]  # by photo, from 0 for the first pass
    posed_on_room: bool  # or else on the prop
    on_prop: Array  # for each sparse point


def shared_points(solve: Solve, chosen: Array) -> Array:
    """For each two photos, how many of the chosen points both show."""
    tracks = [ids[chosen[ids]] for ids in (solve.track_ids[name] for name in solve.cameras)]
    starts = np.cumsum([0, *map(len, tracks)])
    shown = sparse.csr_array((np.ones(starts[-1]), np.concatenate(tracks), starts), (len(tracks), len(chosen)))
    return (shown @ shown.T).toarray()


def poorer(shared: Array) -> Array:
    """For each two photos, the points of the one that shows fewer."""
    return np.minimum.outer(shared.diagonal(), shared.diagonal())


def expected_shares(moved: Array, fixed: Array) -> Array:
    """How many points of one kind each two photos would share, if they shared them as they do the other kind."""
    return poorer(moved) * fixed / poorer(fixed).clip(1)


def axis_cosines(solve: Solve) -> Array:
    axes = np.array([camera.pose[:3, 2] for camera in solve.cameras.values()])
    return axes @ axes.T


def change_points(shared: Array, expected: Array, fewest: int = FEWEST_MISSING) -> list[int]:
    """The photos with which later passes begin, by binary segmentation. Each matrix has a pair once."""
    cuts = range(FEWEST_PHOTOS, len(shared) - FEWEST_PHOTOS + 1)
    if not cuts:
        return []
    found, due = (np.array([matrix[:cut, cut:].sum() for cut in cuts]) for matrix in (shared, expected))
    due *= (shared.sum() - found) / (expected.sum() - due).clip(1)  # at the rate of the pairs on one side
    best = int((BROKEN * due - found).argmax())
    if found[best] >= BROKEN * due[best] or due[best] < fewest:
        return []
    cut = cuts[best]
    earlier = change_points(shared[:cut, :cut], expected[:cut, :cut], fewest)
    later = change_points(shared[cut:, cut:], expected[cut:, cut:], fewest)
    return [*earlier, cut, *(cut + number for number in later)]


def untried_pairs(solve: Solve) -> list[tuple[str, str]]:
    """Photos from one side, in runs that share next to nothing. Matching them shows whether the prop has moved.

    Each photo's likeliest partners are in its own pass, so little else is matched unless it is asked for.
    """
    shared = shared_points(solve, np.ones(len(solve.points), bool))
    cosines = axis_cosines(solve)
    near = np.triu(cosines > NEAR_COSINE, 1)
    runs = np.searchsorted(change_points(near * shared, near * poorer(shared)), np.arange(len(near)), "right")
    across = np.where(runs != runs[:, None], cosines, 0)
    names = list(solve.cameras)
    return [
        (names[a], names[b])
        for a, row in enumerate(across)
        for b in np.argsort(-row)[:PARTNERS]
        if row[b] > NEAR_COSINE
    ]


def find_passes(solve: Solve, layout: SceneLayout) -> Passes | None:
    """None if the prop stayed where it was."""
    points = transform(layout.object_from_solve, solve.points)
    prop = on_prop(layout, points)
    room = KDTree(points[prop]).query(points, distance_upper_bound=2 * CLUSTER_CELL)[0] == np.inf
    prop_shared = shared_points(solve, prop)
    room_shared = shared_points(solve, room)
    near = np.triu(axis_cosines(solve) > NEAR_COSINE, 1)
    cases = [(True, prop_shared, room_shared)]
    if prop_shared.trace() > room_shared.trace():  # only then would the solver follow the prop
        cases.append((False, room_shared, prop_shared))
    for posed_on_room, moved, fixed in cases:
        fewest = FEWEST_MISSING if posed_on_room else FEWEST_MISSING_IN_ROOM
        if starts := change_points(near * moved, near * expected_shares(moved, fixed), fewest):
            numbers = np.searchsorted(starts, np.arange(len(near)), "right").tolist()
            return Passes(dict(zip(solve.cameras, numbers, strict=True)), posed_on_room, prop)
    return None
