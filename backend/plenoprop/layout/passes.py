"""Notices a prop that was turned over or nudged between passes, from which photos share which sparse points.

Two photos from one side share points on the prop as they do on the room. If one of the two kinds is shared and the
other is not, the prop has moved against the room between them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..capture.model import Solve
from ..geometry import Array, transform
from .scene_layout import SceneLayout, on_prop

NEAR_COSINE = np.cos(np.radians(25))  # between the axes of two photos that should share much
LINKED = 0.08  # of the points that the poorer of two photos shows
FEWEST_POINTS = 20  # of a kind, for a photo to be evidence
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


def links_of(shared: Array) -> Array:
    poorer = np.minimum.outer(shared.diagonal(), shared.diagonal())
    return (shared > LINKED * poorer) & (poorer >= FEWEST_POINTS)


def split(shared: Array, expected: Array) -> Array | None:
    """Each photo's pass, if the photos fall into groups that are not linked where links are `expected`."""
    groups = connected_components(links_of(shared))[1]
    in_pass = np.bincount(groups)[groups] >= FEWEST_PHOTOS
    broken = expected & np.outer(in_pass, in_pass) & (groups != groups[:, None])
    if broken.any(1).sum() < 2 * FEWEST_PHOTOS:
        return None
    closest = np.where(in_pass, shared, -1).argmax(1)  # a straggler joins the photo that it shares most with
    return np.unique(np.where(in_pass, groups, groups[closest]), return_inverse=True)[1]


def find_passes(solve: Solve, layout: SceneLayout) -> Passes | None:
    """None if the prop stayed where it was."""
    prop = on_prop(layout, transform(layout.object_from_solve, solve.points))
    on_each = shared_points(solve, prop), shared_points(solve, ~prop)
    axes = np.array([camera.pose[:3, 2] for camera in solve.cameras.values()])
    near = axes @ axes.T > NEAR_COSINE
    for posed_on_room, (moved, fixed) in ((True, on_each), (False, on_each[::-1])):
        groups = split(moved, near & links_of(fixed))
        if groups is not None:
            in_order = list(dict.fromkeys(groups))
            return Passes(dict(zip(solve.cameras, map(in_order.index, groups), strict=True)), posed_on_room, prop)
    return None
