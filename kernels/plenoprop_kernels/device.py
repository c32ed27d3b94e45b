"""What a driver offers, and the choice between drivers."""

import importlib.util
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, float32

from .layout import STRIDE, Grid, Learning, Objective, Rates, Variation


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""


class Device(ABC):
    """Runs kernels on tensors that live on `self.torch`."""

    torch: torch.device
    description: str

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
        """Fill in each ray's light and median depth."""

    @abstractmethod
    def render(self, grid: Grid, quantum: float, rays: Tensor) -> None:
        """Fill in each ray's colour, light and median depth."""

    @abstractmethod
    def learn(self, grid: Grid, learning: Learning, objective: Objective, quantum: float, rays: Tensor) -> None:
        """Render, and add the objective's gradient to `learning`."""

    @abstractmethod
    def smooth(self, grid: Grid, learning: Learning, variation: Variation, first: int, count: int) -> None:
        """Add the gradient of total variation to `count` rows from `first`."""

    @abstractmethod
    def descend(self, grid: Grid, learning: Learning, rates: Rates) -> None:
        """Step the touched voxels, and clear their gradient."""

    def bind(self, value: Any) -> Any:
        """Swap tensors for arrays, inside named tuples too. Binding once spares a loop the conversions."""
        if isinstance(value, Tensor):
            if not value.is_contiguous():
                raise ValueError("kernels take contiguous tensors")
            return self.array(value)
        return type(value)(*map(self.bind, value)) if hasattr(value, "_fields") else value


def most_samples(grid: Grid, quantum: float) -> int:
    """A bound on the samples that one ray can keep."""
    steps = 3 * (int(grid.size_x) + int(grid.size_y) + int(grid.size_z)) / STRIDE
    return math.ceil(1 / quantum if quantum else steps) + 2


@cache
def open_device(name: str) -> Device:
    """`cpu`, `cuda` or `auto`. Where `auto` falls back to the CPU, the device's description says why."""
    if name == "cpu":
        return importlib.import_module(".cpu.driver", __package__).Cpu()
    if name == "auto":
        try:
            return open_device("cuda")
        except DeviceError as error:
            return importlib.import_module(".cpu.driver", __package__).Cpu(str(error))
    if name != "cuda":
        raise DeviceError(f"there is no device called {name}")
    if torch.version.cuda is None:
        raise DeviceError("this build of PyTorch has no CUDA")
    if not torch.cuda.is_available():
        raise DeviceError("no NVIDIA card with a driver that suits PyTorch was found")
    if importlib.util.find_spec("numba_cuda_mlir") is None:
        raise DeviceError("Plenoprop was installed without its `cuda` extra")
    try:
        device: Device = importlib.import_module(".cuda.driver", __package__).Cuda()
        importlib.import_module(".trial", __package__).compare(device, open_device("cpu"))
    except Exception as error:  # drivers and compilers fail in many ways, and each leaves the CPU
        raise DeviceError(f"the CUDA kernels failed their trial run ({error})") from error
    return device
