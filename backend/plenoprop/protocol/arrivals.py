"""Publishes a remote job's downloaded files as a local job's are, with the server's paths replaced by the client's."""

import json
import os
from pathlib import Path
from typing import Any

from ..jobfolder import derived, files, places
from ..jobfolder.folder import JobFolder
from ..jobfolder.origin import Origin
from ..jobfolder.publishing import portable_report, publish_refusal, publishing
from ..jobfolder.result import as_facts, cautions_of
from ..jobfolder.storage import write_json
from .events import Listener, Topic

INPUTS_PLACEHOLDER = "<inputs>"  # stands for the server's copy of the inputs, in what it sends back
RETOUCHED = "retouched"  # among those inputs: the masks that the user has retouched
FOLDER_TOPICS = (Topic.KEPT_FILES, Topic.NEWER_RESULT)  # the server's are about its folder, and not the client's


def json_escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def localise_paths(text: str, roots: dict[str, Path], in_json: bool = False) -> str:
    """Replaces each input's name on the server by its path here."""
    for name, path in roots.items():
        remote = f"{INPUTS_PLACEHOLDER}/{name}"
        local = path.as_posix()
        if in_json:
            remote = json_escaped(remote)
            local = json_escaped(local)
        text = text.replace(remote, local)
    return text


def localise_cameras(file: Path, roots: dict[str, Path], job: Path, home: Path) -> Any:
    """With paths relative to `home`. The server gives those of frames and masks relative to the job folder."""
    cameras = json.loads(file.read_bytes())
    portable_roots = {name: Path(places.portable(path, home)) for name, path in roots.items()}
    for frame in cameras["frames"]:
        for key in frame.keys() & {"file_path", "mask_path"}:
            if files.is_derived(frame[key]):
                frame[key] = Path(os.path.relpath(job / frame[key], home)).as_posix()
            else:
                frame[key] = localise_paths(frame[key], portable_roots)
    return cameras


def add_derived_files(folder: JobFolder, downloads: dict[str, Path]) -> None:
    """The frames and masks that the server made."""
    by_target = {folder.path / name: file for name, file in downloads.items() if files.is_derived(name)}
    for parent in {target.parent for target in by_target}:
        derived.add(parent, {target.name: file for target, file in by_target.items() if target.parent == parent})


def publish_downloads(
    folder: JobFolder, goal: str, downloads: dict[str, Path], roots: dict[str, Path], origin: Origin, listener: Listener
) -> dict[str, Any] | None:
    """`downloads` holds the files by their names, and `roots` the inputs by theirs. Returns the report of a result."""
    inputs = list(roots.values())
    report = None
    if files.REPORT in downloads:
        report = json.loads(localise_paths(downloads[files.REPORT].read_text("utf-8"), roots, in_json=True))
    if not report or files.CAMERAS not in downloads:
        if files.PAGE in downloads:
            refusal_report = report and portable_report(report, folder.path, inputs)
            publish_refusal(folder, refusal_report, downloads[files.PAGE].replace)
        return None

    add_derived_files(folder, downloads)
    report |= as_facts([caution for caution in cautions_of(report) if caution.topic not in FOLDER_TOPICS])
    amended = folder.covering(goal, report)
    if amended and amended.report["world_from_solve"] != report["world_from_solve"]:
        amended = None  # the server no longer had that result, and its frame
    with publishing(folder, goal, amended) as publication:
        public = set(filter(files.is_public, downloads))
        for name in public.difference([files.CAMERAS, files.REPORT, files.PAGE]):
            staged = publication.staging / name
            staged.parent.mkdir(parents=True, exist_ok=True)
            downloads[name].replace(staged)
        cameras = localise_cameras(downloads[files.CAMERAS], roots, folder.path, publication.home)
        write_json(publication.staging / files.CAMERAS, cameras)
        if "colmap_image_path" in report:
            image_root = places.resolved(report["colmap_image_path"], folder.path / report["folder"])
            report["colmap_image_path"] = places.portable(image_root, publication.home)
        return publication.finish(
            report, origin, inputs, {}, listener, lambda path, _: downloads[files.PAGE].replace(path)
        )
