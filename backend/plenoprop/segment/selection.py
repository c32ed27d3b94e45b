"""The segment stage's result: what the cameras look at, with what the user picked and without what they dropped."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array
from ..lattice import Lattice
from ..layout.scene_layout import FEWEST_PROP_POINTS, SceneLayout
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Topic
from .clicks import Click, lift
from .hull import Hull, Selection
from .voting import FINE_CELLS, Ballot, Thing, looked_at, radius_round

if TYPE_CHECKING:
    from .model import Segmenter

LEAST_COVERED = 0.4  # of the points that seemed to be the prop's
PICK_MARGIN = 1.3  # times the distance of a picked thing's points
MOST_REACH = 3.0  # of a picked thing, against the prop's radius
DROP_MARGIN = 0.5  # cells
STORED_SIDE = 192  # pixels of a key view's mask
NOT_OUTLINED = (
    "The prop could not be outlined in the photos, so it is told from its surroundings by shape alone. "
    "Pick it in one photo, or give masks."
)


def covers(hull: Hull, thing: Thing, solve: Solve) -> bool:
    if hull.is_empty or thing.own.sum() < FEWEST_PROP_POINTS:
        return not hull.is_empty
    return bool(hull.holds(solve.points[thing.own]).mean() > LEAST_COVERED)


def reach_of(thing: Thing, centre: Array, solve: Solve) -> float:
    points = np.vstack([thing.aim, solve.points[thing.own]])
    return PICK_MARGIN * float(np.quantile(np.linalg.norm(points - centre, axis=1), 0.95))


def union(hulls: list[Hull], lattice: Lattice) -> Array:
    distances = np.full(lattice.shape, np.inf, np.float32)
    for hull in hulls:
        distances = np.minimum(distances, hull.lattice.resampled(hull.distances, lattice))
    return distances


def combine(kept: list[Hull], dropped: list[Hull]) -> tuple[Hull, Hull]:
    """What is left of the kept ones, and the dropped ones, on one lattice."""
    frame = kept[0].object_from_solve
    low = np.min([hull.low for hull in kept], 0)
    high = np.max([hull.lattice.high for hull in kept], 0)
    lattice = Lattice.filling(low, high, float((high - low).max()) / FINE_CELLS)
    unwanted = union(dropped, lattice) - DROP_MARGIN * lattice.cell
    hull = Hull.on(lattice, np.maximum(union(kept, lattice), -unwanted), frame)
    if hull.is_empty:
        raise Refusal("Nothing of the prop is left once those things are dropped. Drop fewer, or pick what to keep.")
    return hull, Hull.on(lattice, unwanted, frame)


def select(
    segmenter: "Segmenter", photos: list[Photo], solve: Solve, layout: SceneLayout, clicks: list[Click], meter: Meter
) -> Selection | None:
    """None if the photos' masks agree on nothing like the prop."""
    prop = looked_at(solve, layout)
    things = [lift(segmenter, click, solve, prop.aim) for click in meter.part(0, 0.1, "").track(clicks, len(clicks))]
    picked = [thing for click, thing in zip(clicks, things, strict=True) if click.keep]
    radius = radius_round(prop, solve, layout)
    reach = max([radius, *(reach_of(thing, prop.aim, solve) for thing in picked)])
    ballot = Ballot(
        segmenter, photos, solve, layout, prop, min(reach, MOST_REACH * radius), meter.part(0.1, 0.7, "looking")
    )

    meter.part(0.7, 1, "outlining")
    hull, outlines = ballot.elect(prop)
    kept = [(hull, outlines)] if covers(hull, prop, solve) else []
    dropped = []
    for click, thing in zip(clicks, things, strict=True):
        hull, outlines = ballot.elect(thing)
        if hull.is_empty:
            raise Refusal(f"What is at pixel {click} is not found in the other photos. Click it in another.")
        if click.keep:
            kept.append((hull, outlines))
        else:
            dropped.append(hull)
    if not kept:
        meter.caution(Topic.SURROUNDINGS, NOT_OUTLINED)
        return None

    size = STORED_SIDE, STORED_SIDE
    by_view = zip(*(outlines for _, outlines in kept), strict=False)  # the views that voted on all of them
    unions = [np.any([outline.mask for outline in outlines], 0) for outlines in by_view]
    masks = np.array([cv2.resize(mask.view(np.uint8), size) > 0 for mask in unions])
    cameras = {view.photo.name: view.crop.resized(*size) for view in ballot.views[: len(masks)]}
    picks = np.reshape([thing.aim for thing in picked], (-1, 3))
    return Selection(*combine([hull for hull, _ in kept], dropped), picks, cameras, masks)
