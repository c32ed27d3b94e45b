"""Where a training step's time goes on the CPU, beside the floor that the memory's speed sets.

.venv/bin/python scripts/profile_step.py POSED_CAPTURE
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plenoprop import Settings
from plenoprop.capture.read import read_capture
from plenoprop.field.training import Trainer
from plenoprop.layout.scene_layout import estimate_layout
from plenoprop.progress import Meter
from plenoprop_kernels.backends.cpu import Cpu
from plenoprop_kernels.tables import Voxel

STEPS = 300
SWEEPS = 10  # over the gradient, to measure the memory's bandwidth
LABELS = {  # of the device's methods
    "each": "drawing and tallying rays",
    "forward_backward": "tracing",
    "total_variation_step": "total variation",
    "rmsprop_step": "RMSProp",
}


def main(path: Path) -> None:
    capture = read_capture(path)
    device = Cpu()
    if not capture.solve:
        raise SystemExit(f"{path} has no poses")
    photos = [photo for photo in capture.photos if photo.name not in capture.test_split]
    layout = estimate_layout(list(capture.solve.cameras.values()), capture.solve.points, prop_only=False)
    trainer = Trainer(device, photos, capture.solve, layout, Settings(quality="draft"), Meter())
    trainer.train(Meter())
    nanoseconds: Counter[str] = Counter()
    touched_counts: list[int] = []

    def timed(name: str, call: Callable[..., object]) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            if name == "rmsprop_step":
                touched_counts.append(int(trainer.optimiser.touched.numpy().astype(bool).sum()))
            began = time.perf_counter_ns()
            call(*arguments)
            nanoseconds[name] += time.perf_counter_ns() - began

        return run

    for name in LABELS:
        setattr(device, name, timed(name, getattr(device, name)))
    phase = trainer.phases[-1]
    step = trainer.make_step(phase)
    march = timed("march", device.find_depths)
    for _ in range(STEPS):
        step()
        march(trainer.field.grid, trainer.rays[: phase.rays])
    for name, label in (LABELS | {"march": "of tracing, marching with a warm cache"}).items():
        print(f"{label}: {nanoseconds[name] / STEPS / 1e6:.1f} ms")

    table = trainer.optimiser.gradient
    sweep = timed("sweep", lambda: table.mul_(1))
    for _ in range(SWEEPS):
        sweep()
    bandwidth = 2 * SWEEPS * table.nbytes / nanoseconds["sweep"]  # GB/s; a sweep reads and writes
    touched = sum(touched_counts) / STEPS
    moved = touched * 4 * 4 * Voxel.COLUMNS  # its values and its gradient, each read once and written once
    print(f"{phase.rays} rays touch {touched:,.0f} voxels, which is {moved / 1e6:.0f} MB to move")
    print(f"the floor at {bandwidth:.0f} GB/s: {moved / bandwidth / 1e6:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("capture", type=Path)
    main(parser.parse_args().capture)
