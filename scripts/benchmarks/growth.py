"""The rendered props, and how each stage's time grows with the photos, the pixels and the triangles."""

import shutil
import time

import trimesh

from plenoprop.mesh.decimation import decimate

from .bench import Bench, Figures
from .props import HEAVY, bake_heavy
from .studio import shoot

BUDGETS = (10_000, 100_000)


def rendered(bench: Bench, name: str) -> Figures:
    return bench.prop(name, shoot(name, bench.out / "captures"), "--quality=draft")


def triangles(bench: Bench, name: str) -> Figures:
    """The asset of the run called few, at two budgets, and from surfaces of two sizes."""
    shutil.copytree(bench.out / "few", bench.out / name, dirs_exist_ok=True)
    photos = bench.out / "captures" / "few" / "images"
    light, heavy = (
        bench.job(name, "reconstruct", photos, "--quality=draft", f"--triangles={budget}", afresh=False)["stages"]
        for budget in BUDGETS
    )
    finer, baked = trimesh.load_mesh(bench.out / name / "surface.ply").subdivide().subdivide(), []
    for count in (HEAVY // 10, HEAVY):
        trimesh.Trimesh(*decimate(finer.vertices, finer.faces, count)).export(file := bench.out / name / "input.ply")
        began = time.monotonic()
        bake_heavy(str(bench.out / "few"), str(file))
        baked.append({"asset": {"seconds": time.monotonic() - began}})
    return {"budgets": [{"asset": light["asset"]}, {"asset": heavy["asset"]}], "surfaces": baked}
