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
from plenoprop.asset.building import Asset, Scan, build_asset
from plenoprop.asset.low_poly import AssetOptions
from plenoprop.asset.viewing import Viewer, clay
from plenoprop.capture.model import Shot
from plenoprop.capture.photos import decode
from plenoprop.capture.read import read_capture
from plenoprop.commands.sources import Source, open_source
from plenoprop.export import formats
from plenoprop.geometry import Array, frame_at, transform, unit
from plenoprop.jobfolder.cache import open_stage
from plenoprop.jobfolder.folder import open_result
from plenoprop.material.model import Material
from plenoprop.mesh.decimation import decimate
from plenoprop.mesh.normals import vertex_normals
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.pictures import psnr
from plenoprop.pipeline.records import pack_solve, unpack_dataclass, unpack_solve
from plenoprop.progress import Meter
from plenoprop.report.gallery import on_backdrop, orbit_cameras
from plenoprop.report.shapes import Shape
from plenoprop_kernels.backends.choosing import open_device

from .bench import Bench, Figures, measured
from .studio import SCENES

REAL = {"head": "images", "can": "can.mp4", "plush": "images", "bonsai": ""}
WITHHELD_EVERY = 10  # one sparse point in so many
ON_PROP = 0.05  # how near the surface, against its diagonal, a point is the prop's
HEAVY_TRIANGLES = 2_000_000


def stage_arrays(job: Path, stage: str) -> dict[str, Array]:
    """Under today's names, whichever version stored them."""
    stored = open_stage(open_result(job), stage)
    if not stored:
        sys.exit(f"{job} has no {stage} stage")
    return stored.arrays


def withhold_points(job: Path) -> Array:
    """Take some well-seen sparse points out of a new job's poses, before it trains."""
    file = job / "stages" / "poses.npz"
    with np.load(file) as archive:
        arrays = dict(archive)  # with the header, so that the job takes the file for the one it wrote
    solve = unpack_solve(arrays)
    track_lengths = np.bincount(np.concatenate(list(solve.track_ids.values())), minlength=len(solve.points))
    kept = (np.arange(len(track_lengths)) % WITHHELD_EVERY > 0) | (track_lengths < 3)
    new_ids = kept.cumsum() - 1
    keypoints = {name: solve.keypoints[name][kept[ids]] for name, ids in solve.track_ids.items()}
    track_ids = {name: new_ids[ids[kept[ids]]] for name, ids in solve.track_ids.items()}
    rest = replace(
        solve, points=solve.points[kept], colours=solve.colours[kept], track_ids=track_ids, keypoints=keypoints
    )
    np.savez(file, allow_pickle=False, **arrays | pack_solve(rest))
    return solve.points[~kept]


def cylinder_error(vertices: Array) -> float:
    """The root mean square distance of the wall from the best-fitting cylinder, against its radius."""
    wall = vertices[np.abs(vertices[:, 2] / vertices[:, 2].max() - 0.48) < 0.36][::10]

    def radii(axis: Array) -> Array:
        """The axis is its x and y on the ground, and its two slopes."""
        return np.linalg.norm(np.cross(wall - [*axis[:2], 0], unit(np.append(axis[2:], 1))), axis=1)

    best = radii(least_squares(lambda axis: radii(axis) - radii(axis).mean(), np.zeros(4)).x)
    return float(best.std() / best.mean())


def mask_overlaps(job: Path, references: Path) -> list[float]:
    overlaps = []
    for photo in read_capture(job).photos:
        made = decode(photo)[..., 3] > 127
        reference = decode(replace(photo, mask=references / f"{photo.path.name}.png"))[..., 3] > 127
        overlaps.append((made & reference).sum() / (made | reference).sum())
    return overlaps


