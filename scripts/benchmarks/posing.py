"""Posing, beside pycolmap with svox2's settings, and the memory that many large photos take."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from plenoprop.capture.photos import in_threads
from plenoprop.capture.read import read_capture

from .bench import Bench, Figures, measured
from .studio import shoot

LARGE = (4000, 3000)  # pixels


def fox(bench: Bench, name: str) -> Figures:
    photos = bench.captures / "fox" / "images"
    baseline_file = bench.out / "fox-baseline.json"
    script = Path(__file__).with_name("colmap_baseline.py")
    baseline_seconds = measured(sys.executable, script, photos, baseline_file)["cpu_seconds"]
    seconds = bench.job(name, "poses", photos)["cpu_seconds"]
    solve = read_capture(bench.out / name).solve
    baseline = json.loads(baseline_file.read_text())
    rotations = {Path(key).stem: camera.pose[:3, :3] for key, camera in solve.cameras.items()} if solve else {}
    relative = Rotation.from_matrix([baseline[stem] @ rotations[stem].T for stem in rotations if stem in baseline])
    error = np.degrees(np.median((relative * relative.mean().inv()).magnitude()))
    accuracy = f"{len(rotations)}; {error:.2f}°"
    speed = f"{seconds:.1f} s against {baseline_seconds:.0f} s: 1/{baseline_seconds / seconds:.1f}"
    return {
        "rows": [
            ("fox: photos posed, and their median from the baseline's", "50; 0.15°", accuracy),
            ("fox: CPU time against the baseline's", "1/8", speed),
        ]
    }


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
