"""Threads claim runs of work from a counter, and take each ray through every stage while its voxels are in cache."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
import psutil
import torch
from torch import Tensor

from ..compiling import Compiler, Function, cached_by_source
from ..device import Device, most_samples
from ..layout import ONE, Array, Grid, Learning, Objective, Rates, Ray, Real, Sample, Variation, f32, u32
from ..maths import primitives
from ..maths.descent import step_colour, step_density
from ..maths.lens import write
from ..maths.losses import composite, differentiate
from ..maths.march import march
from ..maths.shading import harmonics, neighbours, scatter, shade
from ..maths.variation import smooth_voxel
from . import simd
from .simd import CACHE_LINE, claim, prefetch

RAY_RUN, ITEM_RUN, VOXEL_RUN = 32, 256, 4096
LOOK_AHEAD = 8  # voxels between a prefetch and its use

# Without _nrt=False, every array view and tuple is reference-counted, which halves the speed.
OPTIONS = {"fastmath": True, "error_model": "numpy", "_nrt": False}
inlined = numba.njit(forceinline=True, **OPTIONS)
compiler = Compiler(inlined, {**simd.INTRINSICS, primitives.accumulate: inlined(simd.accumulate)})
item: Function  # swapped in when `run_each` is compiled


@cache
def kernel(entry: Function, **swapped: Function) -> Any:
    with cached_by_source(numba.config):
        return numba.njit(nogil=True, cache=True, **OPTIONS)(compiler.rebuild(entry, **swapped))


@inlined
def fetch(table: Array, row: int) -> None:
    prefetch(table, row, 0)
    prefetch(table, row, CACHE_LINE)


def run_each(counter: Array, count: int, arguments: Any) -> None:
    while True:
        start = claim(counter, ITEM_RUN)
        if start >= count:
            break
        for i in range(start, min(start + ITEM_RUN, count)):
            item(i, *arguments)  # noqa: F821


def run_depths(counter: Array, samples: Array, grid: Grid, rays: Array) -> None:
    while True:
        start = claim(counter, ITEM_RUN)
        if start >= len(rays):
            break
        for r in range(start, min(start + ITEM_RUN, len(rays))):
            march(grid, ONE, rays[r], samples[0])


def run_rays(
    counter: Array, samples: Array, grid: Grid, learning: Learning, objective: Objective, quantum: Real, rays: Array
) -> None:
    """Each ray is marched one turn before it is shaded, which gives its voxels time to arrive from memory."""
    training = len(learning.gradient) > 0
    while True:
        start = claim(counter, RAY_RUN)
        if start >= len(rays):
            break
        end = min(start + RAY_RUN, len(rays))
        for r in range(start, end + 1):
            for s in range(march(grid, quantum, rays[r], samples[r % 2]) if r < end else 0):
                for row in neighbours(grid, samples[r % 2, s])[0]:
                    fetch(grid.colours, row)
                    if training:
                        fetch(learning.gradient, row)
            if r > start:
                ray, kept = rays[r - 1], samples[(r - 1) % 2]
                basis = harmonics(ray)
                for s in range(int(ray[Ray.KEPT])):
                    write(kept[s], Sample.COLOUR, shade(grid, basis, kept[s]))
                composite(ray, kept)
                if training:
                    differentiate(grid, objective, ray, kept)
                    for s in range(int(ray[Ray.KEPT])):
                        scatter(grid, learning, basis, kept[s])


def run_smoothing(counter: Array, first: int, count: int, grid: Grid, learning: Learning, variation: Variation) -> None:
    while True:
        start = claim(counter, ITEM_RUN)
        if start >= count:
            break
        for v in range(first + start, first + min(start + ITEM_RUN, count)):
            smooth_voxel(u32(v), grid, learning, variation)


def run_descent(counter: Array, listed: Array, grid: Grid, learning: Learning, rates: Rates) -> None:
    while True:
        start = claim(counter, VOXEL_RUN)
        if start >= len(learning.touched):
            break
        count = 0
        for v in range(start, min(start + VOXEL_RUN, len(learning.touched))):
            listed[u32(count)] = v
            count += learning.touched[u32(v)] > 0
        for i in range(-LOOK_AHEAD, count):
            if i + LOOK_AHEAD < count:
                fetch(grid.colours, listed[i + LOOK_AHEAD])
                fetch(learning.gradient, listed[i + LOOK_AHEAD])
            if i >= 0:
                step_density(listed[i], grid, learning, rates)
                step_colour(listed[i], grid, learning, rates)


class Cpu(Device):
    def __init__(self, excuse: str = "", threads: int = numba.config.NUMBA_NUM_THREADS) -> None:
        self.torch, self.threads = torch.device("cpu"), threads
        self.description = f"the CPU ({threads} threads)" + (f", because {excuse}" if excuse else "")
        self.pool = ThreadPoolExecutor(threads, "kernel")

    def zeros(self, *shape: int, dtype: Any = torch.float32) -> Tensor:
        # NumPy asks for huge pages, and PyTorch does not. The offset starts each row on a cache line.
        size = math.prod(shape) * dtype.itemsize
        memory = np.zeros(size + 128, np.uint8)
        offset = -memory.ctypes.data % 128
        return torch.from_numpy(memory[offset : offset + size]).view(dtype).view(shape)

    def free_memory(self) -> int:
        return int(psutil.virtual_memory().available)

    def array(self, tensor: Tensor) -> Any:
        return tensor.numpy()

    def launch(self, compiled: Function, own: Callable[[], Any], *shared: Any) -> None:
        """Run a kernel on every thread. `own` makes the argument that each has to itself."""
        counter, bound = np.zeros(1, np.int64), [self.bind(value) for value in shared]
        others = [self.pool.submit(compiled, counter, own(), *bound) for _ in range(self.threads - 1)]
        compiled(counter, own(), *bound)
        for other in others:
            if not other.cancel():
                other.result()

    def each(self, item: Callable[..., None], count: int, *arguments: Any) -> None:
        self.launch(kernel(run_each, item=item), lambda: count, tuple(map(self.bind, arguments)))

    def find_depths(self, grid: Grid, rays: Tensor) -> None:
        self.launch(kernel(run_depths), lambda: _scratch(grid, 1), grid, rays)

    def render(self, grid: Grid, quantum: float, rays: Tensor) -> None:
        marks = np.zeros(0, np.uint8)
        nothing = Learning(np.zeros((0, 0), np.float32), marks, marks, np.zeros(0, np.int32))
        self.learn(grid, nothing, Objective(), quantum, rays)

    def learn(self, grid: Grid, learning: Learning, objective: Objective, quantum: float, rays: Tensor) -> None:
        self.launch(kernel(run_rays), lambda: _scratch(grid, quantum), grid, learning, objective, f32(quantum), rays)

    def smooth(self, grid: Grid, learning: Learning, variation: Variation, first: int, count: int) -> None:
        self.launch(kernel(run_smoothing), lambda: first, count, grid, learning, variation)

    def descend(self, grid: Grid, learning: Learning, rates: Rates) -> None:
        self.launch(kernel(run_descent), lambda: np.empty(VOXEL_RUN, np.uint32), grid, learning, rates)


def _scratch(grid: Grid, quantum: float) -> Array:
    return np.empty((2, most_samples(grid, quantum), Sample.COLUMNS), np.float32)