def real(bench: Bench, name: str) -> Figures:
    capture = bench.captures / name / REAL[name]
    job = bench.out / name
    bench.job(name, "poses", capture)
    withheld = withhold_points(job)
    run = bench.job(name, "reconstruct", capture, "--quality=draft", afresh=False)
    mesh = trimesh.load_mesh(job / "surface.ply")
    points = transform(np.array(run["world_from_solve"]), withheld)
    distances = Shape(mesh.vertices, mesh.faces).distances(points) / mesh.scale
    above_ground = points[:, 2] > 0.03 * mesh.extents[2]
    near = distances[(distances < ON_PROP) & above_ground]
    posed = f"{run['stages']['poses']['posed']} of {run['stages']['photos']['photos']} posed"
    found = f"{np.median(near):.2%} median, {np.quantile(near, 0.9):.2%} at the 90th percentile, of {len(near)} points"
    guessed = f"{run['stages']['surface']['guessed_share']:.0%} guessed"
    rows = [(f"{name}, draft: withheld points from the surface", "", f"{found}. {posed}; {guessed}")]
    if name == "can":
        rows.append(("can: its wall from the best cylinder", "", f"{cylinder_error(mesh.vertices):.1%} of the radius"))
    if name == "head":
        overlaps = mask_overlaps(job, capture.parent / "truth" / "masks")
        rows.append(("head: its masks' IoU", "0.97", f"{np.mean(overlaps):.3f} mean, {min(overlaps):.3f} least"))
        rows.append(("head: median pose error", "1°", f"{bench.score(name, capture.parent)['median_degrees']:.2f}°"))
    return {"rows": rows}


def contact_row(job: Path) -> Array:
    """The full surface from four sides, and then the asset from two."""
    prop = unpack_dataclass(Asset, stage_arrays(job, "asset"))
    detail = stage_arrays(job, "detail")
    vertices = detail["vertices"]
    faces = detail["faces"]
    world_from_solve = np.array(open_result(job).report["world_from_solve"])
    first_position = stage_arrays(job, "poses")["poses"][0, :3, 3]
    cameras = orbit_cameras(vertices, world_from_solve, first_position)
    caster = RayCaster(vertices, faces)
    normals = vertex_normals(vertices, faces)
    pictures = []
    for camera in cameras:
        hits = caster.cast_from_camera(camera)
        pictures.append(on_backdrop(hits.hit.reshape(camera.lens.height, -1), clay(hits.interpolate(normals), camera)))
    viewer = Viewer(prop, prop.base_colour)
    for camera in cameras[::2]:
        view = viewer.render(camera)
        pictures.append(on_backdrop(view.covered, view.textured))
    return np.hstack(pictures)


def write_contact_sheet(bench: Bench) -> None:
    """clay.png: a contact sheet, with a row for each job that made an asset."""
    jobs = [bench.out / name for name in (*REAL, *SCENES, "urn-draft", "urn-standard", "urn-plain-standard")]
    rows = [contact_row(job) for job in jobs if (job / "stages" / "asset.npz").exists()]
    if rows:
        Image.fromarray(np.vstack(rows)).save(bench.out / "clay.png")


def colouring_psnrs(job: Path, source: Source, prop: Asset) -> Array:
    """Against the held-out photos: of the texture, and of the field's colours at the vertices and at every pixel."""
    viewer = Viewer(prop, prop.base_colour)
    caster = RayCaster(prop.vertices, prop.faces)
    vertex_colours = source.field.colours_at(prop.vertices, prop.normals)
    photos = [photo for photo in read_capture(open_result(job).capture()).photos if photo.name in source.held_out]
    scores = []
    for photo in photos:
        camera = source.cameras[photo.name]
        hits = caster.cast_from_camera(camera)
        view = viewer.render(camera)
        pixel_colours = source.field.colours_at(hits.interpolate(prop.vertices), unit(hits.interpolate(prop.normals)))
        target = decode(photo)[..., :3] / 255
        target_at_hits = target.reshape(-1, 3)[hits.hit]
        scores.append(
            [
                psnr(view.textured, target[view.covered]),
                psnr(hits.interpolate(vertex_colours) / 255, target_at_hits),
                psnr(pixel_colours / 255, target_at_hits),
            ]
        )
    return np.mean(scores, 0)


