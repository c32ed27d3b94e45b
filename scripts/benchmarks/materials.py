"""A prop of known paint, gloss and metal, by shared/tools/material.py."""

import json
import subprocess
import sys

from .bench import Bench, Figures

QUALITIES = {"paint-draft": "draft", "paint-standard": "standard", "paint-high": "high"}


def painted_urn(bench: Bench, name: str) -> Figures:
    capture = bench.captures / "urn_paint"
    quality = QUALITIES[name]
    run = bench.prop(name, capture, f"--quality={quality}")
    tool = [sys.executable, "-B", str(bench.shared / "tools" / "material.py")]
    score = json.loads(subprocess.check_output([*tool, "score", bench.out / name, capture]))
    seconds = {stage: facts["seconds"] for stage, facts in run["stages"].items()}
    added = seconds.pop("material") / sum(seconds.values())
    maps = f"{score['base_colour_psnr']:.1f} dB; {score['roughness_error']:.3f}; {score['metal_iou']:.2f}"
    return {
        "rows": [
            (f"urn_paint, {quality}: base colour; roughness error; metal IoU", "25 dB; 0.12; 0.6 at standard", maps),
            ("Its Chamfer", "0.08 at standard", f"{run['score']['chamfer']:.3f}"),
            ("What the material stage adds to its time", "25%", f"{added:.0%}"),
        ]
    }
