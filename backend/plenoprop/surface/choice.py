"""Which part of the scene is the prop: connected components of a coarse TSDF, within the hull of its masks."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from plenoprop_kernels.tables import Views

from ..field.model import Field
from ..geometry import Array, Camera, transform, unit
from ..lattice import Lattice
from ..layout.markers import Sheet
from ..layout.scene_layout import SceneLayout
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Topic
from ..segment.hull import Selection
from .clipping import box_distance, clearance, heights
from .closure import inpaint_unseen, near_convex_hull
from .confinement import cells_in, confine
from .fusion import crop_cameras, fuse, render_depths, thin_part_distance, unproject, view_agreement
from .volume import pieces

REACH, CELLS = 1.4, 112  # of the search, in the object frame; and across it
VIEWS, RAY_SPACING = 60, 0.7
FRAMED = 0.15  # share of the photos that must frame a point for it to be part of the prop
AIMED_AT = 0.25  # a piece that draws this share of the favourite's attention is part of the prop too
WHOLLY_FRAMED = 0.8
MINOR, RIVAL = 0.1, 0.04  # of the prop's volume
FLAT = 0.25
RUNS_ON = 0.2  # of a face of a cube with the prop's volume
AGREED = 0.25  # of the views that see a cell
PICK_REACH = 3  # cells
WAYS_OUT = "Pick what you want, set a region round it, or set keep to all for a group of objects or a patch of ground."
NO_PROP = f"No one prop was found where the cameras look. {WAYS_OUT}"
EMPTY_REGION = (
    "The region is empty: the photos show nothing in it. Move it, clear it, or set keep to all for the ground."
)
JOINED = f"The prop runs on into its surroundings, and was not parted from them. {WAYS_OUT}"
OTHERS = f"Something else stands near the prop, and was left out. {WAYS_OUT}"


@dataclass(frozen=True)
class Choice:
    prop_only: bool  # masks left nothing but the prop
    region: Array | None = None  # `frame_from_box`, where the box runs from -1 to 1
    keep_all: bool = False
    selection: Selection | None = None
    picks: Array = field(default_factory=lambda: np.zeros((0, 3)))  # points on things to keep
    up: Array | None = None
    sheet: Sheet | None = None

    def moved(self, similarity: Array) -> "Choice":
        return replace(
            self,
            region=None if self.region is None else similarity @ self.region,
            selection=self.selection and self.selection.moved(similarity),
            picks=transform(similarity, self.picks),
            up=None if self.up is None else unit(similarity[:3, :3] @ self.up),
            sheet=self.sheet and self.sheet.moved(similarity),
        )

    def nothing_found(self) -> Refusal:
        return Refusal(NO_PROP if self.region is None else EMPTY_REGION)


def attention(labels: Array, lattice: Lattice, aimed: Array, reach: int = 1) -> Array:
    """How many of the points are on each piece, or within `reach` cells."""
    cells = np.round((aimed - lattice.low) / lattice.cell).astype(int)
    looks = np.zeros(labels.max() + 1)
    for cell in cells[(cells >= 0).all(1)]:
        near = labels[tuple(slice(max(index - reach, 0), index + reach + 1) for index in cell)]
        looks[np.unique(near)] += 1
    looks[0] = 0
    return looks


def is_flat(cells: Array) -> bool:
    """As a patch of ground is."""
    spreads = np.linalg.svd(cells - cells.mean(0), compute_uv=False)
    return bool(spreads[-1] < FLAT * spreads[0])


def is_flush(patch: Array, surroundings: Array) -> bool:
    """Whether the cells round a flat patch lie in its plane, so that it stands out from them in colour alone."""
    centre = patch.mean(0)
    normal = np.linalg.svd(patch - centre, full_matrices=False).Vh[-1]
    low, high = np.quantile((patch - centre) @ normal, [0.05, 0.95])
    heights = (surroundings - centre) @ normal
    return is_flat(patch) and bool(((heights >= low) & (heights <= high)).sum() > len(heights) / 2)


def search_space(choice: Choice) -> tuple[Lattice, Array]:
    """A lattice, and which of its cells may hold the prop."""
    if choice.region is None:
        reach = REACH
        if choice.selection and len(choice.picks):
            reach = max(reach, float(np.linalg.norm(choice.selection.hull.vertices, axis=1).max()))
        lattice = Lattice.filling(np.full(3, -reach), np.full(3, reach), 2 * reach / CELLS)
        x, y, z = lattice.axes()
        return lattice, x * x + y * y + z * z < (reach - lattice.cell) ** 2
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
        self.agreed = self.find_agreed()
        self.distances = self.spread(self.votes.distances(), 1)
        self.parted = np.zeros(lattice.shape, bool)  # cells that belong to surroundings which no plane describes
        self.joined = False  # to such surroundings
        self.confines = np.full(lattice.shape, -REACH, np.float32)  # a signed distance to where the prop may be

    def spread(self, values: Array, elsewhere: float) -> Array:
        whole = np.full(self.lattice.shape, elsewhere, values.dtype)
        whole[self.within] = values
        return whole

    def cells_shown(self, depths: Views, place: int) -> Array:
        """For each pixel of a view, the number of the cell that it shows, or -1."""
        lattice = self.lattice
        cells = ((unproject(self.field.device, depths, place)[0] - lattice.low) / lattice.cell).round().astype(int)
        inside = ((cells >= 0) & (cells < lattice.shape)).all(1)
        return np.where(inside, np.ravel_multi_index(cells.T, lattice.shape, "clip"), -1).astype(np.int32)

    def find_agreed(self) -> Array:
        """The thin parts. On this lattice, a view touches the cells that its pixels show."""
        views = np.zeros(self.within.size + 1, np.float32)
        for place in range(len(self.views)):
            views[self.cells_shown(self.depths, place)] += 1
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
        picked = attention(labels, self.lattice, self.choice.picks, PICK_REACH) > 0
        in_view = np.bincount(labels.ravel(), self.framed.ravel()) > WHOLLY_FRAMED * sizes
        sizeable = in_view & (sizes > RIVAL * sizes[chosen].sum())
        # The cameras need not look at each member of a group, nor at each part of what was outlined.
        if self.choice.selection or (chosen & sizeable).sum() > 1:
            chosen |= sizeable
        chosen |= picked
        # Leaves and blossoms come apart from their twigs at this size.
        near = np.unique(labels[ndimage.maximum_filter(chosen[labels], 5)])
        chosen[near[(near > 0) & (sizes[near] < MINOR * sizes[chosen].sum())]] = True
        return chosen[labels], bool((sizeable & ~chosen).any())

    def runs_on(self, prop: Array) -> bool:
        """Whether it reaches the edge of what is searched, as it does when it is joined to its surroundings."""
        edge = ndimage.maximum_filter(self.foreign & ~self.supports, 3) & ~self.supports
        reaches = (prop & edge).sum() > RUNS_ON * prop.sum() ** (2 / 3)
        return self.choice.region is None and not self.choice.prop_only and bool(reaches)

    def find_prop(self) -> Array:
        """The cells that hold it. With no hull, it is parted from planes alone."""
        selection = self.choice.selection
        shown = self.spread(self.votes.seen > 1, 0)
        if self.choice.keep_all:
            if selection:
                self.parted = cells_in(self, selection.dropped, 0)
            if not (self.solid() & shown).any():
                raise self.choice.nothing_found()
            return self.solid()
        if selection:
            labels, _ = pieces(self.solid())
            self.joined = self.runs_on(np.isin(labels, labels[cells_in(self, selection.hull, 0)]) & (labels > 0))
            self.confines = confine(self, selection)
            self.parted = (self.confines > self.lattice.cell / 2) & ~self.supports
            beside = shown & (labels > 0) & self.parted
            shown &= self.solid()
            if not shown.any():
                raise self.choice.nothing_found()
            if self.joined and not len(self.choice.picks) and is_flush(np.argwhere(shown), np.argwhere(beside)):
                raise self.choice.nothing_found()
        self.close(shown if selection else None)
        prop, rivalled = self.pick()
        if not selection and self.runs_on(prop):
            if is_flat(np.argwhere(prop & shown)):
                raise self.choice.nothing_found()
            self.meter.caution(Topic.SURROUNDINGS, JOINED)
        if rivalled:
            self.meter.caution(Topic.SURROUNDINGS, OTHERS)
        return prop
