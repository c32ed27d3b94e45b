"""Every command, through every interface that offers it."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from environments import BLENDER, program
from plenoprop.protocol.messages import GOALS

from .bench import PLENOPROP, Bench, Figures, found_in, measured
from .studio import shoot

INTERFACES = ("CLI", "Python", "server", "add-on")
WITH_EVERY_COMMAND = ("CLI", "Python")  # the others offer only the server's goals
TRAINING_SECONDS = 10.0  # fixed, so that what differs between interfaces is their overhead
Invocation = tuple[Path, Path, dict[str, Any]]  # a source, a target and settings


def invocations(capture: Path, folder: Path, device: str) -> dict[str, Invocation]:
    """By command. The first three share a job folder, so each adds its stages to those before it."""
    job = folder / "job"
    photo = min((capture / "images").iterdir())
    mask = folder / "mask.png"
    gradient = Image.radial_gradient("L").resize(Image.open(photo).size)
    gradient.point(lambda level: 255 if level < 90 else 0).save(mask)
    from_photos = (capture / "images", job, {"quality": "draft", "seconds": TRAINING_SECONDS, "holdout": 15})
    by_goal: dict[str, Invocation] = {
        **dict.fromkeys(("poses", "train", "reconstruct"), from_photos),
        "render": (job, folder / "views", {}),
        "mesh": (job, folder / "mesh.ply", {}),
        "evaluate": (job, folder, {"reference": str(capture / "truth" / "prop.ply")}),
        "cutout": (photo, folder / "cut.glb", {"masks": str(mask)}),
    }
    return {
        goal: (source, target, settings | {"device": device}) for goal, (source, target, settings) in by_goal.items()
    }


def run_through(bench: Bench, interface: str, goal: str, invocation: Invocation, variables: dict[str, str]) -> Figures:
    source, target, settings = invocation
    if interface == "CLI":
        options = [f"--{name}={value}" for name, value in settings.items()]
        if goal != "evaluate":
            options.append(f"--out={target}")
        run = measured(PLENOPROP, goal, source, *options, **variables)
        return {"seconds": run["wall_seconds"], "gigabytes": run["gigabytes"]}
    script = Path(__file__).with_name("in_door.py")
    if interface == "add-on":
        command: list[object] = [program(BLENDER, "python"), script, bench.addon]
    else:
        command = [sys.executable, script, interface.lower()]
    run = measured(*command, goal, source, target, json.dumps(settings), **bench.addon_variables, **variables)
    return {"seconds": found_in(run["printed"]), "gigabytes": run["gigabytes"]}


def commands(bench: Bench, scene: str, cold: bool, name: str) -> Figures:
    """Cold, each interface starts with no compiled kernels."""
    capture = shoot(scene, bench.out / "captures")
    columns = {}
    for interface in INTERFACES:
        folder = bench.out / name / interface
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        variables = {"NUMBA_CACHE_DIR": str(folder / "kernels")} if cold else {}
        columns[interface] = {
            goal: run_through(bench, interface, goal, invocation, variables)
            for goal, invocation in invocations(capture, folder, bench.device).items()
            if interface in WITH_EVERY_COMMAND or goal in GOALS
        }
        columns[interface]["reconstruct"]["chamfer"] = bench.score(f"{name}/{interface}/job", capture)["chamfer"]
    return {"doors": columns}


def median_time(*arguments: object) -> str:
    seconds = [measured(PLENOPROP, *arguments)["wall_seconds"] for _ in range(3)]
    return f"{np.median(seconds):.2f} s"


def small_commands(bench: Bench, name: str) -> Figures:
    folder = bench.out / name
    shutil.rmtree(folder, ignore_errors=True)
    photos = shoot("few", bench.out / "captures") / "images"
    batch = ["batch", photos, "--quality=draft", f"--seconds={TRAINING_SECONDS}", "-o", folder / "batch"]
    first = measured(PLENOPROP, *batch)
    pairing_seconds = measured(PLENOPROP, "pair", "a", "--state", folder)["wall_seconds"]
    return {
        "rows": [
            ("`plenoprop --help`", "0.3 s", median_time("--help")),
            ("`doctor`; `pair`", "", f"{median_time('doctor')}; {pairing_seconds:.2f} s"),
            (
                f"`batch` of 30 photos with {TRAINING_SECONDS:.0f} s of training; and again, once it is finished",
                "",
                f"{first['wall_seconds']:.0f} s and {first['gigabytes']:.1f} GB; {median_time(*batch)}",
            ),
        ]
    }
