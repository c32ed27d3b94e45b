"""Runs one job in its folder: reads the capture, holds the folder, and reports a failure too."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from ..capture.read import read_capture
from ..jobfolder.folder import JobFolder
from ..protocol.errors import JobError, Refusal
from ..protocol.events import Listener
from ..protocol.settings import Settings
from .job import Job, Report
from .publishing import publish_failure
from .reconstruction import run_stages


def run_job(
    goal: str,
    capture: Path,
    out: Path,
    settings: Settings,
    listener: Listener,
    control_flags: Container[str],
    withheld: dict[str, str] | None,
) -> Report:
    """Every path is absolute."""
    job = Job(goal, capture, JobFolder(out), settings, listener, control_flags)
    try:
        job.capture = read_capture(capture, settings.masks, confined=withheld is not None)
    except Refusal as refusal:
        if capture.exists():  # a mistyped path leaves no folder behind
            with suppress(Refusal, OSError), job.folder.claim([capture]):
                publish_failure(job, refusal)
        raise
    job.capture.left_out |= withheld or {}
    job.findings["rejected_photos"] = job.capture.left_out
    with job.folder.claim(job.capture.folders()):
        try:
            job.tell_of_passed_over()
            return run_stages(job)
        except (Refusal, JobError) as error:
            with suppress(Refusal, OSError):
                publish_failure(job, error)
            raise
