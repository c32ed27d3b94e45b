"""Finds the prop's hull: masks in a few well-spread photos, a lenient vote, better masks, and a strict vote."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import trimesh
from scipy import ndimage

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array, farthest_point_sample, scale_of, transform, unit
from ..lattice import Lattice
from ..layout.scene_layout import CLUSTER_CELL, FEWEST_PROP_POINTS, MOST_RADIUS, SceneLayout, on_prop
from ..progress import Meter
from .hull import Hull, Outline, vote
from .prompting import Evidence, View

if TYPE_CHECKING:
    from .model import Segmenter

KEY_VIEWS = 8
KEY_VIEW_SIDE = 512  # pixels, at which the model sees a crop
SECOND_OPINIONS = 4  # further views, at most, beside those that the vote overruled
OVERRULED = 0.12  # of the hull's silhouette, that such a view's mask leaves out
COARSE_CELLS, FINE_CELLS = 48, 112  # across the search; across the prop
SEARCH_MARGIN = 1.3  # times the radius of what is cropped to
LENIENT, STRICT = 0.25, 0.05  # the share of the views that are overruled, rounded up
WHOLLY_FRAMED, HALF_FRAMED, BARELY_FRAMED = 0.9, 0.5, 0.2  # shares of the photos
RADIUS_RANGE = (0.5, 1.0)  # of the sphere that is cropped to, against what the cameras frame
RADIUS_MARGIN = 1.25
FAIRLY_FRAMED = 0.8  # of what the better photos frame of the prop, for a key photo
QUORUM_RANGE = (0.25, 0.5)
SPHERE = np.array(trimesh.creation.icosphere(2).vertices)


@dataclass
class Thing:
    """What is known of it before any mask, in the solve's frame."""

    own: Array  # for each sparse point, whether it is likely to be on the thing
    foreign: Array  # and whether it is surely not
    aim: Array


