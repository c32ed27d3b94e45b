"""Opens a trained field, from a job folder or from svox2's checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..field.checkpoint import unpack_field
from ..field.model import Field
from ..field.svox2 import open_checkpoint
from ..geometry import Array, Camera
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from .folder import JobFolder
from .making import choose_device
from .records import unpack_cameras


@dataclass
class Source:
    field: Field
    world_from_solve: Array
    cameras: dict[str, Camera]
    held_out: list[str]
    inputs: list[Path]  # folders that must not be written to


def open_source(path: Path, device: str, scene_scale: float, listener: Listener) -> Source:
    job = JobFolder(path)
    description = job.description()
    checkpoint = path / "ckpt.npz" if path.is_dir() else path
    if not description and checkpoint.is_file():
        return Source(
            open_checkpoint(choose_device(device, listener), checkpoint, scene_scale, Meter(listener)),
            np.eye(4),
            {},
            [],
            [],
        )
    record = job.recall("field") if description else None
    report = job.report(str(record[0].get("solve_key"))) if record else None
    if not description or not record or not report:
        raise Refusal(f"{path} holds no trained field. Give the output folder of `plenoprop train` or `reconstruct`.")
    arrays, facts = record
    field, inputs = unpack_field(choose_device(device, listener), arrays), list(map(Path, description["inputs"]))
    return Source(field, np.array(report["world_from_solve"]), unpack_cameras(arrays), facts["held_out"], inputs)
