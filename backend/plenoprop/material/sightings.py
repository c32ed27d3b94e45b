"""What the photos show of each sample, in linear light.

Tensors have the samples on their last axis, the slots for views before it, and any colour or vector first.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device

from ..geometry import Array, unit
from ..mesh.topology import ring_means
from ..views import to_device
from .pictures import Picture
from .samples import Samples

SLOTS = 22
COSINES = 0.15, 0.5  # of a view, from no weight to the full one
MIN_ALPHA = 0.9


@dataclass
class Sightings:
    views: Tensor
    weights: Tensor  # 0 in an empty slot
    radiance: Tensor  # with the exposure that training found divided out
    clipped: Tensor
    to_camera: Tensor
    contrast: Tensor  # how much the radiance changes from there to the next sample

    def at(self, rows: Tensor) -> "Sightings":
        return Sightings(*(getattr(self, entry.name)[..., rows] for entry in fields(self)))

    def mean(self, values: Tensor) -> Tensor:
        """Over each sample's slots."""
        return (values * self.weights).sum(0) / (self.weights.sum(0) + 1e-9)

    def scaled(self, gains: Tensor) -> "Sightings":
        """By a gain for each colour and view."""
        return replace(self, radiance=self.radiance * gains[:, self.views])

    def only(self, chosen_views: Tensor) -> "Sightings":
        return replace(self, weights=self.weights * chosen_views[self.views])


def view_weights(samples: Samples, to_camera: Array) -> Array:
    """0 where a sample is hidden or beside a hidden one, since another surface bleeds in there."""
    visible = samples.open_towards(to_camera)
    clear = visible & (ring_means(samples.rings, (~visible).astype(np.float32)) == 0)
    cosines = np.einsum("nd,nd->n", samples.normals, to_camera)
    return clear * np.interp(cosines, COSINES, (0, 1)).astype(np.float32)


def sight(samples: Samples, picture: Picture) -> tuple[Array, ...]:
    radiance, alpha, clipped = picture.at(samples.points)
    to_camera = unit(picture.shot.camera.position - samples.points).astype(np.float32)
    weights = view_weights(samples, to_camera) * (alpha > MIN_ALPHA)
    squares = ring_means(samples.rings, radiance**2) - 2 * radiance * ring_means(samples.rings, radiance) + radiance**2
    return weights, np.sqrt(squares.sum(1).clip(0)), radiance, clipped, to_camera


def observe(device: Device, samples: Samples, pictures: list[Picture]) -> Sightings:
    """Where more views see a sample than it has slots, lots are drawn."""
    columns = [sight(samples, picture) for picture in pictures]
    weights, contrast, *per_channel = (to_device(device, np.stack(column)) for column in zip(*columns, strict=True))
    generator = torch.Generator().manual_seed(0)
    lots = weights * (1 + torch.rand(weights.shape, generator=generator).to(device.torch))
    views = lots.topk(min(SLOTS, len(pictures)), 0).indices
    radiance, clipped, to_camera = [
        values.permute(2, 0, 1).gather(1, views.expand(3, -1, -1)) for values in per_channel
    ]
    weights = weights.gather(0, views)
    usual_contrast = contrast.gather(0, views).where(weights > 0, torch.nan).nanmedian(0).values.nan_to_num()
    return Sightings(views, weights, radiance, clipped, to_camera, usual_contrast)
