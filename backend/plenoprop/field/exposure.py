"""Exposure compensation: a gain for each photo and channel, fitted from the brightness of its training rays."""

from torch import Tensor

from plenoprop_kernels.tables import RaySampler

GAIN_STEP = 0.5  # share of the way to each new estimate
BRIGHTNESS_PSEUDO_COUNT = 5  # holds back a photo that had few rays


def fit_exposures(sampler: RaySampler, log_gains: Tensor, noise_floor: float) -> None:
    """Move `log_gains` towards those at which each photo's rays were as bright as it is. Their mean stays at 0.

    The gains that are applied are shrunk towards 1, all the way if their logs spread no wider than `noise_floor`.
    """
    target, rendered = (sampler.brightness + BRIGHTNESS_PSEUDO_COUNT).split(3, 1)
    log_gains.lerp_((sampler.gains * target / rendered).log(), GAIN_STEP)
    log_gains -= log_gains.mean(0)
    variance = log_gains.square().mean() + 1e-12
    shrinkage = (1 - (noise_floor**2 / variance) ** 2).clamp(min=0)
    sampler.gains[:] = (log_gains * shrinkage).exp()
    sampler.brightness.zero_()
