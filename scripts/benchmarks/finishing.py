"""Finishing a prop: the marker sheet's size and floor, quads, and the add-on's click and rebake."""

import json
import shutil
from pathlib import Path

import numpy as np
import trimesh

from environments import BLENDER, program
from plenoprop.geometry import fit_similarity, scale_of

from .bench import Bench, Figures, found_in, measured
from .meshes import PROPS, surface_file
from .studio import SHEET_SCALE, shoot

REBAKED = ("urn-draft", "plush")


def camera_positions(transforms: Path) -> np.ndarray:
    return np.array([frame["transform_matrix"] for frame in json.loads(transforms.read_text())["frames"]])[:, :3, 3]


def sheet(bench: Bench, name: str) -> Figures:
    """Of the run called sheet."""
    capture = shoot("sheet", bench.out / "captures")
    job = bench.out / "sheet"
    fit = fit_similarity(*(camera_positions(folder / "transforms.json") for folder in (capture / "truth", job)))
    true_sides = SHEET_SCALE * trimesh.load_mesh(capture / "truth" / "prop.ply").extents
    height = json.loads((job / "report.json").read_text())["size"][2]
    errors = abs(scale_of(fit) / SHEET_SCALE - 1), abs(height / true_sides[2] - 1)
    score = bench.score("sheet", capture)
    return {
        "rows": [
            ("Marker sheet: error of the scale; of the prop's height", "0.3%", "{:.2%}; {:.2%}".format(*errors)),
            (
                "Its floor's tilt; the prop's footprint",
                "0.2°; 1",
                f"{score['tilt_degrees']:.2f}°; {score['footprint']:.3f}",
            ),
        ]
    }


def quads(bench: Bench, name: str) -> Figures:
    shutil.copytree(surface_file(bench, "urn-draft").parent, bench.out / name, dirs_exist_ok=True)
    options = "--quality=draft", "--topology=quads"
    facts = bench.job(name, "reconstruct", bench.captures / PROPS["urn-draft"], *options, afresh=False)["stages"][
        "asset"
    ]
    glb = trimesh.load_mesh(bench.out / name / "prop.glb")
    mesh = trimesh.Trimesh(glb.vertices, glb.faces)
    share = facts["quads"] / (facts["triangles"] - facts["quads"])
    shape = f"{'closed' if mesh.is_watertight else 'open'}, genus {1 - mesh.euler_number // 2}"
    chamfer = bench.score(name, bench.captures / "urn", "prop.glb")["chamfer"]
    target = "95%; closed, genus 2; 0.08"
    return {"rows": [("urn as quads: their share; shape; Chamfer", target, f"{share:.1%}; {shape}; {chamfer:.3f}")]}


def in_addon(bench: Bench, name: str) -> Figures:
    rows = []
    for prop in REBAKED:
        job = bench.out / f"{name}-{prop}"
        shutil.rmtree(job, ignore_errors=True)
        shutil.copytree(surface_file(bench, prop).parent, job)
        script = Path(__file__).with_name("finishing_in_addon.py")
        found = found_in(
            measured(program(BLENDER, "python"), script, bench.addon, job, **bench.addon_variables)["printed"]
        )
        rows += [
            (
                f"{prop}: from a click to its selection; with a cold start",
                "2 s",
                "{:.1f} s; {:.1f} s".format(*found["click"]),
            ),
            (
                f"{prop}: from an edit to the rebaked prop; with a cold start",
                "15 s",
                "{:.1f} s; {:.1f} s".format(*found["rebake"]),
            ),
            (
                f"{prop}: the longest pump; the import that ends a rebake",
                "50 ms",
                "{:.0f} ms; {:.0f} ms".format(*found["pump"]),
            ),
        ]
    return {"rows": rows}
