"""The names in a job folder."""

from pathlib import Path

JOB_FORMAT = 1
JOB, STAGES = "job.json", "stages"
CAMERAS, POINTS, SURFACE, PROP, REPORT = "transforms.json", "points.ply", "surface.ply", "prop.glb", "report.json"
DENSE, LODS, COLLISION, PAGE, EXTRAS = "dense.ply", "lods.glb", "collision.glb", "report.html", "export"
REFUSAL = "refusal.html"  # the page of a job that did not finish, in a folder whose earlier job did
PUBLIC = (CAMERAS, POINTS, SURFACE, DENSE, PROP, LODS, COLLISION, PAGE, REFUSAL, REPORT)
STAGE_NAMES = ("photos", "poses", "field", "surface", "asset")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".3gp", ".wmv")
UPLOADS, RESULTS = "uploads", "results.json"  # on a server: a client's files by digest, and the listing of a job's


def is_result(name: str) -> bool:
    return name in PUBLIC or name.startswith((f"{EXTRAS}/", f"{STAGES}/frames/", f"{STAGES}/masks/"))


def prop_name(capture: Path) -> str:
    return (
        capture.parent.name
        if capture.name == "images"
        else capture.stem
        if capture.suffix.lower() in VIDEO_SUFFIXES
        else capture.name
    )
