"""The CUDA driver's own code, run as plain Python on stand-in threads: its queues, lanes and launches."""

import importlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from plenoprop_kernels.backends import self_test
from plenoprop_kernels.backends.compiling import Compiler
from plenoprop_kernels.tables import LANES

pytest.importorskip("numba_cuda_mlir", reason="the `cuda` extra is not installed")
driver = importlib.import_module("plenoprop_kernels.backends.cuda")


class Threads:
    """Stands in for the `cuda` module. Eight threads run at a time, which is as many as exchange values."""

    def __init__(self):
        self.thread = threading.local()
        self.lock = threading.Lock()
        self.barrier = threading.Barrier(LANES, timeout=20)
        self.atomic = self  # so that `cuda.atomic.add` is `add`
        self.offered = [0] * LANES  # by each lane, to a shuffle
        self.count = 0

    @property
    def laneid(self):
        return self.thread.number % 32

    def grid(self, axes):
        return self.thread.number

    def gridsize(self, axes):
        return self.count

    def add(self, array, index, value):
        with self.lock:
            before = array[index].item()
            array[index] += value
        return before

    def shfl_xor_sync(self, mask, value, lane_mask):
        assert mask >> self.laneid & 1
        assert mask >> (self.laneid ^ lane_mask) & 1
        self.offered[self.laneid % LANES] = value
        self.barrier.wait()
        taken = self.offered[self.laneid % LANES ^ lane_mask]
        self.barrier.wait()
        return taken

    def launch(self, function, count, arguments):
        def lane(first):
            for self.thread.number in range(first, count, LANES):
                function(*arguments)

        self.count = count
        with ThreadPoolExecutor(LANES) as pool:
            list(pool.map(lane, range(LANES)))


class StandIn(driver.Cuda):
    def __init__(self, threads):
        self.torch = torch.device("cpu")
        self.threads = threads
        self.resident = 64
        self.counter = self.zeros(1, dtype=torch.int32)
        self.queued = self.array(self.counter)
        self.compiler = Compiler(lambda function: function, driver.PRIMITIVES)

    def array(self, tensor):
        return tensor.numpy()

    def launch(self, entry, threads, *arguments, **swapped):
        warps = (threads + 31) // 32
        self.threads.launch(self.compiler.rebuild(entry, **swapped), warps * 32, arguments)


@pytest.fixture
def stand_in(monkeypatch):
    threads = Threads()
    monkeypatch.setattr(driver, "cuda", threads)
    monkeypatch.setattr(driver, "SAMPLE_POOL", 1 << 12)  # so that the batch goes in parts
    return StandIn(threads)


def test_it_trains_as_the_cpu_driver_does(stand_in, cpu):
    for actual, expected in zip(self_test.run_step(stand_in, 8, 48), self_test.run_step(cpu, 8, 48), strict=True):
        assert expected.any()
        np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_a_card_that_computes_otherwise_fails_its_self_test(cpu):
    class Idle(type(cpu)):
        def rmsprop_step(self, *arguments):
            pass

    self_test.compare(cpu, cpu)
    with pytest.raises(ArithmeticError, match="steps differ"):
        self_test.compare(Idle(), cpu)
