"""Where the add-on writes its own files: exports, and a batch's .blend files."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import bpy

from plenoprop.jobfolder.folder import JobFolder
from plenoprop.jobfolder.outputs import Outputs
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Caution, Event, Transcript

from .installing import user_folder
from .running import job
from .scans import folder_of


def report_event(event: Event) -> None:
    if isinstance(event, Caution):
        job.remarks.append(event)
    Transcript(print)(event)


def open_outputs(inputs: Iterable[Path]) -> Outputs:
    return Outputs(inputs, user_folder() / "written", report_event)


def inputs_of(root: bpy.types.Object) -> list[Path]:
    """What a scan was made from, as far as its job still says."""
    with suppress(Refusal):
        if result := JobFolder(folder_of(root)).result():
            return [*result.origin.inputs(result.job), *map(Path, result.settings().paths.values())]
    return []
