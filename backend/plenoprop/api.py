"""The public functions, which every front door calls. Imports wait for the call, so that refusals come at once."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .protocol.errors import Refusal
from .protocol.events import Event, Listener
from .protocol.settings import (
    CutoutSettings,
    EvaluateSettings,
    MeshSettings,
    RenderSettings,
    Settings,
    UndistortSettings,
)

if TYPE_CHECKING:
    from .cutout.sheets import Cutouts
    from .field.module import FieldModule
    from .geometry import Array

PathArgument = str | PathLike[str]
DEFAULTS = Settings()
RENDER_DEFAULTS = RenderSettings()
MESH_DEFAULTS = MeshSettings()
EVALUATE_DEFAULTS = EvaluateSettings()
CUTOUT_DEFAULTS = CutoutSettings()


def ignore_event(event: Event) -> None:
    pass


def absolute_path(place: PathArgument) -> Path:
    if not str(place).strip():
        raise Refusal("A folder was left blank. Give both the capture folder and the output folder.")
    return Path(place).expanduser().resolve()


def run_job(
    goal: str,
    capture: PathArgument,
    out: PathArgument,
    settings: Settings,
    listener: Listener,
    control_flags: Container[str] = (),
    withheld: dict[str, str] | None = None,
) -> dict[str, Any]:
    """`control_flags` may come to hold previews or enough.

    A capture that a client sent comes with what was `withheld` from it, and why. It may name no file outside itself.
    """
    from .pipeline import running

    paths: dict[str, Any] = {name: str(absolute_path(path)) for name, path in settings.paths.items()}
    settings = replace(settings, **paths)
    return running.run_job(
        goal, absolute_path(capture), absolute_path(out), settings, listener, control_flags, withheld
    )


def solve_poses(
    capture: PathArgument, out: PathArgument, settings: Settings = DEFAULTS, listener: Listener = ignore_event
) -> dict[str, Any]:
    """Write the cameras and the sparse cloud to `out`, and return the report."""
    return run_job("poses", capture, out, settings, listener)


def train_field(
    capture: PathArgument, out: PathArgument, settings: Settings = DEFAULTS, listener: Listener = ignore_event
) -> dict[str, Any]:
    """As `solve_poses`, and train the field, which `render_views` can then show."""
    return run_job("train", capture, out, settings, listener)


def reconstruct(
    capture: PathArgument, out: PathArgument, settings: Settings = DEFAULTS, listener: Listener = ignore_event
) -> dict[str, Any]:
    """Turn a capture into a textured prop in `out`, and return the report. Raises Refusal on bad input."""
    return run_job("reconstruct", capture, out, settings, listener)


def render_views(
    source: PathArgument,
    target: PathArgument,
    settings: RenderSettings = RENDER_DEFAULTS,
    listener: Listener = ignore_event,
) -> list[Path]:
    """Render a job's field, or an svox2 checkpoint, into a folder or an .mp4 file. Returns the files written."""
    from .commands.render import render

    return render(absolute_path(source), absolute_path(target), settings, listener)


def mesh_field(
    source: PathArgument,
    target: PathArgument,
    settings: MeshSettings = MESH_DEFAULTS,
    listener: Listener = ignore_event,
) -> Path:
    """Mesh a job's field, or an svox2 checkpoint, with no photos. The target's suffix gives its kind."""
    from .commands import mesh

    return mesh.mesh_field(absolute_path(source), absolute_path(target), settings, listener)


def evaluate(
    jobs: Iterable[PathArgument], settings: EvaluateSettings = EVALUATE_DEFAULTS, listener: Listener = ignore_event
) -> list[dict[str, Any]]:
    """Score each job's held-out views, and its mesh against a reference."""
    from .commands.evaluate import evaluate_jobs

    folders = [jobs] if isinstance(jobs, str | PathLike) else jobs
    return evaluate_jobs(list(map(absolute_path, folders)), settings, listener)


def cut_out(
    image: PathArgument, target: PathArgument, settings: CutoutSettings, listener: Listener = ignore_event
) -> list[Path]:
    """Write the masked things in an image, or in a folder of numbered frames, as meshes. Returns those files."""
    from .commands import cutout

    return cutout.cut_out(absolute_path(image), absolute_path(target), settings, listener)


def undistort(job: PathArgument, target: PathArgument, settings: UndistortSettings, listener: Listener) -> list[Path]:
    """For the add-on: a finished job's photos as its pinhole cameras show them, with no change to its folder."""
    from .commands import published

    return published.undistort(absolute_path(job), absolute_path(target), settings, listener)


def write_markers(target: PathArgument, paper: str = "a4", listener: Listener = ignore_event) -> Path:
    """Write the marker sheet as a PDF. A job that sees it in the photos takes its size and floor from it."""
    from .commands import markers

    return markers.write_markers(absolute_path(target), paper, listener)


def make_cutouts(
    masks: "Array | Mapping[str, Array]", vertices: "Array | None" = None, settings: CutoutSettings = CUTOUT_DEFAULTS
) -> "Cutouts":
    """The same in memory, from an array of labels or from masks by name, and a (height, width, 3) map."""
    from .cutout import sheets

    return sheets.make_cutouts(masks, vertices, settings)


def load_field(
    source: PathArgument, device: str = "auto", scene_scale: float = RENDER_DEFAULTS.scene_scale
) -> "FieldModule":
    """A job's field, or an svox2 checkpoint, as a PyTorch module that renders rays."""
    from .commands.sources import open_source
    from .field.module import FieldModule

    opened = open_source(absolute_path(source), device, scene_scale, ignore_event)
    return FieldModule(opened.field, opened.world_from_solve)
