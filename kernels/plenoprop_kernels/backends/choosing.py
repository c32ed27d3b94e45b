"""Opens a device by name. Each backend is imported only when it is wanted, since its compiler is slow to load."""

import importlib.util
from functools import cache

import torch

from ..device import Device
from ..errors import DeviceError


def open_cpu(fallback_reason: str = "") -> Device:
    from .cpu import Cpu

    return Cpu(fallback_reason)


def open_cuda() -> Device:
    if torch.version.cuda is None:
        raise DeviceError("this build of PyTorch has no CUDA")
    if not torch.cuda.is_available():
        raise DeviceError("no NVIDIA card with a driver that suits PyTorch was found")
    if importlib.util.find_spec("numba_cuda_mlir") is None:
        raise DeviceError("Plenoprop was installed without its `cuda` extra")
    try:
        from .cuda import Cuda
        from .self_test import compare

        device = Cuda()
        compare(device, open_device("cpu"))
    except Exception as error:  # drivers and compilers fail in many ways, and each leaves the CPU
        raise DeviceError(f"the CUDA kernels failed their trial run ({error})") from error
    return device


@cache
def open_device(name: str) -> Device:
    """`cpu`, `cuda` or `auto`. Where `auto` falls back to the CPU, the device's description says why."""
    if name == "cpu":
        return open_cpu()
    if name == "cuda":
        return open_cuda()
    if name != "auto":
        raise DeviceError(f"there is no device called {name}")
    try:
        return open_device("cuda")
    except DeviceError as error:
        return open_cpu(str(error))
