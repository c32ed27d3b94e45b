"""A remote job's files, once they are here, are published as a local job's are."""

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

ROOT = "<inputs>"  # stands for the server's copy of the inputs, in what it sends back
RETOUCHED = "retouched"  # among those inputs: the masks that the user has retouched
FOLDER_TOPICS = (Topic.KEPT_FILES, Topic.NEWER_RESULT)  # the server's are about its folder, and not the client's


def localised(text: str, roots: dict[str, Path], escape: bool = False) -> str:
    for name, path in roots.items():
        theirs, ours = (json.dumps(own)[1:-1] if escape else own for own in (f"{ROOT}/{name}", path.as_posix()))
        text = text.replace(theirs, ours)
    return text


def local_cameras(file: Path, roots: dict[str, Path], job: Path, home: Path) -> Any:
    """The server leads to frames and masks from the job folder."""
    cameras = json.loads(file.read_bytes())
    links = {name: Path(places.portable(path, home)) for name, path in roots.items()}
    for frame in cameras["frames"]:
        for key in frame.keys() & {"file_path", "mask_path"}:
            if files.is_derived(frame[key]):
                frame[key] = Path(os.path.relpath(job / frame[key], home)).as_posix()
            else:
                frame[key] = localised(frame[key], links)
    return cameras


def publish_arrivals(
    folder: JobFolder, goal: str, arrived: dict[str, Path], roots: dict[str, Path], origin: Origin, listener: Listener
) -> dict[str, Any] | None:
    """`arrived` holds the files by their names, and `roots` the inputs by theirs. Returns the report of a result."""
    inputs, report = list(roots.values()), None
    if files.REPORT in arrived:
        report = json.loads(localised(arrived[files.REPORT].read_text("utf-8"), roots, escape=True))
    if not report or files.CAMERAS not in arrived:
        if files.PAGE in arrived:
            publish_refusal(
                folder, report and portable_report(report, folder.path, inputs), arrived[files.PAGE].replace
            )
        return None
    made = {folder.path / name: file for name, file in arrived.items() if files.is_derived(name)}
    for parent in {path.parent for path in made}:
        derived.add(parent, {path.name: file for path, file in made.items() if path.parent == parent})
    report |= as_facts([caution for caution in cautions_of(report) if caution.topic not in FOLDER_TOPICS])
    amended = folder.covering(goal, report)
    if amended and amended.report["world_from_solve"] != report["world_from_solve"]:
        amended = None  # the server no longer had that result, and its frame
    with publishing(folder, goal, amended) as publication:
        for name in set(filter(files.is_public, arrived)).difference([files.CAMERAS, files.REPORT, files.PAGE]):
            (publication.staging / name).parent.mkdir(parents=True, exist_ok=True)
            arrived[name].replace(publication.staging / name)
        cameras = local_cameras(arrived[files.CAMERAS], roots, folder.path, publication.home)
        write_json(publication.staging / files.CAMERAS, cameras)
        if "colmap_image_path" in report:
            root = places.resolved(report["colmap_image_path"], folder.path / report["folder"])
            report["colmap_image_path"] = places.portable(root, publication.home)
        return publication.finish(
            report, origin, inputs, {}, listener, lambda path, _: arrived[files.PAGE].replace(path)
        )
