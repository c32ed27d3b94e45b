"""What each sample sees round it: the far environment, or else the prop itself or its floor.

The radiance of those two is taken from the photos, so it holds every bounce, and the prop's shadow on the floor.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device

from ..capture.model import Shot
from ..geometry import Array, fibonacci_sphere, unit
from ..views import to_device
from .microfacets import ROUGHNESSES, lobe_weights
from .samples import Samples

DIRECTIONS = 128
GROUND_CELLS = 40  # along a side
GROUND_RADIUS = 1.6  # of the prop's size
MIN_GROUND_VIEWS = 3
MIN_GROUND_COSINE = 0.15
FINEST_LOBE = 0.08  # GGX's alpha at which the directions still sample a lobe


@dataclass
class Transport:
    directions: Tensor
    cosines: Tensor  # direction, sample: the weight of each in a white diffuse surface's radiance
    open: Tensor  # direction, sample
    nearby: Tensor  # colour, direction, sample: the radiance that comes from those that are not open
    enclosure: Tensor  # for each sample, the share of its diffuse light that comes from the prop itself

    def at(self, rows: Tensor) -> "Transport":
        per_sample = self.cosines, self.open, self.nearby, self.enclosure
        return Transport(self.directions, *(values[..., rows] for values in per_sample))

    def through_lobes(self, level: int, normals: Tensor) -> Tensor:
        """`open` and `nearby`, as a lobe of that roughness round each direction gathers them from above the surface."""
        lobes = lobe_weights(self.directions, self.directions, 1.0, max(FINEST_LOBE, ROUGHNESSES[level] ** 2))
        above = (self.directions.T @ normals > 0).float()
        return lobes @ torch.cat([self.open[None], self.nearby]) / (lobes @ above + 1e-6)


def ground_points(samples: Samples) -> Array:
    """A square lattice on the plane that the prop stands on."""
    centres = GROUND_RADIUS * ((np.arange(GROUND_CELLS) + 0.5) * 2 / GROUND_CELLS - 1)
    x, y = np.meshgrid(centres, centres, indexing="ij")
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, samples.points[:, 2].min())]).astype(np.float32)


def observe_ground(samples: Samples, shot: Shot, radiance: Array, alpha: Array) -> Array:
    """From a picture's values at the `ground_points`, their radiance, or NaN where it does not show them."""
    points = ground_points(samples)
    to_camera = unit(shot.camera.position - points).astype(np.float32)
    shown = (alpha >= 0) & (to_camera[:, 2] > MIN_GROUND_COSINE) & samples.caster.misses(points, to_camera)
    return np.where((shown & (not shot.photo.alpha))[:, None], radiance, np.nan)


def ground_cells(origins: Array, direction: Array, height: float) -> Array:
    """Where rays meet the ground, or -1."""
    reach = (height - origins[:, 2:]) / min(direction[2], -1e-6)
    cells = np.floor((origins[:, :2] + reach * direction[:2] + GROUND_RADIUS) * GROUND_CELLS / (2 * GROUND_RADIUS))
    within = (direction[2] < 0) & ((cells >= 0) & (cells < GROUND_CELLS)).all(1)
    return np.where(within, cells @ [GROUND_CELLS, 1], -1).astype(int)


def trace_transport(device: Device, samples: Samples, radiance: Tensor, ground_views: Array) -> Transport:
    """`radiance` is each sample's, and `ground_views` is what each photo shows at the `ground_points`."""
    count = len(samples.points)
    ground_seen = np.isfinite(ground_views[..., 0]).sum(0) >= MIN_GROUND_VIEWS
    ground = to_device(device, ground_views).nanmedian(0).values.nan_to_num().T
    sources = torch.cat([radiance, ground, torch.zeros_like(ground[:, :1])], 1)
    nothing = sources.shape[1] - 1
    height = samples.points[:, 2].min()

    directions = fibonacci_sphere(DIRECTIONS).astype(np.float32)
    cosines = (directions @ samples.normals.T).clip(0)
    met = np.full((DIRECTIONS, count), nothing)
    for direction, row, facing in zip(directions, met, cosines > 0, strict=True):
        origins = samples.origins[facing]
        cells = ground_cells(origins, direction, height)
        found = np.where((cells >= 0) & ground_seen[cells], count + cells, nothing)
        hits = samples.caster.cast(origins, direction)
        found[hits.hit] = hits.corners[:, 0]
        row[facing] = found
    is_open = ((met == nothing) & (cosines > 0)).astype(np.float32)
    return Transport(
        directions=to_device(device, directions.T.copy()),
        cosines=to_device(device, cosines) * (4 / DIRECTIONS),
        open=to_device(device, is_open),
        nearby=sources[:, to_device(device, met)],
        enclosure=to_device(device, (cosines * (met < count)).sum(0) / cosines.sum(0)),
    )
