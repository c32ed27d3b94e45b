"""The names in a job folder."""

from pathlib import Path

JOB_FORMAT = 2
JOB = "job.json"
STAGES = "stages"
STAGING = ".staging"  # the next public files. It is not in `stages`, which users delete

CAMERAS = "transforms.json"
POINTS = "points.ply"
SURFACE = "surface.ply"
DENSE = "dense.ply"
PROP = "prop.glb"
LODS = "lods.glb"
COLLISION = "collision.glb"
LIGHT = "light.hdr"
REPORT = "report.json"
PAGE = "report.html"
REFUSAL = "refusal.html"  # the page of a job that did not finish, in a folder whose earlier job did
PUBLIC = (CAMERAS, POINTS, SURFACE, DENSE, PROP, LODS, COLLISION, LIGHT, PAGE, REFUSAL, REPORT)
EXTRAS = "export"
EDITS = "edits"  # meshes that the add-on saved for `edited`. They are the user's

NEWER = {"poses": "newer-poses", "train": "newer-train"}  # by goal: a result that waits beside one that went further
EARLIER = "earlier"  # replaced files that may have been the user's

FRAMES = "frames"  # within `stages`
MASKS = "masks"  # within `stages`
PREVIEWS = "previews"  # within `stages`
UPLOADS = "uploads"  # on a server: a client's files, by digest
RESULTS = "results.json"  # on a server: the listing of a job's files
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".3gp", ".wmv")


def is_public(name: str) -> bool:
    return name in PUBLIC or name.startswith(f"{EXTRAS}/")


def is_derived(name: str) -> bool:
    """Whether it is a video's frame or a made mask."""
    return name.startswith((f"{STAGES}/{FRAMES}/", f"{STAGES}/{MASKS}/")) and name.count("/") == 3


def names_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())


def prop_name(capture: Path) -> str:
    if capture.name == "images" and capture.parent.name.strip("."):
        return capture.parent.name
    return capture.stem if capture.suffix.lower() in VIDEO_SUFFIXES else capture.name
