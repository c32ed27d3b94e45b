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

from ..device import Device, most_samples
from ..maths import primitives
from ..maths.lens import write
from ..maths.losses import composite, differentiate
from ..maths.march import march
from ..maths.rmsprop import step_colour, step_density
from ..maths.shading import harmonics, neighbours, scatter, shade
from ..maths.total_variation import smooth_voxel
from ..tables import ONE, Array, Grid, LearningRates, Objective, OptimiserState, Ray, Real, Sample, TvWeights, f32, u32
from . import simd
from .compiling import Compiler, Function, cached_by_source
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
        start = claim(counter, RAY_RUN)
        if start >= len(rays):
            break
        end = min(start + RAY_RUN, len(rays))
        for r in range(start, end + 1):
            for s in range(march(grid, min_weight, rays[r], samples[r % 2]) if r < end else 0):
                for row in neighbours(grid, samples[r % 2, s])[0]:
                    fetch(grid.colours, row)
                    if training:
                        fetch(optimiser.gradient, row)
            if r > start:
                ray, kept = rays[r - 1], samples[(r - 1) % 2]
                basis = harmonics(ray)
                for s in range(int(ray[Ray.SAMPLE_COUNT])):
                    write(kept[s], Sample.COLOUR, shade(grid, basis, kept[s]))
                composite(ray, kept)
                if training:
                    differentiate(grid, objective, ray, kept)
                    for s in range(int(ray[Ray.SAMPLE_COUNT])):
                        scatter(grid, optimiser, basis, kept[s])


def run_smoothing(
    counter: Array, first: int, count: int, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights
) -> None:
    while True:
        start = claim(counter, ITEM_RUN)
        if start >= count:
            break
        for v in range(first + start, first + min(start + ITEM_RUN, count)):
            smooth_voxel(u32(v), grid, optimiser, tv_weights)


def run_descent(counter: Array, listed: Array, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
    while True:
        start = claim(counter, VOXEL_RUN)
        if start >= len(optimiser.touched):
            break
        count = 0
        for v in range(start, min(start + VOXEL_RUN, len(optimiser.touched))):
            listed[u32(count)] = v
            count += optimiser.touched[u32(v)] > 0
        for i in range(-LOOK_AHEAD, count):
            if i + LOOK_AHEAD < count:
                fetch(grid.colours, listed[i + LOOK_AHEAD])
                fetch(optimiser.gradient, listed[i + LOOK_AHEAD])
            if i >= 0:
                step_density(listed[i], grid, optimiser, rates)
                step_colour(listed[i], grid, optimiser, rates)


class Cpu(Device):
    is_card = False
    reserved_bytes = 0.75e9
    rays_at_once = 1 << 16
    batch_scale = 1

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

    def render(self, grid: Grid, min_weight: float, rays: Tensor) -> None:
        marks = np.zeros(0, np.uint8)
        nothing = OptimiserState(np.zeros((0, 0), np.float32), marks, marks, np.zeros(0, np.int32))
        self.forward_backward(grid, nothing, Objective(), min_weight, rays)

    def forward_backward(
        self, grid: Grid, optimiser: OptimiserState, objective: Objective, min_weight: float, rays: Tensor
    ) -> None:
        self.launch(
            kernel(run_rays), lambda: _scratch(grid, min_weight), grid, optimiser, objective, f32(min_weight), rays
        )

    def total_variation_step(
        self, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights, first: int, count: int
    ) -> None:
        self.launch(kernel(run_smoothing), lambda: first, count, grid, optimiser, tv_weights)

    def rmsprop_step(self, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
        self.launch(kernel(run_descent), lambda: np.empty(VOXEL_RUN, np.uint32), grid, optimiser, rates)


def _scratch(grid: Grid, min_weight: float) -> Array:
    return np.empty((2, most_samples(grid, min_weight), Sample.COLUMNS), np.float32)
