"""Posing: beside pycolmap with svox2's settings, on hard captures and lenses, and on many large photos."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from plenoprop.capture.photos import in_threads
from plenoprop.capture.read import read_capture
from plenoprop.geometry import Array

from .bench import Bench, Figures, measured
from .studio import shoot

LARGE = (4000, 3000)  # pixels
HARD_CAPTURES = {"cape-poses": "58; 40 s; 0.3°", "blowtorch-poses": "50"}  # with their targets
AWKWARD_LENSES = ("zoomed_ring", "cropped_to_prop", "action_camera")


def rotations_in(folder: Path) -> dict[str, Array]:
    solve = read_capture(folder).solve
    return {Path(name).stem: camera.pose[:3, :3] for name, camera in solve.cameras.items()} if solve else {}


def median_degrees(rotations: dict[str, Array], reference: dict[str, Array]) -> float:
    """Once the mean rotation between the two frames is taken out."""
    relative = Rotation.from_matrix([reference[stem] @ rotations[stem].T for stem in rotations if stem in reference])
    return float(np.degrees(np.median((relative * relative.mean().inv()).magnitude())))


def fox(bench: Bench, name: str) -> Figures:
    photos = bench.captures / "fox" / "images"
    baseline_file = bench.out / "fox-baseline.json"
    script = Path(__file__).with_name("colmap_baseline.py")
    baseline_seconds = measured(sys.executable, script, photos, baseline_file)["cpu_seconds"]
    seconds = bench.job(name, "poses", photos)["cpu_seconds"]
    rotations = rotations_in(bench.out / name)
    accuracy = f"{len(rotations)}; {median_degrees(rotations, json.loads(baseline_file.read_text())):.2f}°"
    speed = f"{seconds:.1f} s against {baseline_seconds:.0f} s: 1/{baseline_seconds / seconds:.1f}"
    return {
        "rows": [
            ("fox: photos posed, and their median from the baseline's", "50; 0.15°", accuracy),
            ("fox: CPU time against the baseline's", "1/8", speed),
        ]
    }


def real(bench: Bench, name: str) -> Figures:
    """A real capture that is hard to pose, against its COLMAP model if it has one."""
    scene = bench.captures / name.removesuffix("-poses")
    photos = scene / "images" if (scene / "images").exists() else scene
    run = bench.job(name, "poses", photos)
    found = f"{run['stages']['poses']['posed']} of {run['stages']['photos']['photos']}; {run['cpu_seconds']:.0f} s"
    if photos != scene:
        found += f"; {median_degrees(rotations_in(bench.out / name), rotations_in(scene)):.2f}°"
    return {"rows": [(f"{scene.name}: posed; CPU time; median from any reference", HARD_CAPTURES[name], found)]}


def awkward(bench: Bench, name: str) -> Figures:
    """A draft of urn, through a lens that no tag tells of."""
    folder = bench.out / "captures" / name
    measured(sys.executable, "-B", bench.shared / "awkward" / f"{name}.py", bench.captures, folder)
    bench.job(name, "reconstruct", folder, "--quality=draft")
    score = bench.score(name, bench.captures / "urn")
    found = f"{score['posed_share']:.0%}; {score['median_degrees']:.3f}°; {score['chamfer']:.3f}"
    return {"rows": [(f"{name}: posed; median error; Chamfer", "100%; 0.1°; 0.12", found)]}


def many_large_photos(bench: Bench, name: str) -> Figures:
    """Those of the run called many, enlarged."""
    folder = bench.out / "captures" / name
    folder.mkdir(parents=True, exist_ok=True)

    def enlarge(file: Path) -> None:
        Image.open(file).resize(LARGE).save(folder / file.name)

    small = (shoot("many", bench.out / "captures") / "images").iterdir()
    count = len(list(in_threads(enlarge, small)))
    run = bench.job(name, "reconstruct", folder)
    found = f"{run['gigabytes']:.1f} GB, in {run['wall_seconds']:.0f} s"
    return {"rows": [(f"{count} photos of 12 MP, a whole standard job", "8 GB", found)]}
