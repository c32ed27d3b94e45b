"""Measures Plenoprop beside the study trainer in one run, prints the tables of docs/benchmarks.md, and draws its plot.

    .venv/bin/python scripts/benchmark.py ../shared [--only NAME...]

SHARED holds captures/, study/ and tools/score_prop.py. Figures gather in results.json in the output folder.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmark_report import plot, tables
from plenoprop.capture.model import unique_labels
from plenoprop.capture.photos import decode
from plenoprop.capture.read import read_capture
from plenoprop.pictures import on_white, psnr
from plenoprop_kernels.device import open_device

PLENOPROP = Path(sys.executable).with_name("plenoprop")
Figures = dict[str, Any]


def measured(*command: object) -> Figures:
    """Wall-clock seconds, and the peak of the summed memory of the command and its children."""
    began, peak = time.monotonic(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{command} failed")
    return {"wall_seconds": time.monotonic() - began, "gigabytes": peak / 1e9}


class Bench:
    def __init__(self, shared: Path, out: Path, device: str) -> None:
        self.shared, self.captures, self.out, self.device = shared, shared / "captures", out, device

    @cached_property
    def study(self) -> Figures:
        """Its default lego run, on the CPU."""
        command = [sys.executable, "-B", "train.py", "../captures/lego"]
        lines = subprocess.check_output(command, cwd=self.shared / "study", text=True)
        curve = [list(map(float, found)) for found in re.findall(r"\|\s*([\d.]+) s,.*held out ([\d.]+) dB", lines)]
        return {"curve": curve, "seconds": curve[-1][0], "psnr": curve[-1][1]}

    def warm_up(self) -> None:
        """Compile every kernel, so that no timed run does."""
        self.job("warm-up", "reconstruct", self.captures / "lego", "--quality=draft", "--seconds=4", "--triangles=5000")

    def job(self, name: str, goal: str, capture: Path, *options: str) -> Figures:
        shutil.rmtree(self.out / name, ignore_errors=True)
        figures = measured(PLENOPROP, goal, capture, "-o", self.out / name, f"--device={self.device}", *options)
        return figures | {"stages": json.loads((self.out / name / "report.json").read_text())["stages"]}

    def held_out_psnr(self, name: str, capture: Path, views: int | None = None) -> float:
        """Of the PNG files that `plenoprop render` writes, at the photos' full size."""
        job = self.out / name
        subprocess.run([PLENOPROP, "render", job, "-o", job / "views", f"--device={self.device}"], check=True)
        labels = unique_labels(json.loads((job / "report.json").read_text())["stages"]["field"]["held_out"])
        photos = [photo for photo in read_capture(capture).photos if photo.name in labels][:views]
        rendered = (np.array(Image.open(job / "views" / f"{labels[photo.name]}.png")) / 255 for photo in photos)
        return float(
            np.mean([psnr(picture, on_white(decode(photo))) for picture, photo in zip(rendered, photos, strict=True)])
        )

    def field(self, name: str, capture: Path, *options: str, views: int | None = None) -> Figures:
        return self.job(name, "train", capture, *options) | {"psnr": self.held_out_psnr(name, capture, views)}

    def prop(self, name: str, scene: str, *options: str) -> Figures:
        capture = self.captures / scene
        figures = self.job(name, "reconstruct", capture, *options)
        if (capture / "truth").is_dir():
            command: list[Any] = [
                sys.executable,
                "-B",
                self.shared / "tools" / "score_prop.py",
                self.out / name,
                capture / "truth",
            ]
            figures["score"] = json.loads(subprocess.check_output(command))
        if figures["stages"]["field"]["held_out"]:
            figures["psnr"] = self.held_out_psnr(name, capture)
        return figures

    def lego(self, name: str, quality: str, studies: float, *options: str) -> Figures:
        """Trained for a multiple of the study's time."""
        seconds = f"--seconds={0.99 * studies * self.study['seconds']}"
        return self.field(name, self.captures / "lego", f"--quality={quality}", seconds, *options)

    def white_lego(self, name: str) -> Figures:
        flat = self.out / "lego-on-white"
        for photo in read_capture(self.captures / "lego").photos:
            (flat / photo.name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((on_white(decode(photo)) * 255).round().astype(np.uint8)).save(
                flat / photo.name, compress_level=1
            )
        for split in (self.captures / "lego").glob("*.json"):
            shutil.copyfile(split, flat / split.name)
        return self.field(name, flat, "--quality=draft", f"--seconds={0.99 * 0.5 * self.study['seconds']}")

    def runs(self) -> dict[str, Callable[[str], Figures]]:
        lego, bonsai, eighth = self.captures / "lego", self.captures / "bonsai", "--holdout=8"
        if self.device == "cuda":
            return {
                "card-lego-fast": lambda name: self.field(name, lego, "--seconds=3.2"),
                "card-lego-high": lambda name: self.field(name, lego, "--quality=high", "--seconds=30"),
                "card-bonsai-fast": lambda name: self.field(
                    name, bonsai, eighth, "--quality=draft", "--seconds=5.4", views=20
                ),
                "card-bonsai-high": lambda name: self.field(
                    name, bonsai, eighth, "--quality=high", "--seconds=60", views=20
                ),
                "card-6-gb": lambda name: self.field(name, bonsai, eighth, "--memory=6", views=20),
            }
        return {
            "study": lambda name: self.study,
            "lego-half": lambda name: self.lego(name, "draft", 0.5),
            "lego-white": self.white_lego,
            "lego-triple": lambda name: self.lego(name, "standard", 3),
            "urn-draft": lambda name: self.prop(name, "urn", "--quality=draft"),
            "urn-plain-draft": lambda name: self.prop(name, "urn_plain", "--quality=draft"),
            "urn-standard": lambda name: self.prop(name, "urn", eighth, "--memory=8"),
            "fern-standard": lambda name: self.field(name, self.captures / "fern", eighth),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", metavar="SHARED", type=Path)
    parser.add_argument("-o", "--out", type=Path, default=Path("out/benchmark"))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--only", nargs="*", metavar="NAME", help="measure these runs alone; none prints the last tables"
    )
    arguments = parser.parse_args()
    bench, file = (
        Bench(arguments.shared.resolve(), arguments.out.resolve(), arguments.device),
        arguments.out / "results.json",
    )
    runs = bench.runs()
    chosen = list(runs) if arguments.only is None else arguments.only
    if unknown := set(chosen) - set(runs):
        parser.error(f"there is no run called {min(unknown)}; choose from {', '.join(runs)}")
    results = json.loads(file.read_text()) if file.exists() else {}
    if chosen:
        bench.warm_up()
        print(f"On {open_device(arguments.device).description}")
    for name in chosen:
        results[name] = runs[name](name)
        if "study" in vars(bench):
            results[name] = results[name] | {"study_seconds": bench.study["seconds"]}
        file.write_text(json.dumps(results, indent=1))
    print(tables(results))
    plot(results, arguments.out / "lego.svg")


if __name__ == "__main__":
    main()
