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

LARGE = 4000, 3000


def fox(bench: Bench, name: str) -> Figures:
    photos, answer = bench.captures / "fox" / "images", bench.out / "fox-baseline.json"
    theirs = measured(sys.executable, Path(__file__).with_name("colmap_baseline.py"), photos, answer)["cpu_seconds"]
    ours, solve, wanted = (
        bench.job(name, "poses", photos)["cpu_seconds"],
        read_capture(bench.out / name).solve,
        json.loads(answer.read_text()),
    )
    found = {Path(key).stem: camera.pose[:3, :3] for key, camera in solve.cameras.items()} if solve else {}
    turns = Rotation.from_matrix([wanted[stem] @ own.T for stem, own in found.items() if stem in wanted])
    error = np.degrees(np.median((turns * turns.mean().inv()).magnitude()))
    return {
        "rows": [
            ("fox: photos posed, and their median from the baseline's", "50; 0.15°", f"{len(found)}; {error:.2f}°"),
            (
                "fox: CPU time against the baseline's",
                "1/8",
                f"{ours:.1f} s against {theirs:.0f} s: 1/{theirs / ours:.1f}",
            ),
        ]
    }


def many_large_photos(bench: Bench, name: str) -> Figures:
    """Those of the run called many, enlarged."""
    (folder := bench.out / "captures" / name).mkdir(parents=True, exist_ok=True)
    small = (shoot("many", bench.out / "captures") / "images").iterdir()
    count = len(list(in_threads(lambda file: Image.open(file).resize(LARGE).save(folder / file.name), small)))
    run = bench.job(name, "reconstruct", folder, "--quality=draft")
    found = f"{run['gigabytes']:.1f} GB, in {run['wall_seconds']:.0f} s"
    return {"rows": [(f"{count} photos of 12 MP, a whole draft", "4 GB", found)]}
