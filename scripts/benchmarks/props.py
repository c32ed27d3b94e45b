"""Real captures against points that training never saw, and the asset against the field and against Blender."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image
from scipy.optimize import least_squares

from environments import BLENDER, program
from plenoprop.api import ignore_event
from plenoprop.asset.building import Asset, Order, build_asset
from plenoprop.asset.viewing import Viewer, clay
from plenoprop.capture.model import Shot
from plenoprop.capture.photos import decode
from plenoprop.capture.read import read_capture
from plenoprop.commands.sources import open_source
from plenoprop.export import formats
from plenoprop.geometry import Array, transform, unit
from plenoprop.jobfolder.folder import open_result
from plenoprop.mesh.decimation import decimate
from plenoprop.mesh.normals import vertex_normals
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.pictures import psnr
from plenoprop.pipeline.records import pack_solve, unpack_dataclass, unpack_solve
from plenoprop.progress import Meter
from plenoprop.report.gallery import on_backdrop, round_about
from plenoprop.report.shapes import Shape
from plenoprop.surface.extraction import Surface
from plenoprop_kernels.backends.choosing import open_device

from .bench import Bench, Figures, measured
from .studio import SCENES

REAL = {"head": "images", "can": "can.mp4", "plush": "images", "bonsai": ""}
WITHHELD, ON_PROP = 10, 0.05  # one point in so many; and how near the surface, against its diagonal, one is the prop's
HEAVY = 2_000_000


def stage_arrays(job: Path, stage: str) -> dict[str, Array]:
    with np.load(job / "stages" / f"{stage}.npz") as stored:
        return dict(stored)


def withhold_points(job: Path) -> Array:
    """Take some well-seen sparse points out of a job's poses, before it trains."""
    arrays = stage_arrays(job, "poses")
    solve = unpack_solve(arrays)
    tracks = np.bincount(np.concatenate(list(solve.track_ids.values())), minlength=len(solve.points))
    kept = (np.arange(len(tracks)) % WITHHELD > 0) | (tracks < 3)
    keypoints = {name: solve.keypoints[name][kept[seen]] for name, seen in solve.track_ids.items()}
    track_ids = {name: (kept.cumsum() - 1)[seen[kept[seen]]] for name, seen in solve.track_ids.items()}
    rest = replace(
        solve, points=solve.points[kept], colours=solve.colours[kept], track_ids=track_ids, keypoints=keypoints
    )
    np.savez(job / "stages" / "poses.npz", allow_pickle=False, **arrays | pack_solve(rest))
    return solve.points[~kept]


def from_cylinder(vertices: Array) -> float:
    """The root mean square distance of the wall from the best-fitting cylinder, against its radius."""
    wall = vertices[np.abs(vertices[:, 2] / vertices[:, 2].max() - 0.48) < 0.36][::10]

    def radii(axis: Array) -> Array:
        return np.linalg.norm(np.cross(wall - [*axis[:2], 0], unit(np.append(axis[2:], 1))), axis=1)

    best = radii(least_squares(lambda axis: radii(axis) - radii(axis).mean(), np.zeros(4)).x)
    return float(best.std() / best.mean())


def real(bench: Bench, name: str) -> Figures:
    capture, job = bench.captures / name / REAL[name], bench.out / name
    bench.job(name, "poses", capture)
    withheld = withhold_points(job)
    run, mesh = (
        bench.job(name, "reconstruct", capture, "--quality=draft", afresh=False),
        trimesh.load_mesh(job / "surface.ply"),
    )
    points = transform(np.array(run["world_from_solve"]), withheld)
    misses = np.linalg.norm(Shape(mesh.vertices, mesh.faces).nearest(points) - points, axis=1) / mesh.scale
    near = misses[(misses < ON_PROP) & (points[:, 2] > 0.03 * mesh.extents[2])]
    posed = f"{run['stages']['poses']['posed']} of {run['stages']['photos']['photos']} posed"
    found = f"{np.median(near):.2%} median, {np.quantile(near, 0.9):.2%} at the 90th percentile, of {len(near)} points"
    rest = f"{run['stages']['surface']['guessed_share']:.0%} guessed"
    rows = [(f"{name}, draft: withheld points from the surface", "", f"{found}. {posed}; {rest}")]
    if name == "can":
        rows.append(("can: its wall from the best cylinder", "", f"{from_cylinder(mesh.vertices):.1%} of the radius"))
    if name == "head":
        rows.append(("head: median pose error", "1°", f"{bench.score(name, capture.parent)['median_degrees']:.2f}°"))
    return {"rows": rows}


def write_sheet(bench: Bench) -> None:
    """clay.png: each full surface from four sides, and then its asset from two."""
    rows = []
    for job in (bench.out / name for name in (*REAL, *SCENES, "urn-draft", "urn-standard", "urn-plain-standard")):
        if (job / "stages" / "asset.npz").exists():
            own = unpack_dataclass(Asset, stage_arrays(job, "asset"))
            full = unpack_dataclass(Surface, stage_arrays(job, "surface"))
            frame = np.array(open_result(job).report["world_from_solve"])
            eye = stage_arrays(job, "poses")["poses"][0, :3, 3]
            cameras, caster = round_about(full.vertices, frame, eye), RayCaster(full.vertices, full.faces)
            normals, viewer = vertex_normals(full.vertices, full.faces), Viewer(own, own.base_colour)
            sights = [
                (hits.hit.reshape(camera.lens.height, -1), clay(hits.blend(normals), camera))
                for camera in cameras
                for hits in [caster.look(camera)]
            ]
            sights += [(sight.covered, sight.textured) for sight in map(viewer.look, cameras[::2])]
            rows.append(np.hstack([on_backdrop(*sight) for sight in sights]))
    if rows:
        Image.fromarray(np.vstack(rows)).save(bench.out / "clay.png")


