"""Which part of the scene is the prop: connected components of a coarse TSDF, and a graph cut where they touch."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..field.model import Field
from ..geometry import Array, Camera, transform, unit
from ..layout.scene_layout import SceneLayout
from ..poses.aim import half_fov_tangents
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Topic
from .clipping import box_distance, clearance, heights
from .closure import inpaint_unseen, near_convex_hull
from .fusion import crop_cameras, fuse, render_depths, thin_part_distance, unproject, view_agreement
from .graph_cut import SurfaceGraph, part
from .volume import Lattice

Painter = Callable[[int, Camera], Array]  # a view's RGB bytes, through a camera that frames part of it

REACH, CELLS = 1.4, 112  # of the search, in the object frame; and across it
VIEWS, RAY_SPACING = 60, 0.7
FRAMED = 0.15  # share of the photos that must frame a point for it to be part of the prop
AIMED_AT = 0.25  # a piece that draws this share of the favourite's attention is part of the prop too
WHOLLY_FRAMED = 0.8
MINOR, RIVAL = 0.1, 0.04  # of the prop's volume
SKIRT = 0.2  # of the prop's height: how far from a support its bumps and folds may reach
MISTY_HITS = 3
WELL_SEEN = 0.35  # of the photos
FLAT = 0.25
RUNS_ON = 0.2  # of a face of a cube with the prop's volume
AGREED = 0.25  # of the views that see a cell
CERTAIN = 20.0  # log odds
WAYS_OUT = "Set a region round what you want, or set keep to all for a group of objects or a patch of ground."
NO_PROP = f"No one prop was found where the cameras look. {WAYS_OUT}"
EMPTY_REGION = (
    "The region is empty: the photos show nothing in it. Move it, clear it, or set keep to all for the ground."
)
JOINED = "The prop touches its surroundings, and was parted from them by its colours. If that went wrong, set a region."
OTHERS = f"Something else stands near the prop, and was left out. {WAYS_OUT}"


@dataclass(frozen=True)
class Choice:
    prop_only: bool  # masks left nothing but the prop
    region: Array | None = None  # `frame_from_box`, where the box runs from -1 to 1
    keep_all: bool = False

    def moved(self, similarity: Array) -> "Choice":
        return self if self.region is None else replace(self, region=similarity @ self.region)

    def nothing_found(self) -> Refusal:
        return Refusal(NO_PROP if self.region is None else EMPTY_REGION)


def pieces(solid: Array) -> tuple[Array, Array]:
    labels = ndimage.label(solid, np.ones((3, 3, 3)))[0]
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return labels, sizes


def attention(labels: Array, lattice: Lattice, aimed: Array) -> Array:
    """How many cameras look at each piece."""
    cells = np.round((aimed - lattice.low) / lattice.cell).astype(int)
    looks = np.zeros(labels.max() + 1)
    for cell in cells[(cells >= 0).all(1)]:
        near = labels[tuple(slice(max(index - 1, 0), index + 2) for index in cell)]
        looks[np.unique(near)] += 1
    looks[0] = 0
    return looks


def centrality(cameras: list[Camera], points: Array) -> Array:
    """How near the middle of the pictures each point is on the whole, from 0 to 1."""
    total = np.zeros(len(points))
    for camera in cameras:
        x, y, z = ((points - camera.position) @ camera.pose[:3, :3]).T
        total += np.exp(-2 * (x * x + y * y) / (half_fov_tangents(camera)[0] * z.clip(1e-6)) ** 2)
    return total / len(cameras)


def is_flat(cells: Array) -> bool:
    """As a patch of ground is."""
    spreads = np.linalg.svd(cells - cells.mean(0), compute_uv=False)
    return bool(spreads[-1] < FLAT * spreads[0])


def search_space(choice: Choice) -> tuple[Lattice, Array]:
    """A lattice, and which of its cells may hold the prop."""
    if choice.region is None:
        lattice = Lattice.filling(np.full(3, -REACH), np.full(3, REACH), 2 * REACH / CELLS)
        x, y, z = lattice.axes()
        return lattice, x * x + y * y + z * z < (REACH - lattice.cell) ** 2
    corners = transform(choice.region, np.array(list(itertools.product((-1, 1), repeat=3))))
    corners = corners.clip(-8 * REACH, 8 * REACH)  # the field holds nothing usable so far out
    cell = max(float(np.ptp(corners, axis=0).max()) / CELLS, REACH / CELLS / 2)
    lattice = Lattice.filling(corners.min(0) - 3 * cell, corners.max(0) + 3 * cell, cell)
    return lattice, box_distance(lattice, choice.region) < 2 * cell


class CoarseTsdf:
    """Everything is in the object frame. Arrays cover the lattice."""

    def __init__(self, field: Field, cameras: list[Camera], layout: SceneLayout, choice: Choice, meter: Meter) -> None:
        self.field, self.cameras, self.layout, self.choice, self.meter = field, cameras[:VIEWS], layout, choice, meter
        self.lattice, self.within = lattice, within = search_space(choice)
        self.views, floor = crop_cameras(self.cameras, lattice, RAY_SPACING * lattice.cell), layout.floor
        if not self.views:
            raise choice.nothing_found()
        within &= heights(lattice, floor) > -2 * lattice.cell if floor else True
        self.depths = render_depths(field, list(self.views.values()), meter)
        self.votes = fuse(field.device, self.depths, lattice.points(within), 2 * lattice.cell)
        self.framed = self.spread((self.votes.seen + self.votes.hidden) / len(self.cameras), 0)
        self.foreign = ~within | (self.framed <= (FRAMED if choice.region is None else 0))
        self.supports = np.zeros(lattice.shape, bool)
        for support in layout.supports:
            self.supports |= heights(lattice, support) < clearance(support, 1.5 * lattice.cell)
        self.guess = np.full(lattice.shape, -1, np.float32)  # for what no photo saw
        self.struck = [self.cells_shown(place) for place in range(len(self.views))]
        self.agreed = self.find_agreed()
        self.distances = self.spread(self.votes.distances(), 1)
        self.parted = np.zeros(lattice.shape, bool)  # cells that belong to surroundings which no plane describes
        self.joined = False

    def spread(self, values: Array, elsewhere: float) -> Array:
        whole = np.full(self.lattice.shape, elsewhere, values.dtype)
        whole[self.within] = values
        return whole

    def cells_shown(self, place: int) -> Array:
        """For each pixel of a view, the number of the cell that it shows, or -1."""
        lattice = self.lattice
        cells = ((unproject(self.field.device, self.depths, place)[0] - lattice.low) / lattice.cell).round().astype(int)
        inside = ((cells >= 0) & (cells < lattice.shape)).all(1)
        return np.where(inside, np.ravel_multi_index(cells.T, lattice.shape, "clip"), -1).astype(np.int32)

    def find_agreed(self) -> Array:
        """The thin parts. On this lattice, a view touches the cells that its pixels show."""
        views = np.zeros(self.within.size + 1, np.float32)
        for cells in self.struck:
            views[cells] += 1
        agreement = view_agreement(views[:-1].reshape(self.lattice.shape), self.spread(self.votes.seen, np.inf))
        return (thin_part_distance(agreement, AGREED) < 0) & ~ndimage.maximum_filter(self.supports, 3)

    def solid(self) -> Array:
        """A little fat, so that thin parts stay joined."""
        return ((self.distances < 0.15) | self.agreed) & ~(self.foreign | self.supports | self.parted)

    def close(self, shown: Array | None = None) -> None:
        """Guess what no photo saw, and keep the guess near the cells that are `shown` to be the prop's."""
        floor, clear = self.layout.floor, ~(self.foreign | self.supports)
        hidden = self.spread(self.votes.prior_weight > self.votes.seen, 0) & clear
        unseen = hidden if shown is None else near_convex_hull(shown, hidden & ~self.parted)
        sunk = heights(self.lattice, floor) < clearance(floor, 1.5 * self.lattice.cell) if floor else clear & False
        self.guess = inpaint_unseen(np.where(clear & ~self.parted & ~hidden, self.distances, 1), unseen, sunk)
        self.distances = self.spread(self.votes.distances(self.guess[self.within]), 1)

    def pick(self) -> tuple[Array, bool]:
        """The pieces that the cameras look at, or in a region the large ones; and whether that leaves a rival out."""
        labels, sizes = pieces(self.solid())
        looks = attention(labels, self.lattice, self.layout.aimed)
        merit, share = (looks, AIMED_AT) if self.choice.region is None else (sizes, MINOR)
        if not merit.any():
            raise self.choice.nothing_found()
        chosen = merit >= share * merit.max()
        in_view = np.bincount(labels.ravel(), self.framed.ravel()) > WHOLLY_FRAMED * sizes
        sizeable = in_view & (sizes > RIVAL * sizes[chosen].sum())
        if (chosen & sizeable).sum() > 1:  # a group, and the cameras need not look at each of its members
            chosen |= sizeable
        # Leaves and blossoms come apart from their twigs at this size.
        near = np.unique(labels[ndimage.maximum_filter(chosen[labels], 5)])
        chosen[near[(near > 0) & (sizes[near] < MINOR * sizes[chosen].sum())]] = True
        return chosen[labels], bool((sizeable & ~chosen).any())

    def runs_on(self, prop: Array) -> bool:
        """Whether it reaches the edge of what is searched, as it does when it is joined to its surroundings."""
        edge = ndimage.maximum_filter(self.foreign & ~self.supports, 3) & ~self.supports
        reaches = (prop & edge).sum() > RUNS_ON * prop.sum() ** (2 / 3)
        return self.choice.region is None and not self.choice.prop_only and bool(reaches)

    def surface_graph(self, paint: Painter, joined: bool) -> SurfaceGraph:
        lattice, sums = self.lattice, np.zeros((4, np.prod(self.lattice.shape)), np.float32)
        for cells, (number, camera) in zip(self.struck, self.views.items(), strict=True):
            flat, inside = cells[cells >= 0], cells >= 0
            for own, values in zip(sums, (*paint(number, camera).reshape(-1, 3)[inside].T, 1), strict=True):
                np.add.at(own, flat, np.float32(values))
        # A plain wall is a mist in the field, and fuses into nothing. Its colour counts all the same.
        hits = sums[3].reshape(lattice.shape)
        fused = (np.abs(self.distances) < 0.6) | self.agreed
        shown = self.within & (hits > np.where(fused, 0, MISTY_HITS if joined else np.inf))
        slopes = np.gradient(ndimage.gaussian_filter(self.distances, 0.8))
        sums, normals = sums[:, shown.ravel()], unit(np.stack([slope[shown] for slope in slopes], 1))
        return SurfaceGraph(lattice.shape, np.argwhere(shown), (sums[:3] / sums[3]).T / 255, normals)

    def unary_term(self, surface_graph: SurfaceGraph, prop: Array, joined: bool) -> Array:
        """The log odds that each cell of the skin is the prop's, from where it lies."""
        at, points = tuple(surface_graph.cells.T), self.lattice.low + surface_graph.cells * self.lattice.cell
        if joined:
            shown = (self.spread(self.votes.seen, 0)[at] / (WELL_SEEN * len(self.cameras))).clip(max=1)
            central = centrality(self.cameras, points) * shown  # the crevice behind a prop is central too, but hidden
            odds = 4 * (central / np.quantile(central, 0.98) - 0.45)
        else:
            odds, reach = np.full(len(points), CERTAIN), SKIRT * np.ptp(self.lattice.points(prop)[:, 2]) + 1e-6
            for support in self.layout.supports:  # what lies low and flat is likelier the support's
                rise, flat = support.height(points) / reach, (surface_graph.normals @ support.normal).clip(0) ** 2
                odds = np.minimum(odds, np.where(rise < 1, 2.5 * rise + 0.8 - 1.5 * flat, CERTAIN))
        own = ndimage.maximum_filter(prop, 5)[at]
        return np.where(own & ~self.foreign[at], odds, -CERTAIN)

    def find_prop(self, paint: Painter | None) -> Array:
        """The cells that hold it. With no photos to paint by, it is parted from planes alone."""
        if self.choice.keep_all:
            if not (self.solid() & self.spread(self.votes.seen > 1, 0)).any():
                raise self.choice.nothing_found()
            return self.solid()
        self.close()
        prop, rivalled = self.pick()
        self.joined = joined = self.runs_on(prop)
        if paint and not self.choice.prop_only and (joined or self.layout.supports):
            surface_graph = self.surface_graph(paint, joined)
            labels = np.zeros(self.lattice.shape, np.int8)
            labels[tuple(surface_graph.cells.T)] = np.where(
                part(surface_graph, self.unary_term(surface_graph, prop, joined)), 1, -1
            )
            nearest = ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True)
            self.parted = (labels[tuple(nearest)] < 0) & ~self.supports
            if not joined:  # inside a narrow foot the nearest skin is the floor's, which would hollow the prop
                ringed = ndimage.maximum_filter(ndimage.binary_fill_holes(prop & ~self.parted, axes=(0, 1)), (1, 1, 7))
                self.parted &= ~(ringed & prop & self.spread(self.votes.seen == 0, 0))
            if not (labels > 0).any() or (joined and is_flat(np.argwhere(labels > 0))):
                raise self.choice.nothing_found()
            self.close(labels > 0)
            prop, rivalled = self.pick()
        if self.runs_on(prop):
            raise self.choice.nothing_found()
        for caution in [JOINED] * joined + [OTHERS] * rivalled:
            self.meter.caution(Topic.SURROUNDINGS, caution)
        return prop