def asset(bench: Bench, name: str) -> Figures:
    """Of the urn-standard run."""
    job = bench.out / "urn-standard"
    prop = unpack_dataclass(Asset, stage_arrays(job, "asset"))

    score = bench.score(job.name, bench.captures / "urn", "prop.glb")
    welded = trimesh.Trimesh(prop.vertices, prop.faces)
    genus = welded.body_count - welded.euler_number // 2
    shape = f"{score['chamfer']:.3f}; {'watertight' if score['watertight'] else 'open'}; genus {genus}"

    facts = open_result(job).report["stages"]["asset"]
    atlas = f"{facts['charts']}; {facts['atlas_coverage']:.1%}"

    source = open_source(job, bench.device, 1, ignore_event)
    psnrs = "{:.1f} dB, against {:.1f} and {:.1f}".format(*colouring_psnrs(job, source, prop))

    draft = json.loads((bench.out / "results.json").read_text())["urn-draft"]
    page = f"{draft['page_seconds']:.1f} s: {draft['page_seconds'] / draft['wall_seconds']:.1%}"
    return {
        "rows": [
            ("urn, standard: `prop.glb`'s Chamfer and shape", "0.14; both handles open", shape),
            ("Its charts, and their share of the atlas", "150; 65%", atlas),
            ("Its held-out PSNR, against the field's colours at its vertices, and at every pixel", "2 dB over", psnrs),
            ("The report's page, in urn's draft", "5%", page),
        ]
    }


def bake_heavy(job: str, heavy: str) -> None:
    """Our side of `asset_speed`, as a program."""
    mesh = trimesh.load_mesh(heavy, process=False)
    capture = read_capture(Path(job))
    cameras = capture.solve.cameras if capture.solve else {}
    shots = [Shot(photo, cameras[photo.name], [1.0] * 3) for photo in capture.photos]
    cell = float(np.sqrt(2 * mesh.area / len(mesh.faces)))
    scan = Scan(np.array(mesh.vertices), np.array(mesh.faces), cell, frame_at(mesh.centroid, 1 / mesh.extents.max()))
    prop, _ = build_asset(open_device("cpu"), scan, Material.none(), shots, AssetOptions(20_000, 2048), Meter())
    formats.write_textured(Path(heavy).with_suffix(".glb"), {"prop": prop}, prop)


def heavy_surface(bench: Bench) -> Path:
    """urn-standard's, subdivided and brought down to two million triangles, with colours at its vertices."""
    heavy = bench.out / "heavy.ply"
    if not heavy.exists():
        subdivided = trimesh.load_mesh(bench.out / "urn-standard" / "surface.ply").subdivide()
        vertices, faces = decimate(subdivided.vertices, subdivided.faces, HEAVY_TRIANGLES)
        colours = (np.abs(vertices) % 0.1 * 2550).astype(np.uint8)
        trimesh.Trimesh(vertices, faces, vertex_colors=colours, process=False).export(heavy)
    return heavy


def asset_speed(bench: Bench, name: str) -> Figures:
    heavy = heavy_surface(bench)
    scripts = str(Path(__file__).parents[1])
    code = f"import sys; sys.path.append({scripts!r}); import benchmarks.props as p; p.bake_heavy(*sys.argv[1:])"
    run = measured(sys.executable, "-c", code, bench.out / "urn-standard", heavy)
    baseline = measured(program(BLENDER, "python"), Path(__file__).with_name("blender_baseline.py"), heavy)
    seconds = run["wall_seconds"]
    baseline_seconds = baseline["wall_seconds"]
    ratio = seconds / baseline_seconds
    found = f"{seconds:.0f} s against {baseline_seconds:.0f} s: {ratio:.2f}x; {run['gigabytes']:.1f} GB"
    return {"rows": [("2 million triangles to a GLB with three 2K maps, against Blender", "0.5x; 4 GB", found)]}