def looked_at(solve: Solve, layout: SceneLayout) -> Thing:
    """The thing that the cameras look at."""
    points = transform(layout.object_from_solve, solve.points)
    on_supports = np.zeros(len(points), bool)
    for support in layout.supports:
        on_supports |= support.height(points) < CLUSTER_CELL / 5 + support.roughness
    centre = np.linalg.inv(layout.framed_from_solve)[:3, 3]
    cameras = list(solve.cameras.values())
    framed = np.mean(
        [camera.in_frustum(*camera.project(solve.points)) for camera in cameras[:: len(cameras) // 40 + 1]], 0
    )
    framed /= framed.max(initial=1e-9)
    in_sphere = np.linalg.norm(transform(layout.framed_from_solve, solve.points), axis=1) < MOST_RADIUS
    clear = in_sphere & layout.clear_of_supports(points, CLUSTER_CELL)
    own = (clear & (framed > WHOLLY_FRAMED)) | (on_prop(layout, points) & (framed > HALF_FRAMED))
    foreign = ~own & (~in_sphere | on_supports | (framed < BARELY_FRAMED))
    return Thing(own, foreign, centre)


def radius_round(thing: Thing, solve: Solve, layout: SceneLayout) -> float:
    """Of a sphere about its aim, in the solve's units. Plain parts have no points, but reach the floor."""
    framed = 1 / scale_of(layout.framed_from_solve)
    if thing.own.sum() < FEWEST_PROP_POINTS:
        return framed
    radius = np.quantile(np.linalg.norm(solve.points[thing.own] - thing.aim, axis=1), 0.995)
    if layout.floor:
        height = layout.floor.height(transform(layout.object_from_solve, thing.aim))
        radius = max(radius, height / scale_of(layout.object_from_solve))
    return float(np.clip(RADIUS_MARGIN * radius, *np.multiply(RADIUS_RANGE, framed)))


def choose_key_photos(photos: list[Photo], solve: Solve, aim: Array, bounds: Array) -> list[Photo]:
    """From as many directions as can be. Close-ups, which frame less of the prop, count as nearer to the rest."""
    cameras = [solve.cameras[photo.name] for photo in photos]
    framed = np.array([camera.in_frustum(*camera.project(bounds)).mean() for camera in cameras])
    usable = np.flatnonzero(framed >= FAIRLY_FRAMED * np.quantile(framed, 0.75))
    directions = unit(np.array([cameras[number].position for number in usable]) - aim)
    return [photos[usable[number]] for number in farthest_point_sample(directions, KEY_VIEWS)]


class Ballot:
    """The key views of a capture, which vote on one thing at a time."""

    def __init__(
        self,
        segmenter: "Segmenter",
        photos: list[Photo],
        solve: Solve,
        layout: SceneLayout,
        thing: Thing,
        radius: float,
        meter: Meter,
    ) -> None:
        """All that is voted on lies within `radius` of the thing's aim."""
        self.segmenter = segmenter
        self.photos = photos
        self.quorum = QUORUM_RANGE[1]
        self.solve = solve
        self.layout = layout
        self.solve_from_object = np.linalg.inv(layout.object_from_solve)
        self.bounds = thing.aim + radius * SPHERE
        self.centre = transform(layout.object_from_solve, thing.aim)
        self.reach = SEARCH_MARGIN * radius * scale_of(layout.object_from_solve)
        self.search = Lattice.filling(self.centre - self.reach, self.centre + self.reach, 2 * self.reach / COARSE_CELLS)
        chosen = choose_key_photos(
            photos, solve, thing.aim, np.vstack([solve.points[thing.own][::5], thing.aim + radius / 2 * SPHERE])
        )
        self.views = [self.view_of(photo) for photo in meter.track(chosen, len(chosen))]

    def view_of(self, photo: Photo) -> View:
        return View(self.segmenter, photo, self.solve.cameras[photo.name], self.bounds)

    def view_beside(self, view: View) -> View | None:
        """The nearest photo that has not voted."""
        voted = {other.photo.name for other in self.views}
        others = [photo for photo in self.photos if photo.name not in voted]
        distances = [np.linalg.norm(self.solve.cameras[photo.name].position - view.camera.position) for photo in others]
        return self.view_of(others[int(np.argmin(distances))]) if others else None

    def evidence(self, thing: Thing, view: View) -> Evidence:
        shown = self.solve.track_ids.get(view.photo.name, np.zeros(0, int))
        return Evidence(
            self.solve.points[shown[thing.own[shown]]],
            self.solve.points[shown[thing.foreign[shown]]],
            self.solve.points[thing.own],
            thing.aim,
        )

    def distances(self, outlines: list[Outline], points: Array, dissent: float) -> Array:
        """Points and distances are in the object frame."""
        return vote(outlines, transform(self.solve_from_object, points), dissent, self.quorum) / scale_of(
            self.solve_from_object
        )

    def coarse_hull(self, outlines: list[Outline], thing: Thing, dissent: float) -> Hull:
        """Far out, a few views' cones cross by chance. So only pieces that hold the thing's points are kept."""
        x, y, z = (axis - middle for axis, middle in zip(self.search.axes(), self.centre, strict=True))
        within = x * x + y * y + z * z < self.reach**2
        distances = np.full(self.search.shape, np.inf)
        distances[within] = self.distances(outlines, self.search.points(within), dissent)
        labels = ndimage.label(distances < self.search.cell / 2, np.ones((3, 3, 3)))[0]
        anchors = transform(self.layout.object_from_solve, np.vstack([thing.aim, self.solve.points[thing.own]]))
        anchored = ndimage.map_coordinates(labels, ((anchors - self.search.low) / self.search.cell).T, order=0)
        largest = np.bincount(labels[labels > 0], minlength=1).argmax()
        strays = (labels > 0) & ~np.isin(labels, anchored if anchored.any() else largest)
        distances[ndimage.maximum_filter(strays, 3)] = np.inf
        return Hull.on(self.search, distances, self.layout.object_from_solve)

    def refined(self, coarse: Hull, outlines: list[Outline], dissent: float, cells: int) -> Hull:
        """The vote again, on a finer lattice, near the coarse hull's surface."""
        near = coarse.lattice.points(coarse.distances < coarse.cell)
        if not len(near):
            return coarse
        low = near.min(0) - coarse.cell
        high = near.max(0) + coarse.cell
        lattice = Lattice.filling(low, high, float((high - low).max()) / cells)
        distances = coarse.lattice.resampled(coarse.distances, lattice)
        band = np.abs(distances) < coarse.cell
        distances[band] = self.distances(outlines, lattice.points(band), dissent)
        return Hull.on(lattice, distances, self.layout.object_from_solve)

    def hull(self, outlines: list[Outline], thing: Thing, dissent: float, cells: int) -> Hull:
        return self.refined(self.coarse_hull(outlines, thing, dissent), outlines, dissent, cells)

    def quorum_for(self, thing: Thing) -> float:
        """As many views as frame nearly all of its points. That is few, for a prop too large for one picture."""
        points = np.vstack([thing.aim, self.solve.points[thing.own]])
        framed = np.mean([view.camera.in_frustum(*view.camera.project(points)) for view in self.views], 0)
        return float(np.clip(np.quantile(framed, 0.02), *QUORUM_RANGE))

    def elect(self, thing: Thing) -> tuple[Hull, list[Outline]]:
        """The hull is empty if the views agree on nothing. There is an outline for each view so far."""
        self.quorum = self.quorum_for(thing)
        for view in self.views:
            view.forget()
        outlines = [view.first_outline(self.evidence(thing, view)) for view in self.views]
        lenient = self.hull(outlines, thing, LENIENT, FINE_CELLS // 2)
        if lenient.is_empty:
            return lenient, outlines
        outlines = [view.second_outline(self.evidence(thing, view), lenient) for view in self.views]
        strict = self.hull(outlines, thing, STRICT, FINE_CELLS // 2)
        if strict.is_empty:
            return strict, outlines

        # An overruled view is wrong, or is alone in seeing behind the prop. Its neighbour tells which.
        losses = np.array([outline.share_left_out(strict) for outline in outlines])
        for number in np.argsort(-losses)[: KEY_VIEWS + SECOND_OPINIONS - len(self.views)]:
            if losses[number] > OVERRULED and (neighbour := self.view_beside(self.views[number])):
                self.views.append(neighbour)
                evidence = self.evidence(thing, neighbour)
                neighbour.first_outline(evidence)
                outlines.append(neighbour.second_outline(evidence, strict))
        return self.hull(outlines, thing, STRICT, FINE_CELLS), outlines
