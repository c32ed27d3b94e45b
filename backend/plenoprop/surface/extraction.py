"""The surface stage: find the prop, fuse the field's depth, refine that against the photos, and mesh it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage
from torch import Tensor

from ..capture.model import Shot
from ..field.budget import Budget
from ..field.model import Field
from ..geometry import Array, Camera, fit_within, scale_of, spread_out, transform
from ..layout.scene_layout import SceneLayout, refine_layout
from ..mesh.normals import face_area_normals, vertex_normals
from ..mesh.topology import compact_vertices
from ..progress import Meter
from ..protocol.events import Topic
from ..protocol.settings import Settings
from . import sdf_training
from .choice import Choice, CoarseTsdf
from .clipping import clearance, cut_height, grounded, outside_cuts
from .fusion import PSEUDO_COUNT, framings, fuse, render_depths, with_thin_parts
from .isosurface import extract_isosurface, worth_keeping
from .narrow_band import dense, in_blocks, make_band
from .silhouettes import Silhouettes, cut_to, trace_silhouettes
from .volume import BLOCK, Lattice, Volume

MOST_VIEWS = 100
SURVEY_PIXELS = 96
FINEST, BAND = 0.55, 3.0  # in the field's voxels
RAY_SPACING = 1.0  # cells
BLUR, POLISH = 0.9, 0.6  # cells
HALO = 4  # cells
MARGIN = 10  # cells round the prop: the coarsest level of refining keeps clear of 8
MOST_CELLS, CELL_BYTES = 120_000_000, 100  # the bytes are all that the stage holds, for each cell of its lattice
CELLS = {"draft": 140, "standard": 250, "high": 400}
SAG = 0.04  # of its height: an underside that hangs less far below its sides is a flat one that no photo saw
MUCH_GUESSED, MUCH_DISPUTED = 0.3, 0.15


@dataclass
class Surface:
    """A closed mesh in the solve's frame."""

    vertices: Array
    faces: Array
    colours: Array
    seen: Array  # for each vertex, whether any photo shows it
    cell: float
    object_from_solve: Array  # upright

    @property
    def guessed_share(self) -> float:
        areas = np.linalg.norm(face_area_normals(self.vertices, self.faces), axis=1)
        return round(float(1 - areas @ self.seen[self.faces].mean(1) / areas.sum()), 3)


def survey_field(field: Field, cameras: list[Camera], points: Array, choice: Choice) -> SceneLayout:
    """The field's own depth shows plain floors and props, which the sparse points miss. But those are the surer."""
    small = [camera.resized(*fit_within((camera.lens.width, camera.lens.height), SURVEY_PIXELS)) for camera in cameras]
    cloud = np.concatenate([field.hits(camera).reshape(-1, 3) for camera in small])
    cloud = transform(np.linalg.inv(field.field_from_solve), cloud[np.isfinite(cloud[:, 0])])
    layout = refine_layout(cameras, cloud, choice.prop_only, points)
    return replace(layout, floor=None, walls=[]) if choice.keep_all else layout


def blurred(volume: Volume, spread: float) -> Volume:
    return volume.filtered(lambda values: ndimage.gaussian_filter(values, spread, radius=2), 2)


