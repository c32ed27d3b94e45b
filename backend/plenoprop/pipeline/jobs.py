"""The jobs that every front door offers. Imports wait for the call, so that help and refusals come at once."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..protocol.errors import Refusal
from ..protocol.events import Event, Listener
from ..protocol.settings import RenderSettings, Settings

if TYPE_CHECKING:
    from ..field.module import FieldModule

Place = str | PathLike[str]
DEFAULTS, RENDER_DEFAULTS = Settings(), RenderSettings()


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


def solve_poses(
    capture: Place, out: Place, settings: Settings = DEFAULTS, listener: Listener = unheard
) -> dict[str, Any]:
    """Write the cameras and the sparse cloud to `out`, and return the report."""
    return run_job("poses", capture, out, settings, listener)


def train_field(
    capture: Place, out: Place, settings: Settings = DEFAULTS, listener: Listener = unheard
) -> dict[str, Any]:
    """As `solve_poses`, and train the field, which `render_views` can then show."""
    return run_job("train", capture, out, settings, listener)


def reconstruct(
    capture: Place, out: Place, settings: Settings = DEFAULTS, listener: Listener = unheard
) -> dict[str, Any]:
    """Turn a capture into a textured prop in `out`, and return the report. Raises Refusal on bad input."""
    return run_job("reconstruct", capture, out, settings, listener)


def render_views(
    source: Place, target: Place, settings: RenderSettings = RENDER_DEFAULTS, listener: Listener = unheard
) -> list[Path]:
    """Render a job's field, or an svox2 checkpoint, into a folder or an .mp4 file. Returns the files written."""
    from .rendering import render

    return render(located(source), located(target), settings, listener)


def load_field(source: Place, device: str = "auto", scene_scale: float = RENDER_DEFAULTS.scene_scale) -> "FieldModule":
    """A job's field, or an svox2 checkpoint, as a PyTorch module that renders rays."""
    from ..field.module import FieldModule
    from .sources import open_source

    opened = open_source(located(source), device, scene_scale, unheard)
    return FieldModule(opened.field, opened.world_from_solve)
