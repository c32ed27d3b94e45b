"""Split-half validation: a level's relief is kept as far as two separate sets of photos find the same.

Each half of a patch's views gives heights that the other half's photos had no part in. Where the two are unrelated,
or opposed, the move would make those photos agree less, and the earlier surface stays.
"""

from torch import Tensor

from .heights import HeightField

BAND_ROUNDS = 5  # of the diffusion that parts fine relief from broad, which are judged apart
BLEND_ROUNDS = 8  # of the diffusion that hides the patches' borders
FULL_AGREEMENT = 0.22  # the correlation between the halves from which all is kept


def validated(field: HeightField, heights: Tensor, halves: list[Tensor]) -> Tensor:
    """The part of the heights that the halves bear out."""

    def kept(band: Tensor, left: Tensor, right: Tensor) -> Tensor:
        correlation = field.pooled(left * right, 1) / (field.pooled(left * left + right * right, 1) / 2 + 1e-12)
        return band * field.blended((correlation / FULL_AGREEMENT).clip(0, 1), BLEND_ROUNDS)

    wholes = [heights, *halves]
    broad = [field.diffused(whole, BAND_ROUNDS) for whole in wholes]
    fine = [whole - part for whole, part in zip(wholes, broad, strict=True)]
    return kept(*broad) + kept(*fine)
