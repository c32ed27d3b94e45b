"""What users stored with a released version, read as today's. Each step leads from one version to the next.

Reading changes nothing on the disk: a folder takes today's format when a job next writes to it.
"""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from ..protocol.events import Topic
from ..protocol.settings import Settings
from . import files, places
from .origin import CAPTURE, Origin
from .stages import CHECKPOINT
from .storage import digest, key_of, read_json

Record = dict[str, Any]
Stored = tuple[dict[str, Any], Record]  # a stage's arrays, and its facts
UNPOSED_REASONS = ("it shares too little with the others", "it is in a group that could not be joined to the rest")
LAYOUT_2_NAMES = {  # by stage, and by an array's name in layout 1
    "poses": {"sightings": "track_ids", "marks": "keypoints", "sighting_ends": "track_ends"},
    CHECKPOINT: {"places": "row_cells", "seen": "max_weight", "interest": "importance", "tile_errors": "error_map"},
    "field": {"places": "row_cells"},
    "surface": {"stage_from_solve": "object_from_solve"},
}


def with_topics(report: Record) -> Record:
    """Format 1 kept only the cautions' texts. Those that repeat the list of rejected photos can be made again."""
    rejected = report.get("rejected_photos", {})
    losses = {f"{name} was left out: {reason}." for name, reason in rejected.items()}
    losses.add(f"{len(rejected) - 7} more were left out; the report names them.")
    cautions = report.get("cautions", [])
    topics = [str(Topic.PHOTO_LEFT_OUT if text in losses else Topic.GENERAL) for text in cautions]
    return {"caution_topics": topics} | report | {"cautions": cautions}


def old_path(text: str, job: Path) -> Path:
    """A whole path of another system keeps its name alone."""
    if Path(text).is_absolute() or not (PureWindowsPath(text).drive or text.startswith("/")):
        return Path(text).expanduser().absolute()
    return job.parent / PureWindowsPath(text).name


def file_of(photo: str, capture: Path) -> str:
    """The file in the capture that a photo came from: itself, or its video."""
    video = PurePosixPath(photo).parent
    if video.suffix.lower() not in files.VIDEO_SUFFIXES:
        return photo
    return "." if capture.suffix.lower() in files.VIDEO_SUFFIXES else str(video)


def old_origin(record: Record, report: Record, capture: Path, job: Path) -> Origin:
    """The cameras' file lists the posed photos in the order of their bearings, and says where their masks were."""
    names = list(report.get("coverage", {}).get("bearings", {}))
    folders = [old_path(text, job) for text in record.get("inputs", [])]
    origin = Origin.of(job, capture, folders, {file_of(name, capture): None for name in names})
    for name, frame in zip(names, read_json(job / files.CAMERAS).get("frames", []), strict=False):
        root = frame["file_path"].removesuffix(name)
        paths = {"photo": frame["file_path"], "mask": frame.get("mask_path")}
        for role, text in paths.items():
            if text and root != frame["file_path"] and text.startswith(root) and not files.is_derived(text):
                paths[role] = f"{CAPTURE}/{text.removeprefix(root)}"
            elif text:
                paths[role] = places.portable(places.resolved(text, job), job)
        # Of every photo, since the field in the folder may hold out others than its report says.
        origin.held_out[name] = paths | {"photo_digest": None, "mask_digest": None}
    return origin


def record_from_1(record: Record, job: Path) -> Record:
    """Format 1 listed its files with no digests, had one result, and kept that in report.json alone."""
    ledger: dict[str, str | None] = dict.fromkeys(filter(files.is_public, record.get("files", files.PUBLIC)))
    report = read_json(job / files.REPORT)
    if report and (job / files.REPORT).read_bytes() == json.dumps(report, indent=1).encode():
        ledger[files.REPORT] = digest(job / files.REPORT)  # it is as it was written, and its whole paths should go
    results = {}
    if str(report.get("verdict")).startswith("done"):
        capture = old_path(report["capture"], job)
        origin = old_origin(record, report, capture, job)
        trained = "field" in report["stages"] or (job / files.STAGES / "field.npz").exists()
        goal = "train" if trained else "poses"
        if files.PROP in report["files"]:
            goal = "reconstruct"
        settings = asdict(Settings()) | report.get("settings", {})
        paths = {name: old_path(text, job) for name, text in Settings.paths_among(settings).items()}
        settings |= {name: places.portable(path, job) for name, path in paths.items()}
        report = with_topics(report) | {"goal": goal, "name": files.prop_name(capture), "folder": ""}
        report |= {"capture": places.portable(capture, job), "settings": settings}
        report["files"] = list(filter(files.is_public, report["files"]))
        if "colmap_image_path" in report:
            report["colmap_image_path"] = places.portable(old_path(report["colmap_image_path"], job), job)
        results[""] = {"goal": goal, "report": places.scrubbed(report, job, [capture]), "origin": asdict(origin)}
    return {"plenoprop_format": 2, "files": ledger, "results": results, "frames": record.get("frames", {})}


def stage_from_1(stage: str, stored: Stored) -> Stored:
    arrays, facts = stored
    names = LAYOUT_2_NAMES.get(stage, {})
    return {names.get(name, name): array for name, array in arrays.items()}, with_topics(facts)


def stage_from_2(stage: str, stored: Stored) -> Stored:
    """Only the asset has a later layout. It had no height map, which is as one that spans no length."""
    arrays, facts = stored
    flat = {"height_map": 0 * arrays["occlusion"].astype("uint16"), "height_range": 0 * arrays["uvs"].max()}
    return arrays | flat, facts


def stage_from_3(stage: str, stored: Stored) -> Stored:
    """The asset had one roughness throughout, of 0.85, and no metal."""
    arrays, facts = stored
    return arrays | {"roughness": 0 * arrays["occlusion"] + 217, "metal": 0 * arrays["occlusion"]}, facts


def stage_from_4(stage: str, stored: Stored) -> Stored:
    """The asset was all triangles."""
    arrays, facts = stored
    return arrays | {"quads": 0 * arrays["faces"].max()}, facts


RECORD_STEPS: dict[int, Callable[[Record, Path], Record]] = {1: record_from_1}
STAGE_STEPS: dict[int, Callable[[str, Stored], Stored]] = {
    1: stage_from_1,
    2: stage_from_2,
    3: stage_from_3,
    4: stage_from_4,
}


def migrate_record(record: Record, job: Path) -> Record:
    while record["plenoprop_format"] < files.JOB_FORMAT:
        record = RECORD_STEPS[record["plenoprop_format"]](record, job)
    return record


def migrate_stage(stage: str, stored: Stored, layout: int, wanted: int) -> Stored:
    for step in range(layout, wanted):
        stored = STAGE_STEPS[step](stage, stored)
    return stored


def key_in_layout_1(stage: str, inputs: list[Any], memory: float) -> str:
    """The first two stages' keys held the package's version, and the field's the memory setting."""
    if stage in ("photos", "poses"):
        return key_of("0.3.0", *inputs)
    if stage in ("field", CHECKPOINT):
        solve_key, training, held_out, focus = inputs[:4]
        return key_of(solve_key, [*training, float(memory)], held_out, focus)
    return key_of(*inputs)


def screened_names(report: Record, posed: list[str]) -> list[str]:
    """The photos that have thumbnails, in their order. Format 1 has no other likeness of a photo."""
    return sorted([*posed, *(name for name, why in report["rejected_photos"].items() if why in UNPOSED_REASONS)])
