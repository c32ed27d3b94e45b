import pytest
import torch

from plenoprop_kernels.cpu.driver import Cpu
from plenoprop_kernels.device import open_device


@pytest.fixture(scope="session")
def cpu():
    return Cpu(threads=1)  # threads race on gradients


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request, cpu):
    if request.param == "cpu":
        return cpu
    if not torch.cuda.is_available():
        pytest.skip("no CUDA card")
    return open_device("cuda")
