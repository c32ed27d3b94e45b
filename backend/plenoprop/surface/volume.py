"""A truncated signed distance, kept in blocks so that its memory follows the surface."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..geometry import Array

BLOCK, CHUNK = 8, 64  # cells along the side of what is stored, and of what is worked on
OUTSIDE, INSIDE = 0, 1  # the rows that stand for every block that is all 1, or all -1


@dataclass(frozen=True)
class Lattice:
    low: Array
    cell: float
    shape: tuple[int, ...]

    @classmethod
    def filling(cls, low: Array, high: Array, cell: float, multiple: int = 1) -> "Lattice":
        counts = np.ceil(((high - low) / cell + 1) / multiple).astype(int) * multiple
        return cls(low, cell, tuple(counts.tolist()))

    @property
    def high(self) -> Array:
        return self.low + (np.array(self.shape) - 1) * self.cell

    def part(self, first: Array, last: Array) -> "Lattice":
        return Lattice(self.low + first * self.cell, self.cell, tuple((last - first).tolist()))

    def shrunk(self, by: int) -> "Lattice":
        """With a point in the middle of each cube of `by` points a side."""
        return Lattice(self.low + (by - 1) / 2 * self.cell, by * self.cell, tuple(size // by for size in self.shape))

    def points(self, where: Array) -> Array:
        return (self.low + np.argwhere(where) * self.cell).astype(np.float32)

    def axes(self) -> list[Array]:
        """Each coordinate, shaped to broadcast over the lattice."""
        lines = [
            (low + self.cell * np.arange(n)).astype(np.float32) for low, n in zip(self.low, self.shape, strict=True)
        ]
        return list(np.meshgrid(*lines, indexing="ij", sparse=True))

    def along(self, direction: Array, offset: float) -> Array:
        """`direction @ point + offset`, at every point."""
        (x, y, z), (a, b, c) = self.axes(), direction.astype(np.float32)
        return x * a + y * b + (z * c + np.float32(offset))

    def resampled(self, values: Array, onto: "Lattice") -> Array:
        """Values on this lattice, interpolated at another's points."""
        for axis, line in enumerate(onto.axes()):
            row_cells = ((line - np.float32(self.low[axis])) / np.float32(self.cell)).clip(0, self.shape[axis] - 1.001)
            below = row_cells.ravel().astype(int)
            first = values.take(below, axis)
            values = first + (values.take(below + 1, axis) - first) * (row_cells % 1)
        return values

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """The first index of each, and the one past its last."""
        for corner in itertools.product(*(range(0, size, CHUNK) for size in self.shape)):
            yield np.array(corner), np.minimum(np.add(corner, CHUNK), self.shape)


@dataclass
class Volume:
    """From -1 inside to 1 outside. All beyond the lattice is outside."""

    lattice: Lattice
    rows: Array  # for each block, its row in `blocks`
    blocks: Array

    @classmethod
    def build(cls, lattice: Lattice, fill: Callable[[Array, Array], Array]) -> "Volume":
        """`fill` gives the values of one chunk. The lattice's sides are multiples of BLOCK."""
        rows = np.zeros([size // BLOCK for size in lattice.shape], np.int32)
        stored, count = [np.stack([np.full((BLOCK,) * 3, side, np.float32) for side in (1, -1)])], 2
        for first, last in lattice.chunks():
            x, y, z = (last - first) // BLOCK
            cubes = fill(first, last).reshape(x, BLOCK, y, BLOCK, z, BLOCK).transpose(0, 2, 4, 1, 3, 5)
            cubes = cubes.reshape(-1, BLOCK**3).clip(-1, 1).astype(np.float32)
            outside, inside = cubes.min(1) > 0.999, cubes.max(1) < -0.999
            own, mixed = np.where(inside, INSIDE, OUTSIDE), ~(outside | inside)
            own[mixed] = count + np.arange(mixed.sum())
            rows[tuple(map(slice, first // BLOCK, last // BLOCK))] = own.reshape(x, y, z)
            stored.append(cubes[mixed].reshape(-1, BLOCK, BLOCK, BLOCK))
            count += len(stored[-1])
        return cls(lattice, rows, np.concatenate(stored))

    def rows_in(self, first: Array, last: Array) -> Array:
        low, high = first // BLOCK, -(-last // BLOCK)
        within = self.rows[tuple(map(slice, low.clip(0), high))]
        return np.pad(within, np.stack([(-low).clip(0), (high - self.rows.shape).clip(0)], 1))

    def is_plain(self, first: Array, last: Array) -> bool:
        rows = self.rows_in(first, last)
        return bool((rows == OUTSIDE).all() or (rows == INSIDE).all())

    def read(self, first: Array, last: Array) -> Array:
        rows = self.rows_in(first, last)
        values = self.blocks[rows].transpose(0, 3, 1, 4, 2, 5).reshape([BLOCK * count for count in rows.shape])
        return np.ascontiguousarray(values[tuple(map(slice, first % BLOCK, first % BLOCK + last - first))])

    def filtered(self, function: Callable[[Array], Array], halo: int) -> "Volume":
        """`function` looks `halo` cells away at most, and leaves a constant as it is."""

        def fill(first: Array, last: Array) -> Array:
            if self.is_plain(first - halo, last + halo):
                return self.read(first, last)
            return function(self.read(first - halo, last + halo))[(slice(halo, -halo),) * 3]

        return Volume.build(self.lattice, fill)
