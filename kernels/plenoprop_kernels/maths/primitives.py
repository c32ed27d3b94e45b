"""The few operations that differ by device, defined here in NumPy. Each driver swaps in its own.

`Lanes` is eight floats side by side: one SIMD register on a CPU, and one float in each of eight threads on a GPU.
"""

from typing import Any

import numpy as np

from ..tables import LANES, Array, Index, Real

Lanes = Any


def pack(values: tuple[Real, ...]) -> Lanes:
    return np.array(values, np.float32)


def total(lanes: Lanes) -> Real:
    return lanes.sum()


def load(table: Array, row: Index, column: int) -> Lanes:
    return table[row, column : column + LANES].copy()


def store(table: Array, row: Index, column: int, lanes: Lanes) -> None:
    table[row, column : column + LANES] = lanes


def accumulate(table: Array, row: Index, column: int, lanes: Lanes) -> None:
    table[row, column : column + LANES] += lanes


def add(table: Array, row: Index, column: int, value: Real) -> None:
    table[row, column] += value
