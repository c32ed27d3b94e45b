"""Which pixels training looks at: inverse-CDF sampling of tiles by an error map, and rays through sparse points."""

import math

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import TILE, RaySampler

from ..capture.model import Solve
from ..geometry import Array, Camera, scale_of

CDF_ENTRIES = 1 << 18
INITIAL_ERROR = 0.3
ERROR_FLOOR = 0.1  # of the mean error: the least chance that a tile has
ERROR_CEILING = 4.0  # of the mean error
MIN_TRACK_LENGTH = 3  # photos that must agree on a point before the field is held to it


def tile_counts(camera: Camera) -> tuple[int, int]:
    """Columns and rows."""
    return math.ceil(camera.lens.width / TILE), math.ceil(camera.lens.height / TILE)


def list_sparse_depths(solve: Solve, names: list[str], cameras: list[Camera], field_from_solve: Array) -> Array:
    """Each observation of a sparse point, as photo, x, y and distance in the field's units."""
    no_tracks = np.zeros(0, int)
    track_lengths = np.bincount(np.concatenate([no_tracks, *solve.track_ids.values()]), minlength=len(solve.points))
    observations = [np.zeros((0, 4))]
    for number, (name, resized) in enumerate(zip(names, cameras, strict=True)):
        camera = Camera(resized.lens, solve.cameras[name].pose)
        track_ids = solve.track_ids.get(name, no_tracks)
        points = solve.points[track_ids[track_lengths[track_ids] >= MIN_TRACK_LENGTH]]
        pixels, depths = camera.project(points)
        distances = np.linalg.norm(points - camera.position, axis=1) * scale_of(field_from_solve)
        inside = camera.in_frustum(pixels, depths) & camera.in_frustum(pixels + 0.5, depths)
        observations.append(np.column_stack([np.full(len(points), number), pixels, distances])[inside])
    return np.concatenate(observations).astype(np.float32)


def list_tiles(cameras: list[Camera]) -> Array:
    """Each tile as photo, left and top."""
    tiles = []
    for number, camera in enumerate(cameras):
        columns, rows = tile_counts(camera)
        row, column = np.divmod(np.arange(columns * rows), columns)
        tiles.append(np.column_stack([np.full(len(row), number), column * TILE, row * TILE]).astype(np.int32))
    return np.concatenate(tiles)


def make_sampler(
    device: Device, cameras: list[Camera], sparse_depths: Array, max_rays: int, backdrop: Array | None = None
) -> RaySampler:
    tiles = torch.from_numpy(list_tiles(cameras)).to(device.torch)
    backdrop_colour = [-1.0] * 3 if backdrop is None else backdrop / 255
    return RaySampler(
        inverse_cdf=device.zeros(CDF_ENTRIES, dtype=torch.int32),
        tiles=tiles,
        error_map=device.zeros(len(tiles)).fill_(INITIAL_ERROR),
        sparse_depths=torch.from_numpy(sparse_depths).to(device.torch),
        gains=device.zeros(len(cameras), 3).fill_(1),
        brightness=device.zeros(len(cameras), 6),
        backdrop=torch.tensor(backdrop_colour, dtype=torch.float32, device=device.torch),
        sources=device.zeros(max_rays, 2, dtype=torch.int32),
    )


def rebuild_inverse_cdf(sampler: RaySampler, importance: Tensor, offset: float) -> None:
    """Give each tile entries in proportion to its importance and recent error.

    This is systematic resampling, and `offset`, from 0 to 1, shifts its strata.
    """
    mean_error = (sampler.error_map * importance).sum() / importance.sum() + 1e-9
    relative_error = (sampler.error_map / mean_error).clamp(ERROR_FLOOR, ERROR_CEILING)
    cdf = (importance * relative_error).double().cumsum(0)
    ends = (cdf * (CDF_ENTRIES / cdf[-1]) + offset).long().clamp(max=CDF_ENTRIES)
    ends[-1] = CDF_ENTRIES
    counts = ends.diff(prepend=ends.new_zeros(1))
    sampler.inverse_cdf[:] = torch.repeat_interleave(counts, output_size=CDF_ENTRIES)
