"""Split-half validation: a level's relief is kept as far as two separate sets of photos find the same.

Each half of a patch's views gives heights that the other half's photos had no part in. Where the two are unrelated,
or opposed, the move would make those photos agree less, and the earlier surface stays.
"""

from torch import Tensor

from ..geometry import Array
from .heights import HeightField

BAND_ROUNDS = 5  # of the diffusion that parts fine relief from broad, which are judged apart
BLEND_ROUNDS = 8  # of the diffusion that hides the patches' borders
# The correlations between the halves from which some is kept, and all. Chance gives a little.
BROAD_AGREEMENTS = 0.0, 0.22
FINE_AGREEMENTS = 0.05, 0.27


def ramp(values: Array, ends: tuple[float, float]) -> Array:
    low, high = ends
    return ((values - low) / (high - low)).clip(0, 1)


def validated(field: HeightField, heights: Tensor, halves: list[Tensor]) -> Tensor:
    """The part of the heights that the halves bear out."""

    def kept(bands: list[Tensor], agreements: tuple[float, float]) -> Tensor:
        band, left, right = bands
        correlation = field.pooled(left * right, 1) / (field.pooled(left * left + right * right, 1) / 2 + 1e-12)
        return band * field.blended(ramp(correlation, agreements), BLEND_ROUNDS)

    wholes = [heights, *halves]
    broad = [field.diffused(whole, BAND_ROUNDS) for whole in wholes]
    fine = [whole - part for whole, part in zip(wholes, broad, strict=True)]
    return kept(broad, BROAD_AGREEMENTS) + kept(fine, FINE_AGREEMENTS)
