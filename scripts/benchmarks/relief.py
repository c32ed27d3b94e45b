"""The carved stone of SHARED/tools/relief.py, whose relief and colour are known to the pixel."""

import json
import subprocess
import sys

from .bench import Bench, Figures

STONES = {"stone-draft": "draft", "stone-standard": "standard", "stone-high": "high"}
SEED = 2  # the defaults were tuned on the stones of seeds 0 and 1


def stone(bench: Bench, name: str) -> Figures:
    tool = [sys.executable, "-B", str(bench.shared / "tools" / "relief.py")]
    capture = bench.out / "captures" / "stone"
    if not (capture / "truth" / "transforms.json").exists():
        subprocess.run([*tool, "make", capture, str(SEED)], check=True)
    run = bench.job(name, "reconstruct", capture / "images", f"--quality={STONES[name]}")
    return run | {"relief": json.loads(subprocess.check_output([*tool, "score", bench.out / name, capture]))}
