"""The `evaluate` job."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..asset.supplied import read_meshes
from ..capture.model import unique_labels
from ..capture.photos import decode
from ..capture.scan import try_inspect
from ..capture.transforms import read_frames
from ..geometry import GLTF_FROM_WORLD
from ..pictures import on_white
from ..progress import Meter
from ..protocol import files
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from ..protocol.settings import EvaluateSettings
from ..report.metrics import score_view
from ..report.shapes import Shape, align, compare
from .folder import JobFolder
from .sources import open_source

NOT_HELD_OUT = "No view was held out, so there is no score. Train with --holdout 8 to get one."


def read_shape(path: Path) -> Shape:
    """With Z up, as GLB and OBJ files usually have Y."""
    parts = read_meshes(path)
    starts, faces = np.cumsum([0, *(len(part.vertices) for part in parts)]), [np.zeros((0, 3), int)]
    faces += [part.faces + start for part, start in zip(parts, starts, strict=False) if hasattr(part, "faces")]
    shape = Shape(np.concatenate([part.vertices for part in parts]), np.concatenate(faces))
    if len(shape.vertices) < 4 or np.linalg.matrix_rank(shape.vertices - shape.vertices[0]) < 2:
        raise Refusal(f"{path} has too few points to measure against.")
    return shape.moved(GLTF_FROM_WORLD.T) if path.suffix.lower() in (".glb", ".obj") else shape


def score_views(job: Path, report: dict[str, Any], device: str, listener: Listener) -> dict[str, dict[str, float]]:
    """At each photo's own size. What was held out is the field's word, whatever the cameras' file says since."""
    source, scores = open_source(job, device, 1, listener), {}
    labels, frames = (
        unique_labels(list(source.cameras)),
        {frame.values["label"]: frame for frame in read_frames(job / files.CAMERAS)},
    )
    for name in Meter(listener, "evaluate").track(source.held_out, len(source.held_out)):
        frame, camera = frames[labels[name]], source.cameras[name]
        photo = try_inspect((name, frame.path("file_path")))
        if isinstance(photo, str) or photo.size != (camera.lens.width, camera.lens.height):
            raise Refusal(f"{frame.path('file_path')}, a held-out photo, is missing or has changed. Put it back.")
        mask = frame.path("mask_path") if "mask_path" in frame.values else None
        photo = replace(photo, mask=mask, alpha=photo.alpha and report["settings"]["masks"] != "none")
        scores[name] = score_view(source.field.layers(camera).colour, on_white(decode(photo)))
    return scores


def evaluate_job(job: Path, reference: Path | None, settings: EvaluateSettings, listener: Listener) -> dict[str, Any]:
    report = JobFolder(job).report()
    stages = report["stages"]
    result: dict[str, Any] = {
        "job": str(job),
        "quality": report["settings"]["quality"],
        "posed": stages["poses"]["posed"],
    }
    result |= {"seconds": round(sum(facts["seconds"] for facts in stages.values()), 1), "held_out": None, "shape": None}
    if stages.get("field", {}).get("held_out"):
        views = score_views(job, report, settings.device, listener)
        means = {name: float(np.mean([view[name] for view in views.values()])) for name in ("psnr", "mse", "ssim")}
        result["held_out"] = means | {"views": views}
    else:
        result["note"] = NOT_HELD_OUT
    if reference:
        shape, wanted = read_shape(job / settings.mesh), read_shape(reference)
        fit = np.eye(4) if settings.aligned else align(shape, wanted)
        result["shape"] = compare(shape.moved(fit), wanted) | {
            "reference": str(reference),
            "reference_from_world": fit.tolist(),
        }
    return result


def evaluate(jobs: list[Path], settings: EvaluateSettings, listener: Listener) -> list[dict[str, Any]]:
    """With no reference, each later job's mesh is measured against the first's."""
    given = Path(settings.reference).expanduser() if settings.reference else None
    for job in jobs:
        if not JobFolder(job).is_finished():
            raise Refusal(f"{job} holds no finished job. Give the output folder of one.")
        if given and not (job / settings.mesh).is_file():
            raise Refusal(f"{job} has no {settings.mesh} to measure. Run reconstruct on its capture.")
    if given:
        read_shape(given)  # a bad one is refused before any view is rendered
    results = []
    for job in jobs:
        meshed = (job / settings.mesh).is_file()
        results.append(evaluate_job(job, given if meshed else None, settings, listener))
        given = given or (job / settings.mesh if meshed else None)
    return results