class Extraction:
    """One prop's way from the field to a mesh. Everything here is in the stage frame."""

    def __init__(
        self,
        field: Field,
        cameras: list[Camera],
        points: Array,
        choice: Choice,
        meter: Meter,
        shots: list[Shot] | None = None,
        cells: tuple[int, float] = (1, MOST_CELLS),
    ) -> None:
        """`cells`: how many are wanted across the prop, if the field has fewer; and the most in all."""
        numbers = spread_out(np.array([camera.position for camera in cameras]), MOST_VIEWS)
        self.layout = survey_field(field, [cameras[number] for number in numbers], points, choice)
        self.object_from_solve = frame = self.layout.object_from_solve
        self.field = replace(field, field_from_solve=field.field_from_solve @ np.linalg.inv(frame))
        self.choice, self.voxel, self.points = choice.moved(frame), self.field.voxel_size, transform(frame, points)
        self.shots, cameras = [shots[n] for n in numbers] if shots else [], [cameras[n].moved(frame) for n in numbers]
        self.coarse_tsdf = CoarseTsdf(
            self.field, cameras, self.layout, self.choice, meter.part(0.1, 0.3, "finding the prop")
        )
        prop = self.coarse_tsdf.find_prop(self.paint if shots else None)
        pixel = float(np.quantile([np.linalg.norm(camera.position) / camera.lens.fx for camera in cameras], 0.25))
        self.zone, lattice = self.surround(prop, pixel, cells)
        self.band = BAND * max(lattice.cell, self.voxel)
        self.framed = framings(cameras, lattice, RAY_SPACING * lattice.cell)
        self.depths = render_depths(self.field, [*self.framed.values()], meter.part(0.3, 0.7, "rendering depth"))
        meter.part(0.7, 1, "fusing depth")
        self.volume = grounded(self.fused(lattice), self.layout, self.choice.region, self.voxel, self.band)

    def paint(self, number: int, camera: Camera) -> Array:
        shot = self.shots[number]
        return (cut_to(shot, camera)[..., :3] / np.array(shot.gain, np.float32)).clip(0, 255)

    def surround(self, prop: Array, pixel: float, cells: tuple[int, float]) -> tuple[Array, Lattice]:
        """The coarse cells in which the prop may lie, and a fine lattice round them."""
        coarse, floor = self.coarse_tsdf.lattice, self.layout.floor
        if floor and (
            self.coarse_tsdf.joined or not (prop & ndimage.maximum_filter(self.coarse_tsdf.supports, 3)).any()
        ):
            # It lies on something above the floor, such as a duvet, so its base is not carried down.
            self.layout, floor = replace(self.layout, floor=None, walls=self.layout.supports), None
        zone = ndimage.maximum_filter(prop, 7) & ~self.coarse_tsdf.parted | ndimage.binary_dilation(prop)
        if floor:
            beneath = ndimage.maximum_filter(prop, (3, 3, 2 * int(clearance(floor, 0) / coarse.cell) + 7))
            zone = np.where(self.coarse_tsdf.supports, beneath, zone)
        low, high = (bound(coarse.points(zone), axis=0) for bound in (np.min, np.max))
        low[2] = floor.point[2] if floor else low[2]
        side = float(np.prod(high - low)) ** (1 / 3)
        cell = min(self.voxel, max(side / cells[0], pixel, FINEST * self.voxel))
        finest = side / cells[1] ** (1 / 3)
        self.capped = cell < finest
        cell = max(cell, finest)
        return zone, Lattice.filling(low - MARGIN * cell, high + MARGIN * cell, cell, BLOCK)

    def fused(self, lattice: Lattice) -> Volume:
        coarse_tsdf, coarse = self.coarse_tsdf, self.coarse_tsdf.lattice
        deep = (ndimage.maximum_filter(coarse_tsdf.distances, 3) < -0.99) & self.zone
        near = ndimage.maximum_filter((coarse_tsdf.distances < 0.95) | coarse_tsdf.agreed, 3)
        unsure = (self.zone & ~deep & near).astype(np.float32)
        rough, edge = np.where(deep, np.float32(-1), 1), ndimage.gaussian_filter(self.zone.astype(np.float32), 0.7)

        def fill(first: Array, last: Array) -> Array:
            part = lattice.part(first - HALO, last + HALO)
            values, wanted = coarse.resampled(rough, part), coarse.resampled(unsure, part) > 0.3
            cuts = outside_cuts(part, self.layout.supports, self.choice.region, self.voxel) / np.float32(self.band)
            cuts, agreement = np.maximum(cuts, 2 - 4 * coarse.resampled(edge, part)), np.zeros_like(values)
            if wanted.any():
                votes = fuse(self.field.device, self.depths, part.points(wanted), self.band)
                values[wanted] = votes.distances(coarse.resampled(coarse_tsdf.guess, part)[wanted])
                agreement[wanted] = votes.agreement
            values = ndimage.gaussian_filter(np.maximum(values, cuts).clip(-1, 1), BLUR, radius=2)
            return np.maximum(with_thin_parts(values, agreement * (cuts < 0)), cuts)[(slice(HALO, -HALO),) * 3]

        return Volume.build(lattice, fill)

    def in_prop(self, points: Array) -> Array:
        coarse = self.coarse_tsdf.lattice
        cells = ((points - coarse.low.astype(np.float32)) / np.float32(coarse.cell) + 1.5).clip(
            0, np.add(coarse.shape, 1)
        )
        inside = np.pad(self.zone, 1)[tuple(cells.astype(np.int32).T)]
        for support in self.layout.supports:
            inside[inside] = support.height(points[inside]) > cut_height(support, self.voxel)
        if self.choice.region is not None:
            inside[inside] = np.abs(transform(np.linalg.inv(self.choice.region), points[inside])).max(1) < 1
        return inside

    def outlined(self, distances: Tensor, meter: Meter) -> Silhouettes:
        shots, cameras = [self.shots[number] for number in self.framed], list(self.framed.values())
        start = make_band(self.field.device, self.volume.lattice, -2 * distances, 2)
        if len(start.row_cells) == 1:
            raise self.choice.nothing_found()
        floor = self.layout.floor
        ground = floor.point[2] + cut_height(floor, self.voxel) + self.voxel if floor else self.volume.lattice.low[2]
        return trace_silhouettes(
            shots, cameras, self.depths, start, self.in_prop, self.points[self.in_prop(self.points)], ground, meter
        )

    def refine(self, levels: tuple[sdf_training.Level, ...], meter: Meter) -> None:
        lattice, distances = (
            self.volume.lattice,
            dense(self.field.device, self.volume).mul_(self.band / self.volume.lattice.cell),
        )
        photos = self.outlined(distances, meter.part(0, 0.1, "tracing outlines"))
        distances = sdf_training.refine(distances, lattice, photos, levels, meter.part(0.1, 1, "refining"))
        self.volume = blurred(in_blocks(distances.div_(BAND), lattice), POLISH)
        self.band = BAND * lattice.cell

    def flat_based(self, vertices: Array, faces: Array) -> tuple[Array, Array]:
        """With no floor to go by, the base is where the prop's sides end."""
        heights, lattice = vertices[:, 2], self.volume.lattice
        base = np.quantile(heights[vertex_normals(vertices, faces)[:, 2] > -0.5], 0.003) - lattice.cell / 2
        from_below = any(camera.position[2] < base - 0.3 for camera in self.framed.values())
        if from_below or not 0 < base - heights.min() < SAG * np.ptp(heights):
            return vertices, faces

        def fill(first: Array, last: Array) -> Array:
            return np.maximum(self.volume.read(first, last), (base - lattice.part(first, last).axes()[2]) / self.band)

        return extract_isosurface(Volume.build(lattice, fill))

    def disputed_share(self, surface: Surface) -> float:
        """Of what several views see of it, where the field's own surface lies far behind."""
        points = transform(self.object_from_solve, surface.vertices[::10])
        votes = fuse(self.field.device, self.depths, points, BAND * self.voxel)
        shown = votes.seen > PSEUDO_COUNT
        return float((votes.total > 0.9 * votes.seen)[shown].sum() / max(shown.sum(), 1))

    def mesh(self) -> Surface:
        vertices, faces = extract_isosurface(
            grounded(self.volume, self.layout, self.choice.region, self.voxel, self.band)
        )
        if len(faces) and not (self.layout.floor or self.choice.keep_all):
            vertices, faces = self.flat_based(vertices, faces)
        seen, resting = (
            fuse(self.field.device, self.depths, vertices, self.band).seen > 0,
            np.zeros(len(vertices), bool),
        )
        for support in [] if self.choice.keep_all else self.layout.supports:
            resting |= support.height(vertices) < cut_height(support, self.voxel) + self.band
        if len(faces):
            faces = faces[worth_keeping(vertices, faces, seen, resting)]
        if not len(faces):
            raise self.choice.nothing_found()
        used, faces = compact_vertices(faces, len(vertices))
        vertices, solve_from_object = vertices[used], np.linalg.inv(self.object_from_solve)
        colours = self.field.colours_at(vertices, vertex_normals(vertices, faces))
        cell = self.volume.lattice.cell * scale_of(solve_from_object)
        return Surface(transform(solve_from_object, vertices), faces, colours, seen[used], cell, self.object_from_solve)


