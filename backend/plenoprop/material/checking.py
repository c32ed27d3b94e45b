"""The material and its light, against photos that neither was fitted to."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import srgb
from ..pictures import psnr
from .paint import DARK, bounded
from .shading import Scene
from .sightings import Sightings

MIN_PSNR = 17.0  # dB
MOST_LOSS = 2.0  # dB, against the photographed colour, which is free to paint in every shadow that the mesh misses
SURE_PSNR = 26.0  # dB: so close a match stands, whatever that one scores
MOST_DRIFT = 0.15
MIN_DRIFT_SAMPLES = 30


class Check(NamedTuple):
    held_out_psnr: float  # of the material under the solved light
    photographed_psnr: float  # of the photographed colour
    light_drift: float  # the error in log radiance that a light of its own for each photo would remove

    @property
    def passed(self) -> bool:
        needed_psnr = min(SURE_PSNR, max(MIN_PSNR, self.photographed_psnr - MOST_LOSS))
        return self.held_out_psnr >= needed_psnr and self.light_drift < MOST_DRIFT


def psnr_against(sightings: Sightings, rendered: Tensor) -> float:
    """In sRGB, after one gain for each photo and channel. It is 0 if no sample is in those photos."""
    rendered = rendered.expand_as(sightings.radiance).clone()
    counted = sightings.weights > 0.5
    for view in sightings.views[counted].unique():
        chosen = counted & (sightings.views == view)
        ratios = (sightings.radiance[:, chosen] + DARK) / (rendered[:, chosen] + DARK)
        rendered[:, chosen] *= ratios.median(1, keepdim=True).values
    pair = torch.stack([rendered, bounded(sightings, rendered)])[..., counted].clamp(0, 1)
    return round(psnr(*srgb.from_linear(pair.cpu().numpy())), 2) if counted.any() else 0.0


def light_drift(scene: Scene, rendered: Tensor) -> float:
    """The median over the photos. A change of light shows as an error that is linear in the normal."""
    sightings = scene.sightings
    errors = ((bounded(sightings, rendered).mean(0) + DARK) / (rendered.mean(0) + DARK)).log().clamp(-1, 1)
    drifts = []
    for view in sightings.views.unique():
        chosen = (sightings.weights > 0.5) & (sightings.views == view)
        if chosen.sum() >= MIN_DRIFT_SAMPLES:
            normals = scene.normals.expand(3, *chosen.shape)[:, chosen].T.cpu().numpy()
            normals = normals - normals.mean(0)
            drifts.append((normals @ np.linalg.lstsq(normals, errors[chosen].cpu().numpy())[0]).std())
    return round(float(np.median(drifts)), 3) if drifts else 0.0


def check_material(scene: Scene, rendered: Tensor, photographed: Tensor) -> Check:
    """The scene has the held-out sightings."""
    sightings = scene.sightings
    return Check(psnr_against(sightings, rendered), psnr_against(sightings, photographed), light_drift(scene, rendered))
