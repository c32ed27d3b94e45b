"""Runs and times jobs, beside the study trainer."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

import build_addon
from environments import BLENDER, ROOT
from plenoprop.capture.model import unique_labels
from plenoprop.capture.photos import decode
from plenoprop.capture.read import read_capture
from plenoprop.pictures import on_white, psnr

PLENOPROP = Path(sys.executable).with_name("plenoprop")
Figures = dict[str, Any]


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measured(*command: object, **variables: str) -> Figures:
    """Wall-clock and CPU seconds, the peak of the summed memory of the command and its children, and its output."""
    began = time.monotonic()
    cpu_before = children_cpu_seconds()
    peak_bytes = 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | variables)
    while True:
        try:
            printed = process.communicate(timeout=0.1)[0]
            break
        except subprocess.TimeoutExpired:
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in tree))
    if process.returncode:
        sys.exit(f"{command} failed")
    return {
        "wall_seconds": time.monotonic() - began,
        "cpu_seconds": children_cpu_seconds() - cpu_before,
        "gigabytes": peak_bytes / 1e9,
        "printed": printed,
    }


def found_in(printed: str) -> Any:
    """What a script reported, among all else that Blender prints."""
    return json.loads(printed.rpartition("FOUND ")[2].splitlines()[0])


class Bench:
    def __init__(self, shared: Path, out: Path, device: str) -> None:
        self.shared = shared
        self.captures = shared / "captures"
        self.out = out
        self.device = device

    @cached_property
    def study(self) -> Figures:
        """Its default lego run, on the CPU."""
        command = [sys.executable, "-B", "train.py", "../captures/lego"]
        lines = subprocess.check_output(command, cwd=self.shared / "study", text=True)
        curve = [list(map(float, found)) for found in re.findall(r"\|\s*([\d.]+) s,.*held out ([\d.]+) dB", lines)]
        seconds, final_psnr = curve[-1]
        return {"curve": curve, "seconds": seconds, "psnr": final_psnr}

    @cached_property
    def addon(self) -> Path:
        python = (BLENDER / "python").read_text()
        return build_addon.build(self.out / "addon", [build_addon.HERE], [python])[0]

    @property
    def addon_variables(self) -> dict[str, str]:
        return {
            "BLENDER_USER_RESOURCES": str(self.out / "addon"),
            "PLENOPROP_BACKEND": str(PLENOPROP),
            "PYTHONPATH": str(ROOT / "scripts"),
        }

    def warm_up(self) -> None:
        """Compile every kernel, so that no timed run does."""
        self.job("warm-up", "reconstruct", self.captures / "lego", "--quality=draft", "--seconds=4", "--triangles=5000")

    def job(self, name: str, goal: str, capture: Path, *options: str, afresh: bool = True) -> Figures:
        if afresh:
            shutil.rmtree(self.out / name, ignore_errors=True)
        figures = measured(PLENOPROP, goal, capture, "-o", self.out / name, f"--device={self.device}", *options)
        return figures | json.loads((self.out / name / "report.json").read_text())

    def held_out_psnr(self, name: str, capture: Path, views: int | None = None) -> float:
        """Of the PNG files that `plenoprop render` writes, at the photos' full size."""
        job = self.out / name
        subprocess.run([PLENOPROP, "render", job, "-o", job / "views", f"--device={self.device}"], check=True)
        labels = unique_labels(json.loads((job / "report.json").read_text())["stages"]["field"]["held_out"])
        photos = [photo for photo in read_capture(capture).photos if photo.name in labels][:views]
        scores = []
        for photo in photos:
            rendered = np.array(Image.open(job / "views" / f"{labels[photo.name]}.png")) / 255
            scores.append(psnr(rendered, on_white(decode(photo))))
        return float(np.mean(scores))

    def field(self, name: str, capture: Path, *options: str, views: int | None = None) -> Figures:
        return self.job(name, "train", capture, *options) | {"psnr": self.held_out_psnr(name, capture, views)}

    def score(self, name: str, scene: Path, mesh: str = "surface.ply") -> Figures:
        tool = self.shared / "tools" / "score_prop.py"
        truth = scene / "truth"
        return json.loads(subprocess.check_output([sys.executable, "-B", tool, self.out / name, truth, mesh]))

    def prop(self, name: str, scene: Path, *options: str, part: str = "images") -> Figures:
        figures = self.job(name, "reconstruct", scene / part, *options)
        if figures["stages"]["field"]["held_out"]:
            figures["psnr"] = self.held_out_psnr(name, scene / part)
        return figures | {"score": self.score(name, scene)}

    def lego(self, name: str, quality: str, studies: float, *options: str) -> Figures:
        """Trained for a multiple of the study's time."""
        seconds = f"--seconds={0.99 * studies * self.study['seconds']}"
        return self.field(name, self.captures / "lego", f"--quality={quality}", seconds, *options)

    def white_lego(self, name: str) -> Figures:
        flat = self.out / "lego-on-white"
        for photo in read_capture(self.captures / "lego").photos:
            (flat / photo.name).parent.mkdir(parents=True, exist_ok=True)
            picture = (on_white(decode(photo)) * 255).round().astype(np.uint8)
            Image.fromarray(picture).save(flat / photo.name, compress_level=1)
        for split in (self.captures / "lego").glob("*.json"):
            shutil.copyfile(split, flat / split.name)
        return self.field(name, flat, "--quality=draft", f"--seconds={0.99 * 0.5 * self.study['seconds']}")
