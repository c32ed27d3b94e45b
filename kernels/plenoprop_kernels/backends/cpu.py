"""The CPU driver, compiled by Numba.

Threads claim chunks of work from an atomic counter, and take each ray through every pass while its voxels are in cache.
"""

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

from ..device import Device, max_samples
from ..maths import primitives
from ..maths.losses import backward, composite
from ..maths.march import march
from ..maths.rmsprop import step_colour, step_density
from ..maths.shading import harmonics, neighbours, scatter, shade
from ..maths.total_variation import add_tv_gradient
from ..maths.vectors import write
from ..tables import ONE, Array, Grid, LearningRates, Objective, OptimiserState, Ray, Real, Sample, TvWeights, f32, u32
from . import simd
from .compiling import Compiler, Function, cached_by_source
from .simd import CACHE_LINE, claim, prefetch

# How much a thread claims at once.
RAY_CHUNK = 32
ITEM_CHUNK = 256
VOXEL_CHUNK = 4096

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
def prefetch_row(table: Array, row: int) -> None:
    prefetch(table, row, 0)
    prefetch(table, row, CACHE_LINE)


def run_each(counter: Array, count: int, arguments: Any) -> None:
    while True:
        start = claim(counter, ITEM_CHUNK)
        if start >= count:
            break
        for i in range(start, min(start + ITEM_CHUNK, count)):
            item(i, *arguments)  # noqa: F821


def run_depths(counter: Array, samples: Array, grid: Grid, rays: Array) -> None:
    while True:
        start = claim(counter, ITEM_CHUNK)
        if start >= len(rays):
            break
        for r in range(start, min(start + ITEM_CHUNK, len(rays))):
            march(grid, ONE, rays[r], samples[0])


def run_rays(
    counter: Array,
    samples: Array,
    grid: Grid,
    optimiser: OptimiserState,
    objective: Objective,
    min_weight: Real,
    rays: Array,
) -> None:
    """Each ray is marched one turn before it is shaded, which gives its voxels time to arrive from memory."""
    training = len(optimiser.gradient) > 0
    while True:
        start = claim(counter, RAY_CHUNK)
        if start >= len(rays):
            break
        end = min(start + RAY_CHUNK, len(rays))
        for r in range(start, end + 1):
            count = march(grid, min_weight, rays[r], samples[r % 2]) if r < end else 0
            for s in range(count):
                for row in neighbours(grid, samples[r % 2, s])[0]:
                    prefetch_row(grid.colours, row)
                    if training:
                        prefetch_row(optimiser.gradient, row)
            if r > start:
                ray = rays[r - 1]
                kept = samples[(r - 1) % 2]
                basis = harmonics(ray)
                for s in range(int(ray[Ray.SAMPLE_COUNT])):
                    write(kept[s], Sample.COLOUR, shade(grid, basis, kept[s]))
                composite(ray, kept)
                if training:
                    backward(grid, objective, ray, kept)
                    for s in range(int(ray[Ray.SAMPLE_COUNT])):
                        scatter(grid, optimiser, basis, kept[s])


def run_total_variation(
    counter: Array, first: int, count: int, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights
) -> None:
    while True:
        start = claim(counter, ITEM_CHUNK)
        if start >= count:
            break
        for v in range(first + start, first + min(start + ITEM_CHUNK, count)):
            add_tv_gradient(u32(v), grid, optimiser, tv_weights)


def run_rmsprop(counter: Array, rows: Array, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
    while True:
        start = claim(counter, VOXEL_CHUNK)
        if start >= len(optimiser.touched):
            break
        count = 0
        for v in range(start, min(start + VOXEL_CHUNK, len(optimiser.touched))):
            rows[u32(count)] = v
            count += optimiser.touched[u32(v)] > 0  # with no branch: an untouched row is overwritten by the next
        for i in range(-LOOK_AHEAD, count):
            if i + LOOK_AHEAD < count:
                prefetch_row(grid.colours, rows[i + LOOK_AHEAD])
                prefetch_row(optimiser.gradient, rows[i + LOOK_AHEAD])
            if i >= 0:
                step_density(rows[i], grid, optimiser, rates)
                step_colour(rows[i], grid, optimiser, rates)


class Cpu(Device):
    is_card = False
    reserved_bytes = 0.75e9
    rays_at_once = 1 << 16
    batch_scale = 1

    def __init__(self, fallback_reason: str = "", threads: int = numba.config.NUMBA_NUM_THREADS) -> None:
        self.torch = torch.device("cpu")
        self.threads = threads
        self.description = f"the CPU ({threads} threads)"
        if fallback_reason:
            self.description += f", because {fallback_reason}"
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

    def launch(self, compiled: Function, per_thread: Callable[[], Any], *shared: Any) -> None:
        """Run a kernel on every thread. `per_thread` makes the argument that each has to itself."""
        counter = np.zeros(1, np.int64)
        bound = [self.bind(value) for value in shared]
        futures = [self.pool.submit(compiled, counter, per_thread(), *bound) for _ in range(self.threads - 1)]
        compiled(counter, per_thread(), *bound)
        for future in futures:
            if not future.cancel():
                future.result()

    def each(self, item: Callable[..., None], count: int, *arguments: Any) -> None:
        self.launch(kernel(run_each, item=item), lambda: count, tuple(map(self.bind, arguments)))

    def find_depths(self, grid: Grid, rays: Tensor) -> None:
        self.launch(kernel(run_depths), lambda: _sample_buffers(grid, 1), grid, rays)

    def render(self, grid: Grid, min_weight: float, rays: Tensor) -> None:
        no_weights = np.zeros(0, np.uint8)
        no_optimiser = OptimiserState(np.zeros((0, 0), np.float32), no_weights, no_weights, np.zeros(0, np.int32))
        self.forward_backward(grid, no_optimiser, Objective(), min_weight, rays)

    def forward_backward(
        self, grid: Grid, optimiser: OptimiserState, objective: Objective, min_weight: float, rays: Tensor
    ) -> None:
        self.launch(
            kernel(run_rays),
            lambda: _sample_buffers(grid, min_weight),
            grid,
            optimiser,
            objective,
            f32(min_weight),
            rays,
        )

    def total_variation_step(
        self, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights, first: int, count: int
    ) -> None:
        self.launch(kernel(run_total_variation), lambda: first, count, grid, optimiser, tv_weights)

    def rmsprop_step(self, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
        self.launch(kernel(run_rmsprop), lambda: np.empty(VOXEL_CHUNK, np.uint32), grid, optimiser, rates)


def _sample_buffers(grid: Grid, min_weight: float) -> Array:
    """Room for the samples of two rays: one that is being marched, and one that is being shaded."""
    return np.empty((2, max_samples(grid, min_weight), Sample.COLUMNS), np.float32)