def extract_surface(
    field: Field, shots: list[Shot], points: Array, choice: Choice, settings: Settings, meter: Meter
) -> tuple[Surface, dict[str, Any]]:
    """The surface, and figures about it for the report."""
    budget = Budget.beside_field(field.device, settings.memory)
    most = min(MOST_CELLS, budget.spare / CELL_BYTES)
    work = Extraction(
        field,
        [shot.camera for shot in shots],
        points,
        choice,
        meter.part(0, 0.3, ""),
        shots,
        (CELLS[settings.quality], most),
    )
    work.refine(sdf_training.PLANS[settings.quality], meter.part(0.3, 0.95, ""))
    meter.part(0.95, 1, "meshing")
    surface = work.mesh()
    if surface.guessed_share > MUCH_GUESSED and not choice.keep_all:
        text = f"No photo shows {surface.guessed_share:.0%} of the surface, so that much was guessed."
        meter.caution(Topic.UNSEEN_SURFACE, text)
    if (disputed := work.disputed_share(surface)) > MUCH_DISPUTED:
        meter.caution(
            Topic.PHOTOS_DISAGREE,
            f"The photos disagree about {disputed:.0%} of the surface, as they do on mirrors, glass and deep shade. "
            "It was spanned between outlines, and may be dented or filled in. Dull the shine, or add light and photos.",
        )
    facts = {"triangles": len(surface.faces), "guessed_share": surface.guessed_share}
    return surface, facts | (budget.as_limit() if work.capped and most < MOST_CELLS else {})
