"""The surface stage: find the prop, fuse the field's depth into a TSDF, refine that against the photos, and mesh it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from torch import Tensor

from ..capture.model import Shot
from ..field.budget import Budget
from ..field.model import Field
from ..geometry import Array, Camera, farthest_point_sample, fit_within, frame_at, scale_of, transform, unit
from ..lattice import Lattice
from ..layout.scene_layout import SceneLayout, estimate_layout
from ..mesh.normals import face_area_normals, vertex_normals
from ..mesh.topology import compact_vertices
from ..progress import Meter
from ..protocol.events import Topic
from ..protocol.settings import Settings
from . import sdf_training
from .choice import Choice, CoarseTsdf
from .clipping import clearance, clip_distance, cut_height, extrude_to_floor
from .fusion import PSEUDO_COUNT, crop_cameras, fuse, render_depths, with_thin_parts
from .isosurface import extract_isosurface, faces_to_keep
from .narrow_band import from_dense, make_band, to_dense
from .silhouettes import Silhouettes, trace_silhouettes
from .volume import BLOCK, Volume, without_halo

MAX_VIEWS = 100
LAYOUT_PIXELS = 96  # along the longer side of the depth maps that refine the scene layout

CELLS_ACROSS = {"draft": 140, "standard": 230, "high": 320}  # the prop
MAX_CELLS = 120_000_000
CELL_BYTES = 100  # all that the stage holds, for each cell of its lattice
MIN_CELL = 0.55  # of the field's voxels
MARGIN = 10  # cells round the prop: the coarsest level of refining keeps clear of 8

TRUNCATION = 3.0  # cells, or the field's voxels where those are larger
RAY_SPACING = 1.0  # cells
HALO = 4  # cells round a chunk, for the filters
FUSED_SIGMA = 0.9  # cells, of the blur after fusing
REFINED_SIGMA = 0.6  # cells, of the blur after refining

FACING = 0.35  # the cosine at which a camera faces a surface
SAMPLE_STRIDE = 10
MUCH_GUESSED = 0.3  # of the surface
MUCH_DISPUTED = 0.15  # of what several views see


@dataclass
class Surface:
    """A closed mesh in the solve's frame."""

    vertices: Array
    faces: Array
    colours: Array
    seen: Array  # for each vertex, whether any photo shows it
    cell: float
    object_from_solve: Array  # z is up in the object frame

    @property
    def local_from_solve(self) -> Array:
        """The object frame, centred on the prop and scaled so that its longest side is 1.

        A data set may sit far from its origin, where float32 is too coarse.
        """
        points = transform(self.object_from_solve, self.vertices)
        return frame_at(points.mean(0), 1 / np.ptp(points, axis=0).max()) @ self.object_from_solve

    @property
    def guessed_share(self) -> float:
        areas = np.linalg.norm(face_area_normals(self.vertices, self.faces), axis=1)
        seen_area = areas @ self.seen[self.faces].mean(1)
        return round(float(1 - seen_area / areas.sum()), 3)


def layout_from_field(field: Field, cameras: list[Camera], points: Array, choice: Choice) -> SceneLayout:
    """The field's depth shows plain floors and props, which the sparse points miss. But those are the surer."""
    small = [camera.resized(*fit_within((camera.lens.width, camera.lens.height), LAYOUT_PIXELS)) for camera in cameras]
    cloud = np.concatenate([field.hits(camera).reshape(-1, 3) for camera in small])
    cloud = transform(np.linalg.inv(field.field_from_solve), cloud[np.isfinite(cloud[:, 0])])
    outlined = choice.selection.hull.holds if choice.selection else None
    layout = estimate_layout(cameras, cloud, choice.prop_only, choice.up, points, outlined, choice.sheet)
    return replace(layout, floor=None, walls=[]) if choice.keep_all else layout


def pixel_footprint(cameras: list[Camera]) -> float:
    """The size of a pixel at the origin: the lower quartile over the cameras."""
    return float(np.quantile([np.linalg.norm(camera.position) / camera.lens.fx for camera in cameras], 0.25))


def blurred(volume: Volume, sigma: float) -> Volume:
    return volume.filtered(lambda values: ndimage.gaussian_filter(values, sigma, radius=2), 2)


