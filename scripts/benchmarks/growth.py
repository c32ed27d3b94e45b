"""The rendered props, and how each stage's time grows with the photos, the pixels and the triangles."""

import shutil

from .bench import Bench, Figures
from .studio import shoot

BUDGETS = (10_000, 100_000)


def rendered(bench: Bench, name: str) -> Figures:
    return bench.prop(name, shoot(name, bench.out / "captures"), "--quality=draft")


def triangles(bench: Bench, name: str) -> Figures:
    """The asset of the run called few, at two budgets."""
    shutil.copytree(bench.out / "few", bench.out / name, dirs_exist_ok=True)
    photos = bench.out / "captures" / "few" / "images"
    light, heavy = (
        bench.job(name, "reconstruct", photos, "--quality=draft", f"--triangles={budget}", afresh=False)["stages"]
        for budget in BUDGETS
    )
    return {"light": {"asset": light["asset"]}, "heavy": {"asset": heavy["asset"]}}
