"""The jobs that every front door offers. Imports wait for the call, so that help and refusals come at once."""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..protocol.errors import JobError, Refusal
from ..protocol.events import Event, Listener
from ..protocol.settings import CutoutSettings, EvaluateSettings, MeshSettings, RenderSettings, Settings

if TYPE_CHECKING:
    from ..cutout.sheets import Cutouts
    from ..field.module import FieldModule
    from ..geometry import Array

Place = str | PathLike[str]
DEFAULTS, RENDER_DEFAULTS = Settings(), RenderSettings()
MESH_DEFAULTS, EVALUATE_DEFAULTS, CUTOUT_DEFAULTS = MeshSettings(), EvaluateSettings(), CutoutSettings()


def unheard(event: Event) -> None:
    pass


def located(place: Place) -> Path:
    if not str(place).strip():
        raise Refusal("A folder was left blank. Give both the capture folder and the output folder.")
    return Path(place).expanduser().resolve()


def run_job(
    goal: str,
    capture: Place,
    out: Place,
    settings: Settings,
    listener: Listener,
    wishes: Container[str] = (),
    withheld: dict[str, str] | None = None,
) -> dict[str, Any]:
    """`wishes` may come to hold previews or enough.

    A capture that a client sent comes with what was `withheld` from it, and why. It may name no file outside itself.
    """
    from ..capture.read import read_capture
    from ..jobfolder.folder import JobFolder
    from .publishing import Account
    from .running import run

    source, folder = located(capture), JobFolder(located(out))
    paths: dict[str, Any] = {name: str(located(path)) for name, path in settings.paths.items()}
    settings = replace(settings, **paths)
    account = Account(goal, source, folder, settings, listener)
    try:
        account.given = given = read_capture(source, settings.masks, confined=withheld is not None)
    except Refusal as refusal:
        if source.exists():  # a mistyped path leaves no folder behind
            with suppress(Refusal, OSError), folder.claim([source]):
                account.own_up(refusal)
        raise
    given.left_out |= withheld or {}
    with folder.claim(given.folders()):
        try:
            return run(goal, given, settings, account, wishes)
        except (Refusal, JobError) as error:
            with suppress(Refusal, OSError):
                account.own_up(error)
            raise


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


def mesh_field(
    source: Place, target: Place, settings: MeshSettings = MESH_DEFAULTS, listener: Listener = unheard
) -> Path:
    """Mesh a job's field, or an svox2 checkpoint, with no photos. The target's suffix gives its kind."""
    from . import meshing

    return meshing.mesh_field(located(source), located(target), settings, listener)


def evaluate(
    jobs: Iterable[Place], settings: EvaluateSettings = EVALUATE_DEFAULTS, listener: Listener = unheard
) -> list[dict[str, Any]]:
    """Score each job's held-out views, and its mesh against a reference."""
    from . import evaluating

    return evaluating.evaluate(
        list(map(located, [jobs] if isinstance(jobs, str | PathLike) else jobs)), settings, listener
    )


def cut_out(image: Place, target: Place, settings: CutoutSettings, listener: Listener = unheard) -> list[Path]:
    """Write the masked things in an image, or in a folder of numbered frames, as meshes. Returns those files."""
    from . import cutting

    return cutting.cut_out(located(image), located(target), settings, listener)


def make_cutouts(
    masks: "Array | Mapping[str, Array]", vertices: "Array | None" = None, settings: CutoutSettings = CUTOUT_DEFAULTS
) -> "Cutouts":
    """The same in memory, from an array of labels or from masks by name, and a (height, width, 3) map."""
    from ..cutout import sheets

    return sheets.make_cutouts(masks, vertices, settings)


def load_field(source: Place, device: str = "auto", scene_scale: float = RENDER_DEFAULTS.scene_scale) -> "FieldModule":
    """A job's field, or an svox2 checkpoint, as a PyTorch module that renders rays."""
    from ..field.module import FieldModule
    from .sources import open_source

    opened = open_source(located(source), device, scene_scale, unheard)
    return FieldModule(opened.field, opened.world_from_solve)
