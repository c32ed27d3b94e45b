"""The `evaluate` job."""

from pathlib import Path
from typing import Any

import numpy as np

from ..asset.building import Asset
from ..asset.supplied import read_meshes
from ..asset.viewing import Viewer
from ..capture.model import Shot
from ..capture.photos import decode
from ..geometry import GLTF_FROM_WORLD
from ..jobfolder.cache import open_stage
from ..jobfolder.folder import open_result
from ..jobfolder.result import Result
from ..pictures import on_white
from ..pipeline.records import unpack_dataclass
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from ..protocol.settings import EvaluateSettings
from ..report.metrics import score_view
from ..report.pattern import pattern_match
from ..report.shapes import Shape, align, compare
from .held_out import held_out_photos, take_capture
from .sources import job_source, stored_field

NOT_HELD_OUT = "No view was held out, so there is no score. Train with --holdout 8 to get one."
NO_FIELD = "The trained field was deleted, or is on a server, so the held-out views have no score."


def read_shape(path: Path) -> Shape:
    """With Z up, as GLB and OBJ files usually have Y."""
    parts = read_meshes(path)
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [np.zeros((0, 3), int)]
    faces += [part.faces + start for part, start in zip(parts, starts, strict=False) if hasattr(part, "faces")]
    shape = Shape(np.concatenate([part.vertices for part in parts]), np.concatenate(faces))
    if len(shape.vertices) < 4 or np.linalg.matrix_rank(shape.vertices - shape.vertices[0]) < 2:
        raise Refusal(f"{path} has too few points to measure against.")
    return shape.moved(GLTF_FROM_WORLD.T) if path.suffix.lower() in (".glb", ".obj") else shape


def score_pattern(job: Result, shots: list[Shot]) -> float | None:
    stored = open_stage(job, "asset") if "asset" in job.report["stages"] else None
    if not stored:
        return None
    asset = unpack_dataclass(Asset, stored.arrays)
    return pattern_match(Viewer(asset, asset.base_colour), shots)


def score_views(job: Result, device: str, listener: Listener) -> dict[str, Any] | str:
    """At each photo's own size; or why there is no score. What was held out is the field's word."""
    stored = stored_field(job)
    if not stored or not stored.facts["held_out"]:
        return NO_FIELD if not stored and job.report["stages"].get("field", {}).get("held_out") else NOT_HELD_OUT
    source = job_source(job, stored, device, listener)
    meter = Meter(listener, "evaluate")
    photos = held_out_photos(job, source.held_out, source.cameras, meter)
    views = {
        photo.name: score_view(source.field.layers(source.cameras[photo.name]).colour, on_white(decode(photo)))
        for photo in meter.track(photos, len(photos))
    }
    means = {name: float(np.mean([view[name] for view in views.values()])) for name in ("psnr", "mse", "ssim")}
    shots = [Shot(photo, source.cameras[photo.name], [1.0] * 3) for photo in photos]
    return means | {"pattern_match": score_pattern(job, shots), "views": views}


def evaluate_job(job: Result, reference: Path | None, settings: EvaluateSettings, listener: Listener) -> dict[str, Any]:
    stages = job.report["stages"]
    scores: dict[str, Any] = {
        "job": str(job.path),
        "quality": job.report["settings"]["quality"],
        "posed": stages["poses"]["posed"],
        "seconds": round(sum(facts["seconds"] for facts in stages.values()), 1),
        "held_out": None,
        "shape": None,
    }
    views = score_views(job, settings.device, listener)
    scores["note" if isinstance(views, str) else "held_out"] = views
    if reference:
        shape = read_shape(job.path / settings.mesh)
        wanted = read_shape(reference)
        fit = np.eye(4) if settings.aligned else align(shape, wanted)
        scores["shape"] = compare(shape.moved(fit), wanted) | {
            "reference": str(reference),
            "reference_from_world": fit.tolist(),
        }
    return scores


def evaluate_jobs(folders: list[Path], settings: EvaluateSettings, listener: Listener) -> list[dict[str, Any]]:
    """With no reference, each later job's mesh is measured against the first's."""
    given = Path(settings.reference).expanduser() if settings.reference else None
    jobs = [open_result(folder) for folder in folders]
    if settings.capture:
        jobs = [take_capture(job, Path(settings.capture).expanduser().resolve()) for job in jobs]
    for folder in folders:
        if given and not (folder / settings.mesh).is_file():
            raise Refusal(f"{folder} has no {settings.mesh} to measure. Run reconstruct on its capture.")
    if given:
        read_shape(given)  # a bad one is refused before any view is rendered
    scores = []
    for job in jobs:
        mesh = job.path / settings.mesh
        scores.append(evaluate_job(job, given if mesh.is_file() else None, settings, listener))
        given = given or (mesh if mesh.is_file() else None)
    return scores