class Extraction:
    """One prop's way from the field to a mesh. Making one fuses its TSDF; `refine` is optional, and `mesh` ends it.

    It is given things in the solve's frame, and holds them in the object frame.
    """

    def __init__(
        self,
        field: Field,
        cameras: list[Camera],
        points: Array,
        choice: Choice,
        meter: Meter,
        shots: list[Shot] | None = None,
        cells: tuple[int, float] = (1, MAX_CELLS),
    ) -> None:
        """`cells`: how many are wanted across the prop, if the field has fewer; and the most in all."""
        self.select_views(cameras, shots)
        self.layout = layout_from_field(field, self.cameras, points, choice)
        self.move_to_object_frame(field, points, choice)
        self.locate_prop(meter.part(0.1, 0.3, "finding the prop"))
        lattice = self.choose_lattice(*cells)
        self.render_depth_maps(lattice, meter.part(0.3, 0.7, "rendering depth"))
        meter.part(0.7, 1, "fusing depth")
        self.truncation = TRUNCATION * max(lattice.cell, self.voxel_size)
        self.volume = self.with_base(self.fuse_depth_maps(lattice))

    def select_views(self, cameras: list[Camera], shots: list[Shot] | None) -> None:
        numbers = farthest_point_sample(np.array([camera.position for camera in cameras]), MAX_VIEWS)
        self.cameras = [cameras[number] for number in numbers]
        self.shots = [shots[number] for number in numbers] if shots else []

    def move_to_object_frame(self, field: Field, points: Array, choice: Choice) -> None:
        self.object_from_solve = self.layout.object_from_solve
        self.field = replace(field, field_from_solve=field.field_from_solve @ np.linalg.inv(self.object_from_solve))
        self.voxel_size = self.field.voxel_size
        self.choice = choice.moved(self.object_from_solve)
        self.points = transform(self.object_from_solve, points)
        self.cameras = [camera.moved(self.object_from_solve) for camera in self.cameras]

    def locate_prop(self, meter: Meter) -> None:
        """Find the `envelope`: the coarse cells in which the prop may lie."""
        coarse_tsdf = CoarseTsdf(self.field, self.cameras, self.layout, self.choice, meter)
        prop = coarse_tsdf.find_prop()
        if self.layout.floor:
            touches_support = (prop & ndimage.maximum_filter(coarse_tsdf.supports, 3)).any()
            if coarse_tsdf.joined or not touches_support:
                # It lies on something above the floor, such as a duvet, so its base is not carried down.
                self.layout = replace(self.layout, floor=None, walls=self.layout.supports)

        envelope = (ndimage.maximum_filter(prop, 7) & ~coarse_tsdf.parted) | ndimage.binary_dilation(prop)
        if self.layout.floor:
            clearance_cells = int(clearance(self.layout.floor, 0) / coarse_tsdf.lattice.cell)
            beneath_prop = ndimage.maximum_filter(prop, (3, 3, 2 * clearance_cells + 7))
            envelope = np.where(coarse_tsdf.supports, beneath_prop, envelope)
        self.coarse_tsdf = coarse_tsdf
        self.envelope = envelope

    def choose_lattice(self, cells_across: int, max_cells: float) -> Lattice:
        """A fine lattice round the envelope. It notes in `capped` whether `max_cells` made that coarser."""
        points = self.coarse_tsdf.lattice.points(self.envelope)
        low, high = points.min(0), points.max(0)
        if self.layout.floor:
            low[2] = self.layout.floor.point[2]
        side = float(np.prod(high - low)) ** (1 / 3)
        wanted_cell = max(side / cells_across, pixel_footprint(self.cameras), MIN_CELL * self.voxel_size)
        wanted_cell = min(self.voxel_size, wanted_cell)
        affordable_cell = side / max_cells ** (1 / 3)
        self.capped = wanted_cell < affordable_cell
        cell = max(wanted_cell, affordable_cell)
        return Lattice.filling(low - MARGIN * cell, high + MARGIN * cell, cell, BLOCK)

    def render_depth_maps(self, lattice: Lattice, meter: Meter) -> None:
        self.cropped_cameras = crop_cameras(self.cameras, lattice, RAY_SPACING * lattice.cell)
        self.depths = render_depths(self.field, list(self.cropped_cameras.values()), meter)

    def fuse_depth_maps(self, lattice: Lattice) -> Volume:
        """The prop's TSDF. Depth is fused only near the coarse surface; elsewhere the coarse TSDF gives the sign."""
        coarse_tsdf = self.coarse_tsdf
        coarse = coarse_tsdf.lattice
        deep_inside = (ndimage.maximum_filter(coarse_tsdf.distances, 3) < -0.99) & self.envelope
        near_solid = ndimage.maximum_filter((coarse_tsdf.distances < 0.95) | coarse_tsdf.agreed, 3)
        near_surface = (self.envelope & ~deep_inside & near_solid).astype(np.float32)
        signs = np.where(deep_inside, np.float32(-1), 1)
        soft_envelope = ndimage.gaussian_filter(self.envelope.astype(np.float32), 0.7)

        def fill(first: Array, last: Array) -> Array:
            chunk = lattice.part(first - HALO, last + HALO)
            values = coarse.resampled(signs, chunk)
            agreement = np.zeros_like(values)
            to_fuse = coarse.resampled(near_surface, chunk) > 0.3
            if to_fuse.any():
                votes = fuse(self.field.device, self.depths, chunk.points(to_fuse), self.truncation)
                values[to_fuse] = votes.distances(coarse.resampled(coarse_tsdf.guess, chunk)[to_fuse])
                agreement[to_fuse] = votes.agreement

            # The TSDF of the space that the prop may fill: clear of the supports, and in the region, hull and envelope.
            bounds = clip_distance(chunk, self.layout.supports, self.choice.region, self.voxel_size)
            bounds = np.maximum(bounds, coarse.resampled(coarse_tsdf.confines, chunk))
            bounds = np.maximum(bounds / np.float32(self.truncation), 2 - 4 * coarse.resampled(soft_envelope, chunk))
            values = ndimage.gaussian_filter(np.maximum(values, bounds).clip(-1, 1), FUSED_SIGMA, radius=2)
            values = with_thin_parts(values, agreement * (bounds < 0))
            return without_halo(np.maximum(values, bounds), HALO)

        return Volume.build(lattice, fill)

    def with_base(self, volume: Volume) -> Volume:
        confines = partial(self.coarse_tsdf.lattice.resampled, self.coarse_tsdf.confines)
        return extrude_to_floor(volume, self.layout, self.choice.region, confines, self.voxel_size, self.truncation)

    def in_prop(self, points: Array) -> Array:
        """Whether each point is in the envelope, clear of the supports, and in the region."""
        coarse = self.coarse_tsdf.lattice
        # Plus 1 for the padding, which takes all that is beyond the lattice, and a half to round.
        cells = (points - coarse.low.astype(np.float32)) / np.float32(coarse.cell) + 1.5
        cells = cells.clip(0, np.add(coarse.shape, 1)).astype(np.int32)
        inside = np.pad(self.envelope & ~self.coarse_tsdf.parted, 1)[tuple(cells.T)]
        for support in self.layout.supports:
            inside[inside] = support.height(points[inside]) > cut_height(support, self.voxel_size)
        if self.choice.region is not None:
            box_from_object = np.linalg.inv(self.choice.region)
            inside[inside] = np.abs(transform(box_from_object, points[inside])).max(1) < 1
        return inside

    def find_silhouettes(self, distances: Tensor, meter: Meter) -> Silhouettes:
        lattice = self.volume.lattice
        sharpness = 2
        fused_prop = make_band(self.field.device, lattice, -sharpness * distances, sharpness)
        if len(fused_prop.row_cells) == 1:  # the empty row alone
            raise self.choice.nothing_found()
        floor = self.layout.floor
        ground = floor.point[2] + cut_height(floor, self.voxel_size) + self.voxel_size if floor else lattice.low[2]
        shots = [self.shots[number] for number in self.cropped_cameras]
        cameras = list(self.cropped_cameras.values())
        points = self.points[self.in_prop(self.points)]
        return trace_silhouettes(shots, cameras, self.depths, fused_prop, self.in_prop, points, ground, meter)

    def refine(self, levels: tuple[sdf_training.Level, ...], meter: Meter) -> None:
        """Train the TSDF against the photos."""
        lattice = self.volume.lattice
        distances = to_dense(self.field.device, self.volume).mul_(self.truncation / lattice.cell)
        silhouettes = self.find_silhouettes(distances, meter.part(0, 0.1, "tracing outlines"))
        distances = sdf_training.refine(distances, lattice, silhouettes, levels, meter.part(0.1, 1, "refining"))
        self.volume = blurred(from_dense(distances.div_(TRUNCATION), lattice), REFINED_SIGMA)
        self.truncation = TRUNCATION * lattice.cell

    def flatten_underside(self, vertices: Array, faces: Array) -> tuple[Array, Array]:
        """With no floor to go by, the base is where what the cameras face ends. Beneath it is their outlines' cone."""
        lattice = self.volume.lattice
        normals = vertex_normals(vertices, faces)[::SAMPLE_STRIDE]
        sample = vertices[::SAMPLE_STRIDE]
        facing = sum(np.einsum("nd,nd->n", normals, unit(camera.position - sample)) > FACING for camera in self.cameras)
        faced = np.asarray(facing) > PSEUDO_COUNT
        if not faced.any():
            return vertices, faces
        base = np.quantile(sample[faced, 2], 0.003) - lattice.cell / 2
        if base < vertices[:, 2].min() + lattice.cell or any(
            camera.position[2] < base - 0.3 for camera in self.cameras
        ):
            return vertices, faces

        def fill(first: Array, last: Array) -> Array:
            _, _, z = lattice.part(first, last).axes()
            return np.maximum(self.volume.read(first, last), (base - z) / self.truncation)

        return extract_isosurface(Volume.build(lattice, fill))

    def on_supports(self, vertices: Array) -> Array:
        resting = np.zeros(len(vertices), bool)
        if not self.choice.keep_all:
            for support in self.layout.supports:
                resting |= support.height(vertices) < cut_height(support, self.voxel_size) + self.truncation
        return resting

    def mesh(self) -> Surface:
        vertices, faces = extract_isosurface(self.with_base(self.volume))
        if len(faces) and not (self.layout.floor or self.choice.keep_all):
            vertices, faces = self.flatten_underside(vertices, faces)
        seen = fuse(self.field.device, self.depths, vertices, self.truncation).seen > 0
        if len(faces):
            faces = faces[faces_to_keep(vertices, faces, seen, self.on_supports(vertices))]
        if not len(faces):
            raise self.choice.nothing_found()
        used, faces = compact_vertices(faces, len(vertices))
        vertices = vertices[used]
        colours = self.field.colours_at(vertices, vertex_normals(vertices, faces))
        solve_from_object = np.linalg.inv(self.object_from_solve)
        cell = self.volume.lattice.cell * scale_of(solve_from_object)
        return Surface(transform(solve_from_object, vertices), faces, colours, seen[used], cell, self.object_from_solve)

    def disputed_share(self, surface: Surface) -> float:
        """Of what several views see of it, where the field's surface lies far behind."""
        points = transform(self.object_from_solve, surface.vertices[::SAMPLE_STRIDE])
        votes = fuse(self.field.device, self.depths, points, TRUNCATION * self.voxel_size)
        well_seen = votes.seen > PSEUDO_COUNT
        in_free_space = votes.distance_sum > 0.9 * votes.seen
        return float(in_free_space[well_seen].sum() / max(well_seen.sum(), 1))


