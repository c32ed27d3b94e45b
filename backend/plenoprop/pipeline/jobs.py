"""The jobs that every front door offers. Imports wait for the call, so that help and refusals come at once."""

from os import PathLike
from pathlib import Path
from typing import Any

from ..protocol.errors import Refusal
from ..protocol.events import Event, Listener
from ..protocol.settings import Settings

Place = str | PathLike[str]
DEFAULTS = Settings()
VIEWS = ("held-out", "orbit")


def unheard(event: Event) -> None:
    pass


def located(place: Place) -> Path:
    if not str(place).strip():
        raise Refusal("A folder was left blank. Give both the capture folder and the output folder.")
    return Path(place).expanduser().resolve()


def run_job(goal: str, capture: Place, out: Place, settings: Settings, listener: Listener) -> dict[str, Any]:
    from ..capture.read import read_capture
    from .folder import JobFolder

    read, folder = read_capture(located(capture), settings.masks), JobFolder(located(out))
    with folder.claim(read.folders()):
        from .running import run

        return run(goal, read, folder, settings, listener)


def solve_poses(capture: Place, out: Place, settings: Settings = DEFAULTS, listener: Listener = unheard) -> dict[str, Any]:
    """Write the cameras and the sparse cloud to `out`, and return the report."""
    return run_job("poses", capture, out, settings, listener)


def train_field(capture: Place, out: Place, settings: Settings = DEFAULTS, listener: Listener = unheard) -> dict[str, Any]:
    """As `solve_poses`, and train the field, which `render_views` can then show."""
    return run_job("train", capture, out, settings, listener)


def reconstruct(capture: Place, out: Place, settings: Settings = DEFAULTS, listener: Listener = unheard) -> dict[str, Any]:
    """Turn a capture into a textured prop in `out`, and return the report. Raises Refusal on bad input."""
    return run_job("reconstruct", capture, out, settings, listener)


def render_views(
    job: Place, folder: Place, views: str = "held-out", device: str = "auto", listener: Listener = unheard
) -> list[Path]:
    """Render a job's field from its held-out cameras or on an orbit, and return the PNG files."""
    if views not in VIEWS:
        raise Refusal(f"The views must be {' or '.join(VIEWS)}, not {views!r}.")
    from .folder import JobFolder
    from .rendering import render_job

    return render_job(JobFolder(located(job)), located(folder), views, device, listener)
