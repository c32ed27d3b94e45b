"""The rendered props, and how each stage's time grows with the photos, the pixels and the triangles."""

import shutil
import time

import trimesh

from plenoprop.mesh.decimation import decimate

from .bench import Bench, Figures
from .props import HEAVY_TRIANGLES, bake_heavy
from .studio import shoot

BUDGETS = (10_000, 100_000)  # triangles


def rendered(bench: Bench, name: str) -> Figures:
    return bench.prop(name, shoot(name, bench.out / "captures"), "--quality=draft")


def triangles(bench: Bench, name: str) -> Figures:
    """The asset of the run called few, at two budgets, and from surfaces of two sizes."""
    shutil.copytree(bench.out / "few", bench.out / name, dirs_exist_ok=True)
    photos = bench.out / "captures" / "few" / "images"
    by_budget = []
    for budget in BUDGETS:
        run = bench.job(name, "reconstruct", photos, "--quality=draft", f"--triangles={budget}", afresh=False)
        by_budget.append({"asset": run["stages"]["asset"]})
    subdivided = trimesh.load_mesh(bench.out / name / "surface.ply").subdivide().subdivide()
    file = bench.out / name / "input.ply"
    by_surface = []
    for count in (HEAVY_TRIANGLES // 10, HEAVY_TRIANGLES):
        trimesh.Trimesh(*decimate(subdivided.vertices, subdivided.faces, count)).export(file)
        began = time.monotonic()
        bake_heavy(str(bench.out / "few"), str(file))
        by_surface.append({"asset": {"seconds": time.monotonic() - began}})
    return {"budgets": by_budget, "surfaces": by_surface}
