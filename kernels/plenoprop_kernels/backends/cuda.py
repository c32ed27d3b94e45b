"""The CUDA driver, compiled by numba-cuda-mlir. One launch per pass; eight threads share each sample and each voxel."""

import gc
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from numba_cuda_mlir import cuda
from numba_cuda_mlir.numba_cuda.core import config
from torch import Tensor

from ..device import Device, max_samples
from ..maths import primitives
from ..maths.losses import backward, composite
from ..maths.march import march
from ..maths.rmsprop import step_colour, step_density
from ..maths.shading import harmonics, scatter, shade
from ..maths.total_variation import add_tv_gradient
from ..maths.vectors import write
from ..tables import LANES, Array, Grid, Index, LearningRates, Objective, OptimiserState, Real, Sample, TvWeights, f32
from .compiling import Compiler, Function, cached_by_source

THREADS = 128  # in a block
BLOCKS_PER_PROCESSOR = 16
SAMPLE_POOL = 1 << 23  # samples in flight; a larger batch goes in parts

config.CUDA_LOW_OCCUPANCY_WARNINGS = 0  # the self-test, and the end of a batch, are small launches by design

inlined = cuda.jit(device=True, fastmath=True)


def pack(values: tuple[Real, ...]) -> Real:
    """This thread's lane of `values`, by a tree of selects."""
    lane = cuda.laneid & (LANES - 1)
    of_01 = values[0] if lane == 0 else values[1]
    of_23 = values[2] if lane == 2 else values[3]
    of_45 = values[4] if lane == 4 else values[5]
    of_67 = values[6] if lane == 6 else values[7]
    low = of_01 if lane < 2 else of_23
    high = of_45 if lane < 6 else of_67
    return low if lane < 4 else high


def total(value: Real) -> Real:
    """A butterfly reduction over the eight threads of a group."""
    group = 0xFF << (cuda.laneid & 24)
    value += cuda.shfl_xor_sync(group, value, 4)
    value += cuda.shfl_xor_sync(group, value, 2)
    return value + cuda.shfl_xor_sync(group, value, 1)


def load(table: Array, row: Index, column: int) -> Real:
    return table[row, column + (cuda.laneid & (LANES - 1))]


def store(table: Array, row: Index, column: int, value: Real) -> None:
    table[row, column + (cuda.laneid & (LANES - 1))] = value


def accumulate(table: Array, row: Index, column: int, value: Real) -> None:
    cuda.atomic.add(table, (int(row), column + (cuda.laneid & (LANES - 1))), value)


def add(table: Array, row: Index, column: int, value: Real) -> None:
    cuda.atomic.add(table, (int(row), column), value)


PRIMITIVES: dict[Function, Function] = {
    primitives.pack: pack,
    primitives.total: total,
    primitives.load: load,
    primitives.store: store,
    primitives.accumulate: accumulate,
    primitives.add: add,
}
compiler = Compiler(inlined, {primitive: inlined(function) for primitive, function in PRIMITIVES.items()})
item: Function  # swapped in when `run_each` is compiled


@cache
def kernel(entry: Function, **swapped: Function) -> Any:
    for function in swapped.values():  # the early inliner refuses a call with *arguments; MLIR's own takes it
        late = cuda.jit(device=True, fastmath=True, inline=lambda *call: False)
        compiler.compiled[function] = late(compiler.rebuild(function))
    with cached_by_source(config):
        return cuda.jit(fastmath=True, cache=True)(compiler.rebuild(entry, **swapped))


def run_each(count: int, arguments: Any) -> None:
    i = cuda.grid(1)
    if i < count:
        item(i, *arguments)  # noqa: F821


def march_rays(grid: Grid, min_weight: Real, rays: Array, samples: Array, queue: Array, queued: Array) -> None:
    r = cuda.grid(1)
    if r < rays.shape[0]:
        count = march(grid, min_weight, rays[r], samples[r])
        start = cuda.atomic.add(queued, 0, count)
        for s in range(count):
            queue[start + s, 0] = r
            queue[start + s, 1] = s


