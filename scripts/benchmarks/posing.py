"""Posing, beside pycolmap with svox2's settings, and as the photos grow in number and size."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from plenoprop.capture.photos import in_threads
from plenoprop.capture.read import read_capture

from .bench import Bench, Figures, measured

MANY, FEW, LARGE = 300, 30, (4000, 3000)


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


def many_photos(bench: Bench, name: str) -> Figures:
    """The tests' synthetic scene. The large photos are its small ones, enlarged."""
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    synthetic, root = importlib.import_module("synthetic"), bench.out / "rendered"
    for count in (FEW, MANY):
        synthetic.shoot(root / str(count), count)
    (root / "large").mkdir(exist_ok=True)
    list(
        in_threads(
            lambda file: Image.open(file).resize(LARGE).save(root / "large" / file.name), (root / str(MANY)).iterdir()
        )
    )
    few, many = (bench.job(name, "poses", root / str(count)) for count in (FEW, MANY))
    large, times = (
        bench.job(name, "reconstruct", root / "large", "--quality=draft"),
        [run["wall_seconds"] for run in (few, many)],
    )
    posed = ", ".join(str(run["stages"]["poses"]["posed"]) for run in (few, many))
    return {
        "rows": [
            (
                f"Posing {MANY} photos against {FEW}",
                "15x",
                f"{times[1]:.0f} s against {times[0]:.1f} s: {times[1] / times[0]:.1f}x (posed: {posed})",
            ),
            (
                f"{MANY} photos of 12 MP, a whole draft",
                "4 GB",
                f"{large['gigabytes']:.1f} GB, in {large['wall_seconds']:.0f} s",
            ),
        ]
    }
