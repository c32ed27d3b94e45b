"""A job from start to end."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..capture.model import Capture
from ..progress import Meter
from ..protocol import files
from ..protocol.events import Listener
from ..protocol.settings import Settings
from . import export
from .folder import JobFolder, write_json
from .stages import Stages, choose_device
from .world import world_of_solve, world_of_surface

NAMED_AT_MOST = 8


def run(goal: str, capture: Capture, folder: JobFolder, settings: Settings, listener: Listener) -> dict[str, Any]:
    """Public files are written last, so that a job that fails leaves the earlier ones as they were."""
    device = choose_device("cpu" if goal == "poses" else settings.device, listener)
    stages, out, keep_scale = Stages(capture, settings, folder, device, listener), folder.path, bool(capture.solve)
    solve = stages.solve
    unposed = {
        photo.name: "it shares too little with the others"
        for photo in capture.photos
        if photo.name not in solve.cameras
    }
    cautions = describe_losses(capture.left_out | unposed)
    for caution in cautions:
        Meter(listener).caution(caution)
    if goal != "poses":
        stages.field  # noqa: B018
    earlier = folder.report(stages.keys["poses"])
    if goal == "reconstruct":
        asset, world_from_solve = stages.asset, world_of_surface(stages.surface, keep_scale)
        (out / files.REPORT).unlink(missing_ok=True)
        export.write_surface(out / files.SURFACE, stages.surface, world_from_solve)
        export.write_prop(out / files.PROP, asset, world_from_solve)
    elif earlier:  # the same cameras, so a prop that is already there still fits them
        world_from_solve = np.array(earlier["world_from_solve"])
    else:
        world_from_solve = world_of_solve(solve, all(photo.masked for photo in capture.photos), keep_scale)
        for name in (files.REPORT, files.SURFACE, files.PROP):
            (out / name).unlink(missing_ok=True)
    export.write_cameras(out / files.CAMERAS, capture, solve, capture.held_out(settings.holdout), world_from_solve)
    export.write_points(out / files.POINTS, solve, world_from_solve)
    facts = earlier.get("stages", {}) | stages.facts
    cautions += [caution for stage in facts.values() for caution in stage["cautions"]]
    report = {
        "verdict": "done, with cautions" if cautions else "done",
        "cautions": cautions,
        "capture": str(capture.path),
        "settings": asdict(settings),
        "rejected_photos": capture.left_out | unposed,
        "stages": facts,
        "solve_key": stages.keys["poses"],
        "world_from_solve": world_from_solve.tolist(),
        "files": [name for name in files.PUBLIC if name == files.REPORT or (out / name).exists()],
    }
    write_json(out / files.REPORT, report)
    return report


def describe_losses(left_out: dict[str, str]) -> list[str]:
    lines = [f"{name} was left out: {reason}." for name, reason in left_out.items()]
    if len(lines) > NAMED_AT_MOST:
        lines[NAMED_AT_MOST - 1 :] = [
            f"{len(lines) - NAMED_AT_MOST + 1} more were left out; {files.REPORT} names them."
        ]
    return lines
