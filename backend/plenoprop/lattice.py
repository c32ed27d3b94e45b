"""Regular lattices. Ranges of their indices run from `first` up to `last`, which is one past the end."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .geometry import Array

CHUNK = 64  # cells along the side of what is worked on


@dataclass(frozen=True)
class Lattice:
    low: Array  # the position of its first point
    cell: float  # the distance between neighbouring points
    shape: tuple[int, ...]

    @classmethod
    def filling(cls, low: Array, high: Array, cell: float, multiple: int = 1) -> "Lattice":
        """The smallest that covers a box, with each side a multiple of `multiple` points."""
        counts = np.ceil(((high - low) / cell + 1) / multiple).astype(int) * multiple
        return cls(low, cell, tuple(counts.tolist()))

    @property
    def high(self) -> Array:
        return self.low + (np.array(self.shape) - 1) * self.cell

    def part(self, first: Array, last: Array) -> "Lattice":
        return Lattice(self.low + first * self.cell, self.cell, tuple((last - first).tolist()))

    def downsampled(self, factor: int) -> "Lattice":
        """With a point in the middle of each cube of `factor` points a side."""
        low = self.low + (factor - 1) / 2 * self.cell
        return Lattice(low, factor * self.cell, tuple(size // factor for size in self.shape))

    def points(self, mask: Array) -> Array:
        return (self.low + np.argwhere(mask) * self.cell).astype(np.float32)

    def axes(self) -> list[Array]:
        """Each coordinate, shaped to broadcast over the lattice."""
        lines = [
            (low + self.cell * np.arange(size)).astype(np.float32)
            for low, size in zip(self.low, self.shape, strict=True)
        ]
        return list(np.meshgrid(*lines, indexing="ij", sparse=True))

    def along(self, direction: Array, offset: float) -> Array:
        """`direction @ point + offset`, at every point."""
        x, y, z = self.axes()
        a, b, c = direction.astype(np.float32)
        return x * a + y * b + (z * c + np.float32(offset))

    def resampled(self, values: Array, onto: "Lattice") -> Array:
        """Values on this lattice, interpolated trilinearly at another's points."""
        for axis, line in enumerate(onto.axes()):
            coordinates = (line - np.float32(self.low[axis])) / np.float32(self.cell)
            coordinates = coordinates.clip(0, self.shape[axis] - 1.001)
            indices = coordinates.ravel().astype(int)
            below = values.take(indices, axis)
            values = below + (values.take(indices + 1, axis) - below) * (coordinates % 1)
        return values

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """The `first` and `last` of each."""
        for corner in itertools.product(*(range(0, size, CHUNK) for size in self.shape)):
            yield np.array(corner), np.minimum(np.add(corner, CHUNK), self.shape)