def asset(bench: Bench, name: str) -> Figures:
    """Of the urn-standard run. The field colours the same mesh at its vertices, and then at every pixel."""
    job, device = bench.out / "urn-standard", bench.device
    source, score, report = (
        open_source(job, device, 1, ignore_event),
        bench.score(job.name, bench.captures / "urn", "prop.glb"),
        open_result(job).report,
    )
    own = unpack_dataclass(Asset, stage_arrays(job, "asset"))
    viewer, caster, at_vertices = (
        Viewer(own, own.base_colour),
        RayCaster(own.vertices, own.faces),
        source.field.colours_at(own.vertices, own.normals),
    )
    scores = []
    for photo in (photo for photo in read_capture(open_result(job).capture()).photos if photo.name in source.held_out):
        hits, sight = caster.look(source.cameras[photo.name]), viewer.look(source.cameras[photo.name])
        at_pixels, wanted = (
            source.field.colours_at(hits.blend(own.vertices), unit(hits.blend(own.normals))),
            decode(photo)[..., :3] / 255,
        )
        others = (
            psnr(colours / 255, wanted.reshape(-1, 3)[hits.hit]) for colours in (hits.blend(at_vertices), at_pixels)
        )
        scores.append([psnr(sight.textured, wanted[sight.covered]), *others])
    facts, welded = report["stages"]["asset"], trimesh.Trimesh(own.vertices, own.faces)
    genus = welded.body_count - welded.euler_number // 2
    shape = f"{score['chamfer']:.3f}; {'watertight' if score['watertight'] else 'open'}; genus {genus}"
    draft = json.loads((bench.out / "results.json").read_text())["urn-draft"]
    return {
        "rows": [
            ("urn, standard: `prop.glb`'s Chamfer and shape", "0.14; both handles open", shape),
            (
                "Its charts, and their share of the atlas",
                "150; 65%",
                f"{facts['charts']}; {facts['atlas_coverage']:.1%}",
            ),
            (
                "Its held-out PSNR, against the field's colours at its vertices, and at every pixel",
                "2 dB over",
                "{:.1f} dB, against {:.1f} and {:.1f}".format(*np.mean(scores, 0)),
            ),
            (
                "The report's page, in urn's draft",
                "5%",
                f"{draft['page_seconds']:.1f} s: {draft['page_seconds'] / draft['wall_seconds']:.1%}",
            ),
        ]
    }


def bake_heavy(job: str, heavy: str) -> None:
    """Our side of `asset_speed`, as a program."""
    mesh, capture = trimesh.load_mesh(heavy, process=False), read_capture(Path(job))
    cameras, cell = capture.solve.cameras if capture.solve else {}, float(np.sqrt(2 * mesh.area / len(mesh.faces)))
    shots = [Shot(photo, cameras[photo.name], [1.0] * 3) for photo in capture.photos]
    surface = Surface(np.array(mesh.vertices), np.array(mesh.faces), np.zeros(0), np.zeros(0), cell, np.eye(4))
    own = build_asset(open_device("cpu"), surface, shots, Order(20_000, 2048), Meter())[0]
    formats.write_textured(Path(heavy).with_suffix(".glb"), {"prop": own}, own)


def heavy_surface(bench: Bench) -> Path:
    """urn-standard's, subdivided and brought down to two million triangles, with colours at its vertices."""
    if not (heavy := bench.out / "heavy.ply").exists():
        finer = trimesh.load_mesh(bench.out / "urn-standard" / "surface.ply").subdivide()
        vertices, faces = decimate(finer.vertices, finer.faces, HEAVY)
        trimesh.Trimesh(
            vertices, faces, vertex_colors=(np.abs(vertices) % 0.1 * 2550).astype(np.uint8), process=False
        ).export(heavy)
    return heavy


def asset_speed(bench: Bench, name: str) -> Figures:
    heavy, call = (
        heavy_surface(bench),
        "import sys; sys.path.append({!r}); import benchmarks.props as p; p.bake_heavy(*sys.argv[1:])",
    )
    ours = measured(
        sys.executable, "-c", call.format(str(Path(__file__).parents[1])), bench.out / "urn-standard", heavy
    )
    theirs = measured(program(BLENDER, "python"), Path(__file__).with_name("blender_baseline.py"), heavy)[
        "wall_seconds"
    ]
    seconds = ours["wall_seconds"]
    found = f"{seconds:.0f} s against {theirs:.0f} s: {seconds / theirs:.2f}x; {ours['gigabytes']:.1f} GB"
    return {"rows": [("2 million triangles to a GLB with three 2K maps, against Blender", "0.5x; 4 GB", found)]}
