"""Opens a trained field, from a job folder or from svox2's checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..field.checkpoint import unpack_field
from ..field.model import Field
from ..field.svox2 import open_checkpoint
from ..geometry import Array, Camera
from ..jobfolder import files
from ..jobfolder.cache import Stored, open_stage
from ..jobfolder.folder import JobFolder, find_result
from ..jobfolder.result import Result
from ..pipeline.devices import choose_device
from ..pipeline.records import unpack_cameras
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener


@dataclass
class Source:
    field: Field
    world_from_solve: Array
    cameras: dict[str, Camera]
    held_out: list[str]
    inputs: list[Path]  # what must not be written to


def stored_field(result: Result) -> Stored | None:
    """One that is in the frame of the result's cameras."""
    stored = open_stage(result, "field")
    return stored if stored and stored.arrays["solve_key"] == result.report["solve_key"] else None


def job_source(result: Result, stored: Stored, device: str, listener: Listener) -> Source:
    if not result.name and (newer := JobFolder(result.job).results().get(files.NEWER["train"])):
        Meter(listener).note(f"This is the finished prop's field. For the newer one, give {newer.path}.")
    return Source(
        unpack_field(choose_device(device, listener), stored.arrays),
        np.array(result.report["world_from_solve"]),
        unpack_cameras(stored.arrays),
        stored.facts["held_out"],
        result.origin.inputs(result.job),
    )


def open_source(path: Path, device: str, scene_scale: float, listener: Listener) -> Source:
    result = find_result(path)
    checkpoint = path / "ckpt.npz" if path.is_dir() else path
    if not result and checkpoint.is_file():
        field = open_checkpoint(choose_device(device, listener), checkpoint, scene_scale, Meter(listener))
        return Source(field, np.eye(4), {}, [], [checkpoint])
    if result and (stored := stored_field(result)):
        return job_source(result, stored, device, listener)
    if result and "field" in result.report["stages"]:
        raise Refusal(f"{path} holds no trained field: it was deleted, or is on a server. Run its job again here.")
    raise Refusal(f"{path} holds no trained field. Give the output folder of `plenoprop train` or `reconstruct`.")
