"""Which pixels training looks at, and each photo's exposure."""

import math

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import TILE, RaySampler

from ..capture.model import Solve
from ..geometry import Array, Camera, scale_of

CDF_ENTRIES = 1 << 18
ERROR_FLOOR = 0.1  # of the mean error: the least chance that a tile has
ERROR_CEILING = 4.0
GAIN_STEP = 0.5
TRUSTED_TRACK = 3  # photos that must agree on a point before the field is held to it


def tile_counts(camera: Camera) -> tuple[int, int]:
    return math.ceil(camera.lens.width / TILE), math.ceil(camera.lens.height / TILE)


def list_sparse_depths(solve: Solve, names: list[str], cameras: list[Camera], field_from_solve: Array) -> Array:
    """Each sighting of a sparse point, as photo, x, y and distance in the field's units."""
    rows = [np.zeros((0, 4))]
    tracks = np.bincount(np.concatenate([np.zeros(0, int), *solve.track_ids.values()]), minlength=len(solve.points))
    for number, (name, sized) in enumerate(zip(names, cameras, strict=True)):
        camera = Camera(sized.lens, solve.cameras[name].pose)
        seen = solve.track_ids.get(name, np.zeros(0, int))
        points = solve.points[seen[tracks[seen] >= TRUSTED_TRACK]]
        pixels, depths = camera.project(points)
        distances = np.linalg.norm(points - camera.position, axis=1) * scale_of(field_from_solve)
        inside = camera.holds(pixels, depths) & camera.holds(pixels + 0.5, depths)
        rows.append(np.column_stack([np.full(len(points), number), pixels, distances])[inside])
    return np.concatenate(rows).astype(np.float32)


def make_sampler(
    device: Device, cameras: list[Camera], sparse_depths: Array, most_rays: int, backdrop: Array | None = None
) -> RaySampler:
    parts = []
    for number, (across, down) in enumerate(map(tile_counts, cameras)):
        top, left = np.divmod(np.arange(across * down), across)
        parts.append(np.column_stack([np.full(len(top), number), left * TILE, top * TILE]).astype(np.int32))
    tiles = torch.from_numpy(np.concatenate(parts)).to(device.torch)
    return RaySampler(
        inverse_cdf=device.zeros(CDF_ENTRIES, dtype=torch.int32),
        tiles=tiles,
        error_map=device.zeros(len(tiles)).fill_(0.3),
        sparse_depths=torch.from_numpy(sparse_depths).to(device.torch),
        gains=device.zeros(len(cameras), 3).fill_(1),
        brightness=device.zeros(len(cameras), 6),
        backdrop=torch.tensor(
            [-1.0] * 3 if backdrop is None else backdrop / 255, dtype=torch.float32, device=device.torch
        ),
        sources=device.zeros(most_rays, 2, dtype=torch.int32),
    )


def rebuild_inverse_cdf(sampler: RaySampler, importance: Tensor, offset: float) -> None:
    """Share the tickets out by each tile's interest and recent error."""
    mean = (sampler.error_map * importance).sum() / importance.sum() + 1e-9
    chances = (importance * (sampler.error_map / mean).clamp(ERROR_FLOOR, ERROR_CEILING)).double().cumsum(0)
    ends = (chances * (CDF_ENTRIES / chances[-1]) + offset).long().clamp(max=CDF_ENTRIES)
    ends[-1] = CDF_ENTRIES
    sampler.inverse_cdf[:] = torch.repeat_interleave(ends.diff(prepend=ends.new_zeros(1)), output_size=CDF_ENTRIES)


def fit_exposures(sampler: RaySampler, logs: Tensor, sheen: float) -> None:
    """Move `logs` towards the log gains at which each photo's rays were as bright as it is. The mean stays at 0.

    Gains are shrunk towards 1, all the way if their logs spread no wider than `sheen`.
    """
    wanted, rendered = (sampler.brightness + 5).split(3, 1)  # the constant holds back a photo that had few rays
    logs.lerp_((sampler.gains * wanted / rendered).log(), GAIN_STEP)
    logs -= logs.mean(0)
    sampler.gains[:] = (logs * (1 - (sheen**2 / (logs.square().mean() + 1e-12)) ** 2).clamp(min=0)).exp()
    sampler.brightness.zero_()