def shade_samples(grid: Grid, rays: Array, samples: Array, queue: Array, queued: Array) -> None:
    for i in range(cuda.grid(1) // LANES, queued[0], cuda.gridsize(1) // LANES):
        r, s = queue[i, 0], queue[i, 1]
        colour = shade(grid, harmonics(rays[r]), samples[r, s])
        if cuda.grid(1) % LANES == 0:
            write(samples[r, s], Sample.COLOUR, colour)


def composite_rays(rays: Array, samples: Array) -> None:
    r = cuda.grid(1)
    if r < rays.shape[0]:
        composite(rays[r], samples[r])


def backward_rays(grid: Grid, objective: Objective, rays: Array, samples: Array) -> None:
    r = cuda.grid(1)
    if r < rays.shape[0]:
        composite(rays[r], samples[r])
        backward(grid, objective, rays[r], samples[r])


def scatter_samples(
    grid: Grid, optimiser: OptimiserState, rays: Array, samples: Array, queue: Array, queued: Array
) -> None:
    for i in range(cuda.grid(1) // LANES, queued[0], cuda.gridsize(1) // LANES):
        r, s = queue[i, 0], queue[i, 1]
        scatter(grid, optimiser, harmonics(rays[r]), samples[r, s])


def add_tv_gradients(first: int, count: int, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights) -> None:
    i = cuda.grid(1) // LANES
    if i < count:
        add_tv_gradient(first + i, grid, optimiser, tv_weights)


def step_densities(grid: Grid, optimiser: OptimiserState, rates: LearningRates, rows: Array, queued: Array) -> None:
    for v in range(cuda.grid(1), optimiser.touched.shape[0], cuda.gridsize(1)):
        if optimiser.touched[v] > 0:
            step_density(v, grid, optimiser, rates)
            rows[cuda.atomic.add(queued, 0, 1)] = v


def step_colours(grid: Grid, optimiser: OptimiserState, rates: LearningRates, rows: Array, queued: Array) -> None:
    for i in range(cuda.grid(1) // LANES, queued[0], cuda.gridsize(1) // LANES):
        step_colour(rows[i], grid, optimiser, rates)


class _Marched(NamedTuple):
    """A part of a batch after marching, in the order that the kernels take it."""

    rays: Array
    samples: Array
    queue: Array  # the ray and the slot of each kept sample
    queued: Array  # the queue's length


class Cuda(Device):
    is_card = True
    reserved_bytes = 1.3e9
    rays_at_once = 1 << 20
    batch_scale = 8

    def __init__(self) -> None:
        self.torch = torch.device("cuda")
        card = torch.cuda.get_device_properties()
        self.description = f"CUDA ({card.name})"
        self.resident = card.multi_processor_count * BLOCKS_PER_PROCESSOR * THREADS  # for grid-stride loops
        self.counter = self.zeros(1, dtype=torch.int32)
        self.queued = self.array(self.counter)  # the length of the queue that a pass fills

    def zeros(self, *shape: int, dtype: Any = torch.float32) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.torch)

    def free_memory(self) -> int:
        gc.collect()
        torch.cuda.empty_cache()  # the driver counts what PyTorch has cached as taken
        return torch.cuda.mem_get_info()[0]

    def array(self, tensor: Tensor) -> Any:
        return cuda.as_cuda_array(tensor, sync=False)

    def scratch(self, *shape: int, dtype: Any) -> Any:
        return self.array(torch.empty(shape, dtype=dtype, device=self.torch))

    def launch(self, entry: Function, threads: int, *arguments: Any, **swapped: Function) -> None:
        if threads:
            blocks = (threads + THREADS - 1) // THREADS
            kernel(entry, **swapped)[blocks, THREADS](*arguments)

    def each(self, item: Callable[..., None], count: int, *arguments: Any) -> None:
        self.launch(run_each, count, count, tuple(map(self.bind, arguments)), item=item)

    def march_in_parts(self, grid: Grid, min_weight: float, rays: Tensor) -> Iterator[_Marched]:
        """Marches the rays, part by part, and yields each part."""
        slots = max_samples(grid, min_weight)
        for part in rays.split(SAMPLE_POOL // slots):
            samples = self.scratch(len(part), slots, Sample.COLUMNS, dtype=torch.float32)
            work = _Marched(
                rays=self.array(part),
                samples=samples,
                queue=self.scratch(len(part) * slots, 2, dtype=torch.int32),
                queued=self.queued,
            )
            self.counter.zero_()
            self.launch(march_rays, len(part), grid, f32(min_weight), *work)
            yield work

    def find_depths(self, grid: Grid, rays: Tensor) -> None:
        for _ in self.march_in_parts(self.bind(grid), 1, rays):
            pass

    def render(self, grid: Grid, min_weight: float, rays: Tensor) -> None:
        grid = self.bind(grid)
        for work in self.march_in_parts(grid, min_weight, rays):
            self.launch(shade_samples, self.resident, grid, *work)
            self.launch(composite_rays, len(work.rays), work.rays, work.samples)

    def forward_backward(
        self, grid: Grid, optimiser: OptimiserState, objective: Objective, min_weight: float, rays: Tensor
    ) -> None:
        grid = self.bind(grid)
        optimiser = self.bind(optimiser)
        for work in self.march_in_parts(grid, min_weight, rays):
            self.launch(shade_samples, self.resident, grid, *work)
            self.launch(backward_rays, len(work.rays), grid, objective, work.rays, work.samples)
            self.launch(scatter_samples, self.resident, grid, optimiser, *work)

    def total_variation_step(
        self, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights, first: int, count: int
    ) -> None:
        self.launch(add_tv_gradients, count * LANES, first, count, self.bind(grid), self.bind(optimiser), tv_weights)

    def rmsprop_step(self, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
        rows = self.scratch(len(optimiser.touched), dtype=torch.int32)
        arguments = (self.bind(grid), self.bind(optimiser), rates, rows, self.queued)
        self.counter.zero_()
        self.launch(step_densities, self.resident, *arguments)
        self.launch(step_colours, self.resident, *arguments)
