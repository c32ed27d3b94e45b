"""The sRGB transfer function, of IEC 61966-2-1. Values run from 0 to 1."""

import numpy as np

from .geometry import Array

EXPONENT = 2.4
GAMMA = 2.2  # of the power law that is nearest to the whole curve
TOE_SLOPE = 12.92
TOE_END = 0.0031308  # in linear light


def to_linear(encoded: Array) -> Array:
    return np.where(encoded < TOE_SLOPE * TOE_END, encoded / TOE_SLOPE, ((encoded + 0.055) / 1.055) ** EXPONENT)


def from_linear(light: Array) -> Array:
    return np.where(light < TOE_END, TOE_SLOPE * light, 1.055 * light ** (1 / EXPONENT) - 0.055)