def extract_surface(
    field: Field, shots: list[Shot], points: Array, choice: Choice, settings: Settings, meter: Meter
) -> tuple[Surface, dict[str, Any]]:
    """The surface, and figures about it for the report."""
    budget = Budget.after_training(field.device, settings.memory)
    max_cells = min(MAX_CELLS, budget.spare / CELL_BYTES)
    cells = CELLS_ACROSS[settings.quality], max_cells
    cameras = [shot.camera for shot in shots]

    extraction = Extraction(field, cameras, points, choice, meter.part(0, 0.3, ""), shots, cells)
    extraction.refine(sdf_training.SCHEDULES[settings.quality], meter.part(0.3, 0.95, ""))
    meter.part(0.95, 1, "meshing")
    surface = extraction.mesh()

    guessed = surface.guessed_share
    if guessed > MUCH_GUESSED and not choice.keep_all:
        meter.caution(Topic.UNSEEN_SURFACE, f"No photo shows {guessed:.0%} of the surface, so that much was guessed.")
    disputed = extraction.disputed_share(surface)
    if disputed > MUCH_DISPUTED:
        meter.caution(
            Topic.PHOTOS_DISAGREE,
            f"The photos disagree about {disputed:.0%} of the surface, as they do on mirrors, glass and deep shade. "
            "It was spanned between outlines, and may be dented or filled in. Dull the shine, or add light and photos.",
        )
    facts: dict[str, Any] = {"triangles": len(surface.faces), "guessed_share": guessed}
    if extraction.capped and max_cells < MAX_CELLS:
        facts |= budget.as_limit()
    return surface, facts
