"""Split-half validation: a level's relief is kept as far as two separate sets of photos find the same.

Each half of a patch's views gives heights of its own, which the other half's photos never influenced. Where the two
are unrelated, or opposed, the move would make those photos agree less, and the earlier surface stays.
"""

import numpy as np
import torch
from torch import Tensor

from ..geometry import Array
from ..mesh.topology import adjacency, diffused
from .heights import HeightField
from .patches import Partition

BAND_ROUNDS = 5  # of the diffusion that parts fine relief from broad, which are judged apart
BLEND_ROUNDS = 8  # of the diffusion that hides the patches' borders
FULL_AGREEMENT = 0.3  # the correlation between the halves from which all is kept


def validated(field: HeightField, parts: Partition, faces: Array, heights: Tensor, halves: list[Tensor]) -> Tensor:
    """The part of the heights that the halves bear out."""
    patch_count = len(parts.starts) - 1
    corners = parts.labels[faces]
    patch_rings = adjacency(corners[corners[:, 0] != corners[:, 1]], patch_count).sign()
    sizes = field.patches.starts.diff().long()

    def pooled(values: Tensor) -> Array:
        """Summed over each patch and its neighbours."""
        return diffused(patch_rings, np.add.reduceat(values.cpu().numpy(), parts.starts[:-1]), 1)

    def kept(band: Tensor, left: Tensor, right: Tensor) -> Tensor:
        correlation = pooled(left * right) / (pooled(left * left + right * right) / 2 + 1e-12)
        shares = torch.from_numpy((correlation / FULL_AGREEMENT).clip(0, 1)).to(band.device)
        return band * field.diffused(shares.repeat_interleave(sizes), BLEND_ROUNDS)

    wholes = [heights, *halves]
    broad = [field.diffused(whole, BAND_ROUNDS) for whole in wholes]
    fine = [whole - part for whole, part in zip(wholes, broad, strict=True)]
    return kept(*broad) + kept(*fine)
