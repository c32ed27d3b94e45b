"""The most that a job would hold on a card: `SHARED/study/no_card/run PYTHON THIS CAPTURE OUT GIB [SECONDS]`.

The job takes the card's schedule, budget and scratch arrays, while the CPU's kernels compute. Each tensor that would be
on the card is counted for as long as it lives. An operator's own workspace, and fragmentation, are not.
"""

import json
import sys
import types
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import pretend
import torch

import plenoprop
from plenoprop.pipeline import devices
from plenoprop.protocol.events import Event, Note, Progress
from plenoprop_kernels.backends.cpu import Cpu
from plenoprop_kernels.backends.cuda import Cuda

RESERVED_BYTES = 1e9  # by the desktop and the CUDA context
COMPUTING_METHODS = ("each", "find_depths", "render", "forward_backward", "total_variation_step", "rmsprop_step")


class MemoryTracker:
    def __init__(self) -> None:
        self.live = 0
        self.stage = "field"
        self.peaks: Counter[str] = Counter()

    def change(self, size: int) -> None:
        self.live += size
        self.peaks[self.stage] = max(self.peaks[self.stage], self.live)

    def track(self, tensor: torch.Tensor) -> torch.Tensor:
        if not pretend.on(tensor):
            storage: Any = tensor.untyped_storage()
            storage.card = True
            self.change(storage.nbytes())
            weakref.finalize(storage, self.change, -storage.nbytes())
        return tensor

    def listen(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.stage = event.stage
        elif isinstance(event, Note):
            print(event.text, flush=True)


class AllocatingCard(Cuda):
    """Allocates as the card's driver does, and launches nothing."""

    def array(self, tensor: torch.Tensor) -> Any:
        with torch._C.DisableTorchFunction():
            return tensor.numpy()

    def launch(self, *arguments: Any, **swapped: Any) -> None:
        pass


def computed_on(cpu: Cpu, name: str) -> Callable[..., None]:
    def method(card: AllocatingCard, *arguments: Any) -> None:
        getattr(AllocatingCard, name)(card, *arguments)
        with torch._C.DisableTorchFunction():
            getattr(cpu, name)(*arguments)

    return method


def main(capture: str, out: str, gibibytes: str, seconds: str = "0") -> None:
    memory = MemoryTracker()
    cpu = Cpu()
    size = float(gibibytes) * 2**30
    pretend.tag = memory.track
    card = type("Card", (AllocatingCard,), {name: computed_on(cpu, name) for name in COMPUTING_METHODS})
    with (
        patch("torch.cuda.mem_get_info", lambda: (size - RESERVED_BYTES - memory.live, size)),
        patch("torch.cuda.get_device_properties", lambda: types.SimpleNamespace(name="none", multi_processor_count=1)),
        patch.object(devices, "open_device", lambda name: card()),
        pretend.Mode(),
    ):
        report = plenoprop.reconstruct(capture, out, plenoprop.Settings(seconds=float(seconds)), memory.listen)
    peaks = {stage: round(peak / 1e9, 2) for stage, peak in memory.peaks.items()}
    figures = {
        "room": round((size - RESERVED_BYTES) / 1e9, 2),
        "peaks": peaks,
        "voxels": report["stages"]["field"]["voxels"],
        "tensors on the wrong device": pretend.bad,
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
