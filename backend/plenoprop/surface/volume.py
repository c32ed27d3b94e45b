"""A block-sparse TSDF, whose memory follows the surface."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..geometry import Array
from ..lattice import Lattice

BLOCK = 8  # cells along the side of what is stored
OUTSIDE = 0  # the row that stands for every block that is all 1
INSIDE = 1  # the row that stands for every block that is all -1
SATURATED = 0.999  # values of a greater magnitude count as 1 or -1


def slices(first: Array, last: Array) -> tuple[slice, ...]:
    return tuple(map(slice, first, last))


def without_halo(values: Array, halo: int) -> Array:
    """Less `halo` cells on each of its six sides."""
    return values[halo:-halo, halo:-halo, halo:-halo]


def pieces(solid: Array) -> tuple[Array, Array]:
    """Each cell's connected component, and their sizes. Empty space is number 0, of no size."""
    labels = ndimage.label(solid, np.ones((3, 3, 3)))[0]
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return labels, sizes


@dataclass
class Volume:
    """A TSDF, from -1 inside to 1 outside. All beyond the lattice is outside."""

    lattice: Lattice
    rows: Array  # for each block, its row in `blocks`
    blocks: Array

    @classmethod
    def build(cls, lattice: Lattice, fill: Callable[[Array, Array], Array]) -> "Volume":
        """`fill(first, last)` gives the values of one chunk. The lattice's sides are multiples of BLOCK."""
        rows = np.zeros([size // BLOCK for size in lattice.shape], np.int32)
        uniform_blocks = np.stack([np.full((BLOCK, BLOCK, BLOCK), sign, np.float32) for sign in (1, -1)])
        stored = [uniform_blocks]
        row_count = len(uniform_blocks)
        for first, last in lattice.chunks():
            x, y, z = (last - first) // BLOCK
            blocks = fill(first, last).reshape(x, BLOCK, y, BLOCK, z, BLOCK).transpose(0, 2, 4, 1, 3, 5)
            blocks = blocks.reshape(-1, BLOCK**3).clip(-1, 1).astype(np.float32)
            outside = blocks.min(1) > SATURATED
            inside = blocks.max(1) < -SATURATED
            mixed = ~(outside | inside)
            chunk_rows = np.where(inside, INSIDE, OUTSIDE)
            chunk_rows[mixed] = row_count + np.arange(mixed.sum())
            rows[slices(first // BLOCK, last // BLOCK)] = chunk_rows.reshape(x, y, z)
            stored.append(blocks[mixed].reshape(-1, BLOCK, BLOCK, BLOCK))
            row_count += len(stored[-1])
        return cls(lattice, rows, np.concatenate(stored))

    def rows_in(self, first: Array, last: Array) -> Array:
        """The rows of the blocks that a range overlaps. It may reach beyond the lattice."""
        low = first // BLOCK
        high = -(-last // BLOCK)  # rounded up
        padding = np.stack([(-low).clip(0), (high - self.rows.shape).clip(0)], 1)
        return np.pad(self.rows[slices(low.clip(0), high)], padding, constant_values=OUTSIDE)

    def is_uniform(self, first: Array, last: Array) -> bool:
        rows = self.rows_in(first, last)
        return bool((rows == OUTSIDE).all() or (rows == INSIDE).all())

    def read(self, first: Array, last: Array) -> Array:
        rows = self.rows_in(first, last)
        values = self.blocks[rows].transpose(0, 3, 1, 4, 2, 5).reshape([BLOCK * count for count in rows.shape])
        offset = first % BLOCK
        return np.ascontiguousarray(values[slices(offset, offset + last - first)])

    def filtered(self, function: Callable[[Array], Array], halo: int) -> "Volume":
        """`function` looks `halo` cells away at most, and leaves a constant as it is."""

        def fill(first: Array, last: Array) -> Array:
            if self.is_uniform(first - halo, last + halo):
                return self.read(first, last)
            return without_halo(function(self.read(first - halo, last + halo)), halo)

        return Volume.build(self.lattice, fill)
