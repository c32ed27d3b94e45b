"""The interface that every backend offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, float32

from .tables import STRIDE, Grid, LearningRates, Objective, OptimiserState, TvWeights


class Device(ABC):
    """Runs kernels on tensors that live on `self.torch`."""

    torch: torch.device
    description: str
    is_card: bool
    reserved_bytes: float  # of a memory budget: for libraries, compiled code and rays in flight
    rays_at_once: int  # that a rendering traces in one launch
    batch_scale: int  # how many times the CPU's training batch it takes to fill this device

    @abstractmethod
    def zeros(self, *shape: int, dtype: Any = float32) -> Tensor:
        """Memory laid out for large tables that are read at random."""

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that new tensors could take."""

    @abstractmethod
    def array(self, tensor: Tensor) -> Any:
        """The tensor's memory, as the compiler's kind of array."""

    @abstractmethod
    def each(self, item: Callable[..., None], count: int, *arguments: Any) -> None:
        """Run `item(i, *arguments)`, a function of the maths, for every i below `count`."""

    @abstractmethod
    def find_depths(self, grid: Grid, rays: Tensor) -> None:
        """Fill in each ray's transmittance and median depth."""

    @abstractmethod
    def render(self, grid: Grid, min_weight: float, rays: Tensor) -> None:
        """Fill in each ray's colour, transmittance and median depth."""

    @abstractmethod
    def forward_backward(
        self, grid: Grid, optimiser: OptimiserState, objective: Objective, min_weight: float, rays: Tensor
    ) -> None:
        """Render, and add the objective's gradient to `optimiser`."""

    @abstractmethod
    def total_variation_step(
        self, grid: Grid, optimiser: OptimiserState, tv_weights: TvWeights, first: int, count: int
    ) -> None:
        """Add the gradient of total variation to `count` rows from `first`."""

    @abstractmethod
    def rmsprop_step(self, grid: Grid, optimiser: OptimiserState, rates: LearningRates) -> None:
        """Step the touched voxels, and clear their gradient."""

    def bind(self, value: Any) -> Any:
        """Swap tensors for arrays, inside named tuples too. Binding once spares a loop the conversions."""
        if isinstance(value, Tensor):
            if not value.is_contiguous():
                raise ValueError("kernels take contiguous tensors")
            return self.array(value)
        if hasattr(value, "_fields"):
            return type(value)(*map(self.bind, value))
        return value


def max_samples(grid: Grid, min_weight: float) -> int:
    """A bound on the samples that one ray can keep."""
    steps = 3 * (int(grid.size_x) + int(grid.size_y) + int(grid.size_z)) / STRIDE
    return math.ceil(1 / min_weight if min_weight else steps) + 2
