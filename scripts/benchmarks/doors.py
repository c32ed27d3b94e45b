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

DOORS = ("CLI", "Python", "server", "add-on")
TRAINING_SECONDS = 10.0  # fixed, so that what differs between doors is the doors' own cost
Errand = tuple[Path, Path, dict[str, Any]]


def errands(capture: Path, folder: Path, device: str) -> dict[str, Errand]:
    """The first three share a job folder, so each adds its own stages to those before it."""
    job, photo, mask = folder / "job", min((capture / "images").iterdir()), folder / "mask.png"
    Image.radial_gradient("L").resize(Image.open(photo).size).point(lambda level: 255 * (level < 90)).save(mask)
    making = capture / "images", job, {"quality": "draft", "seconds": TRAINING_SECONDS, "holdout": 15}
    listed: dict[str, Errand] = {
        **dict.fromkeys(("poses", "train", "reconstruct"), making),
        "render": (job, folder / "views", {}),
        "mesh": (job, folder / "mesh.ply", {}),
        "evaluate": (job, folder, {"reference": str(capture / "truth" / "prop.ply")}),
        "cutout": (photo, folder / "cut.glb", {"masks": str(mask)}),
    }
    return {goal: (source, target, given | {"device": device}) for goal, (source, target, given) in listed.items()}


def through(bench: Bench, door: str, goal: str, errand: Errand, variables: dict[str, str]) -> Figures:
    source, target, given = errand
    if door == "CLI":
        words = [f"--{name}={value}" for name, value in given.items()] + [f"--out={target}"] * (goal != "evaluate")
        run = measured(PLENOPROP, goal, source, *words, **variables)
        return {"seconds": run["wall_seconds"], "gigabytes": run["gigabytes"]}
    python, way = (program(BLENDER, "python"), bench.addon) if door == "add-on" else (sys.executable, door.lower())
    script = Path(__file__).with_name("in_door.py")
    run = measured(python, script, way, goal, source, target, json.dumps(given), **bench.addon_variables, **variables)
    return {"seconds": found_in(run["printed"]), "gigabytes": run["gigabytes"]}


def commands(bench: Bench, scene: str, cold: bool, name: str) -> Figures:
    """Cold, each door starts with no compiled kernels."""
    capture, columns = shoot(scene, bench.out / "captures"), {}
    for door in DOORS:
        shutil.rmtree(folder := bench.out / name / door, ignore_errors=True)
        folder.mkdir(parents=True)
        variables = {"NUMBA_CACHE_DIR": str(folder / "kernels")} if cold else {}
        columns[door] = {
            goal: through(bench, door, goal, errand, variables)
            for goal, errand in errands(capture, folder, bench.device).items()
            if door in DOORS[:2] or goal in GOALS
        }
        columns[door]["reconstruct"]["chamfer"] = bench.score(f"{name}/{door}/job", capture)["chamfer"]
    return {"doors": columns}


def small_commands(bench: Bench, name: str) -> Figures:
    def usual(*words: object) -> str:
        return f"{np.median([measured(PLENOPROP, *words)['wall_seconds'] for _ in range(3)]):.2f} s"

    shutil.rmtree(folder := bench.out / name, ignore_errors=True)
    words = [shoot("few", bench.out / "captures") / "images", "--quality=draft", f"--seconds={TRAINING_SECONDS}"]
    batch = ["batch", *words, "-o", folder / "batch"]
    first, pairing = measured(PLENOPROP, *batch), measured(PLENOPROP, "pair", "a", "--state", folder)["wall_seconds"]
    return {
        "rows": [
            ("`plenoprop --help`", "0.3 s", usual("--help")),
            ("`doctor`; `pair`", "", f"{usual('doctor')}; {pairing:.2f} s"),
            (
                f"`batch` of 30 photos with {TRAINING_SECONDS:.0f} s of training; and again, once it is finished",
                "",
                f"{first['wall_seconds']:.0f} s and {first['gigabytes']:.1f} GB; {usual(*batch)}",
            ),
        ]
    }
