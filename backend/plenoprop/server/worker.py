"""What a server's worker process runs: the job, and for a remote one the unpacking before it and the packing after."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from .. import api, isolation
from ..jobfolder import files, places
from ..jobfolder.folder import JobFolder
from ..jobfolder.result import names_of
from ..jobfolder.storage import digest, key_of, read_json, write_json
from ..protocol.arrivals import FOLDER_TOPICS, INPUTS_PLACEHOLDER, RETOUCHED
from ..protocol.errors import JobError, Refusal
from ..protocol.events import Caution, Done, Event, Listener, Note
from ..protocol.messages import GOALS, MAX_LISTING_BYTES, Message, is_safe_name, read_listing
from ..protocol.settings import Settings

INPUTS_PATH = re.compile(r"(?:\.\./)+inputs(?=/)")  # the inputs' folder, as the job's files here refer to it


def run(request: Message, listener: Listener) -> Done:
    goal = request["goal"]
    source = request["source"]
    target = request["target"]
    settings: Any = GOALS[goal](**request["settings"])
    if "listing" in request:
        return run_remote(goal, source, Path(target), request["listing"], settings, listener)
    if isinstance(settings, Settings):
        report = api.run_job(goal, source, target, settings, listener, isolation.control_flags)
        return Done(f"Done. The files are in {Path(target).name}.", names_of(report))
    commands: dict[str, Any] = {"render": api.render_views, "cutout": api.cut_out, "undistort": api.undistort}
    written = commands[goal](source, target, settings, listener)
    return Done("Done.", [os.path.relpath(path, Path(target).resolve().parent) for path in written])


def verified_upload(uploads: Path, expected_digest: str) -> Path:
    file = uploads / expected_digest
    if not file.is_file() or digest(file) != expected_digest:
        file.unlink(missing_ok=True)
        raise JobError("A file did not reach the server whole. Run the job again to send it afresh.")
    return file


def unpack_inputs(uploads: Path, listing_digest: str, inputs: Path) -> list[str]:
    """Each upload is checked against its digest, and linked in under its name. Returns the names that are unsafe."""
    listing_file = verified_upload(uploads, listing_digest)
    if listing_file.stat().st_size > MAX_LISTING_BYTES:
        raise Refusal("The job's listing of files is too long.")
    shutil.rmtree(inputs, ignore_errors=True)
    unsafe_names = []
    for name, (_, file_digest) in read_listing(listing_file.read_bytes()).items():
        if is_safe_name(name):
            link = inputs / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(verified_upload(uploads, file_digest))
        else:
            unsafe_names.append(name)
    return unsafe_names


def withheld_photos(names: list[str], source: str) -> dict[str, str]:
    """The photos and videos among the names, each with the reason to report for leaving it out."""
    from ..capture.photos import SUFFIXES

    pictures = (name for name in names if PurePosixPath(name).suffix.lower() in (*SUFFIXES, *files.VIDEO_SUFFIXES))
    return {name.removeprefix(f"{source}/"): "the server cannot store a file of that name" for name in pictures}


def install_retouched_masks(inputs: Path, out: JobFolder) -> None:
    """They are a set with no ledger, and so count as retouched here too."""
    with out.claim([]):
        for earlier in (out.cache / files.MASKS).glob(f"{RETOUCHED}-*"):
            shutil.rmtree(earlier)
        if masks := sorted((inputs / RETOUCHED).glob("*.png")):
            name = f"{RETOUCHED}-{key_of(list(map(digest, masks)))[:8]}"
            shutil.copytree(inputs / RETOUCHED, out.cache / files.MASKS / name)


def pack_results(space: Path, home: Path, sources: dict[str, Path]) -> None:
    """A copy of the public files with this machine's folders taken out, and any frames and masks that they refer to."""
    out = (space / "out").resolve()
    results = space / "results"
    cameras = read_json(sources[files.CAMERAS]) if files.CAMERAS in sources else {"frames": []}
    derived_folders = set()
    for frame in cameras["frames"]:
        for key in frame.keys() & {"file_path", "mask_path"}:
            path = places.resolved(frame[key], home)
            if path.is_relative_to(out):
                frame[key] = path.relative_to(out).as_posix()
                derived_folders.add(path.parent)
            else:
                frame[key] = INPUTS_PATH.sub(INPUTS_PLACEHOLDER, frame[key], 1)
    derived_files = [file for folder in derived_folders for file in folder.glob("[!.]*")]
    sources = sources | {file.relative_to(out).as_posix(): file for file in derived_files}

    for name, source in sources.items():
        target = results / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if name == files.CAMERAS:
            write_json(target, cameras)
        elif name in (files.REPORT, files.PAGE):
            replacement = INPUTS_PLACEHOLDER if name == files.REPORT else ""
            target.write_text(INPUTS_PATH.sub(replacement, source.read_text("utf-8")), "utf-8")
        else:
            target.hardlink_to(source)
    listing = {name: [(results / name).stat().st_size, digest(results / name)] for name in sources}
    write_json(space / files.RESULTS, listing)


def pack_refusal(space: Path, out: Path) -> None:
    """The page that explains a refusal, if the job wrote one, and its report."""
    if (out / files.REFUSAL).exists():
        pack_results(space, out, {files.PAGE: out / files.REFUSAL})
    elif read_json(out / files.REPORT).get("verdict") == "refused":
        pack_results(space, out, {name: out / name for name in (files.PAGE, files.REPORT)})


def run_remote(
    goal: str, source: str, space: Path, listing_digest: str, settings: Settings, listener: Listener
) -> Done:
    space.mkdir(parents=True, exist_ok=True)
    inputs = space.resolve() / "inputs"
    out = JobFolder(space.resolve() / "out")

    def redacted(text: str) -> str:
        return text.replace(str(inputs), INPUTS_PLACEHOLDER).replace(str(space.resolve()), "the server")

    def relay(event: Event) -> None:
        if isinstance(event, Caution) and event.topic in FOLDER_TOPICS:
            return
        if isinstance(event, Note | Caution):
            event = replace(event, text=redacted(event.text))
        listener(event)

    (space / files.RESULTS).unlink(missing_ok=True)
    shutil.rmtree(space / "results", ignore_errors=True)
    (out.path / files.REFUSAL).unlink(missing_ok=True)
    try:
        unsafe_names = unpack_inputs(space.parent / files.UPLOADS, listing_digest, inputs)
        withheld = withheld_photos(unsafe_names, source)
        install_retouched_masks(inputs, out)
        server_paths: dict[str, Any] = {name: str(inputs / path) for name, path in settings.paths.items()}
        settings = replace(settings, **server_paths)
        capture = inputs / source
        capture.parent.mkdir(parents=True, exist_ok=True)
        if not capture.exists():
            capture.mkdir()  # an empty folder has no files to bring it
        report = api.run_job(goal, capture, out.path, settings, relay, isolation.control_flags, withheld)
    except Refusal as refusal:
        pack_refusal(space, out.path)
        raise Refusal(redacted(str(refusal))) from refusal
    except (JobError, OSError) as error:
        raise JobError(redacted(str(error))) from error
    home = out.path / report["folder"]
    pack_results(space, home, {name: home / name for name in report["files"]})
    return Done("Done.", report["files"])
