"""The surface stage: find the prop on a coarse lattice, then fuse and mesh it on a fine one."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from ..field.model import Field
from ..geometry import Array, Camera, fit_within, frame_at, scale_of, spread_out, transform
from ..poses.setting import Setting, aimed_clump, survey
from ..progress import Meter
from .carving import beside_supports, clearance, close_against, drop_strays, find_prop, runs_on, within_hull
from .fusion import Lattice, fuse, render_depths

MOST_VIEWS = 100
SURVEY_PIXELS = 96
SEARCH_REACH, SEARCH_CELL = 1.4, 0.025  # in the stage frame
CELL, BAND, RAY_SPACING = 0.9, 3.0, 1.0  # in the field's voxels
BLUR = 0.9  # cells
MOST_CELLS = 60_000_000
JOINED = (
    "The prop runs into its surroundings, so it was cut out roughly and may have some of them on it. "
    "Stand it clear of walls and photograph all its sides, or give masks."
)


@dataclass
class Surface:
    """A closed mesh in the solve's frame."""

    vertices: Array
    faces: Array
    cell: float
    stage_from_solve: Array  # upright


def survey_field(field: Field, cameras: list[Camera], points: Array) -> Setting:
    """The field's own depth shows plain floors and props, which the sparse points miss. But those are the surer."""
    small = [camera.resized(*fit_within((camera.lens.width, camera.lens.height), SURVEY_PIXELS)) for camera in cameras]
    cloud = np.concatenate([field.hits(camera).reshape(-1, 3) for camera in small])
    cloud = transform(np.linalg.inv(field.field_from_solve), cloud[np.isfinite(cloud[:, 0])])
    return survey(cameras, cloud, masked=not field.grid.space.zoom, surer=points)


def search(
    field: Field, cameras: list[Camera], setting: Setting, points: Array, meter: Meter
) -> tuple[Lattice, Array, Array]:
    """A coarse lattice, the signed distances on it, and which of its cells hold the prop."""
    lattice = Lattice.filling(np.full(3, -SEARCH_REACH), np.full(3, SEARCH_REACH), SEARCH_CELL)
    depths = render_depths(field, cameras, setting.stage_from_solve, lattice, 0.6 * SEARCH_CELL, meter)
    x, y, z = lattice.axes()
    within = x * x + y * y + z * z < (SEARCH_REACH - SEARCH_CELL) ** 2
    if setting.floor:
        within &= z > setting.floor.point[2] - SEARCH_CELL
    distances, framed = np.ones(lattice.shape, np.float32), np.zeros(lattice.shape, np.float32)
    distances[within], framed[within] = fuse(field.device, depths, lattice.points(within), 2 * SEARCH_CELL)
    prop = find_prop(distances, framed, lattice, setting)
    if runs_on(prop, lattice, SEARCH_REACH):  # plain walls have no sparse points, so those still show where it ends
        meter.caution(JOINED)
        prop &= within_hull(lattice, aimed_clump(setting, transform(setting.stage_from_solve, points)))
    return lattice, distances, prop


def looked_up(values: Array, coarse: Lattice, fine: Lattice) -> Array:
    """The nearest coarse value to each fine point."""
    for axis, line in enumerate(fine.axes()):
        values = values.take(np.round((line.ravel() - coarse.low[axis]) / coarse.cell).astype(int), axis, mode="clip")
    return values


def extract_surface(field: Field, cameras: list[Camera], points: Array, meter: Meter) -> Surface:
    cameras = [cameras[number] for number in spread_out(np.array([camera.position for camera in cameras]), MOST_VIEWS)]
    setting = survey_field(field, cameras, points)
    coarse, rough, prop = search(field, cameras, setting, points, meter.part(0.05, 0.25, "finding the prop"))

    voxel = field.grain * scale_of(setting.stage_from_solve)
    down = max([clearance(support, 1.5 * coarse.cell) for support in setting.supports], default=0)
    allowed = ndimage.maximum_filter(prop, 2 * max(3, int(down / coarse.cell) + 2) + 1)
    low, high = (bound(coarse.points(allowed), axis=0) for bound in (np.min, np.max))
    cell = max(CELL * voxel, float(np.prod(high - low) / MOST_CELLS) ** (1 / 3))
    fine, band = Lattice.filling(low - cell, high + cell, cell), BAND * voxel
    depths = render_depths(
        field, cameras, setting.stage_from_solve, fine, RAY_SPACING * voxel, meter.part(0.3, 0.7, "rendering depth")
    )

    meter.part(0.7, 0.85, "fusing depth")
    deep = ndimage.maximum_filter(rough, 3) < -0.99
    distances = np.where(looked_up(deep & allowed, coarse, fine), np.float32(-1), np.float32(1))
    unsure = looked_up(allowed & ~deep & (ndimage.minimum_filter(rough, 3) < 0.95), coarse, fine)
    distances[unsure] = fuse(field.device, depths, fine.points(unsure), band)[0]

    meter.part(0.85, 1, "meshing")
    edge = looked_up(ndimage.gaussian_filter(allowed.astype(np.float32), 1), coarse, fine)
    edge = ndimage.uniform_filter(edge, round(coarse.cell / cell) | 1)  # where the prop is cut, it is cut smoothly
    distances = ndimage.gaussian_filter(np.maximum(distances, 5 - 6 * edge), BLUR).clip(max=1)
    close_against(distances, fine, setting, voxel, band)
    distances = np.pad(distances, 1, constant_values=1)
    drop_strays(distances, np.pad(beside_supports(fine, setting, voxel), 1))
    distances[np.abs(distances) < 1e-3] = 1e-3  # a vertex on a lattice point would be made several times over
    vertices, faces, _, _ = marching_cubes(distances, 0)
    solve_from_cells = np.linalg.inv(frame_at(fine.low - cell, 1 / cell) @ setting.stage_from_solve)
    return Surface(transform(solve_from_cells, vertices), faces, scale_of(solve_from_cells), setting.stage_from_solve)
