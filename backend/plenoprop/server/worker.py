"""What a server's worker process runs."""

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
from ..protocol.arrivals import FOLDER_TOPICS, RETOUCHED, ROOT
from ..protocol.errors import JobError, Refusal
from ..protocol.events import Caution, Done, Event, Listener, Note
from ..protocol.messages import GOALS, LARGEST_LISTING, Message, is_inner_name, read_listing
from ..protocol.settings import Settings

INPUTS = re.compile(r"(?:\.\./)+inputs(?=/)")  # as a job's files here lead to them


def run(request: Message, listener: Listener) -> Done:
    goal, source, target = request["goal"], request["source"], request["target"]
    settings: Any = GOALS[goal](**request["settings"])
    if "listing" in request:
        return run_remote(goal, source, Path(target), request["listing"], settings, listener)
    if isinstance(settings, Settings):
        names = names_of(api.run_job(goal, source, target, settings, listener, isolation.control_flags))
        return Done(f"Done. The files are in {Path(target).name}.", names)
    written = (api.render_views if goal == "render" else api.cut_out)(source, target, settings, listener)
    return Done("Done.", [os.path.relpath(path, Path(target).resolve().parent) for path in written])


def unpack_inputs(uploads: Path, listing: str, inputs: Path) -> list[str]:
    """Each upload is checked against its digest, and linked in under its name. Returns the names that will not do."""

    def checked(wanted: str) -> Path:
        if not (uploads / wanted).is_file() or digest(uploads / wanted) != wanted:
            (uploads / wanted).unlink(missing_ok=True)
            raise JobError("A file did not reach the server whole. Run the job again to send it afresh.")
        return uploads / wanted

    if checked(listing).stat().st_size > LARGEST_LISTING:
        raise Refusal("The job's listing of files is too long.")
    shutil.rmtree(inputs, ignore_errors=True)
    digests = {name: wanted for name, (_, wanted) in read_listing((uploads / listing).read_bytes()).items()}
    for name in filter(is_inner_name, digests):
        (inputs / name).parent.mkdir(parents=True, exist_ok=True)
        (inputs / name).hardlink_to(checked(digests[name]))
    return [name for name in digests if not is_inner_name(name)]


def withheld_photos(names: list[str], source: str) -> dict[str, str]:
    from ..capture.photos import SUFFIXES

    pictures = (name for name in names if PurePosixPath(name).suffix.lower() in (*SUFFIXES, *files.VIDEO_SUFFIXES))
    return {name.removeprefix(f"{source}/"): "the server cannot store a file of that name" for name in pictures}


def take_retouched_masks(inputs: Path, out: JobFolder) -> None:
    """They are a set with no ledger, and so count as retouched here too."""
    with out.claim([]):
        for earlier in (out.cache / files.MASKS).glob(f"{RETOUCHED}-*"):
            shutil.rmtree(earlier)
        if masks := sorted((inputs / RETOUCHED).glob("*.png")):
            name = f"{RETOUCHED}-{key_of(list(map(digest, masks)))[:8]}"
            shutil.copytree(inputs / RETOUCHED, out.cache / files.MASKS / name)


def pack_results(space: Path, home: Path, sources: dict[str, Path]) -> None:
    """A copy of the public files with this machine's folders taken out, and any frames and masks that they refer to."""
    out, results = (space / "out").resolve(), space / "results"
    cameras = read_json(sources[files.CAMERAS]) if files.CAMERAS in sources else {"frames": []}
    sets = set()
    for frame in cameras["frames"]:
        for key in frame.keys() & {"file_path", "mask_path"}:
            if (path := places.resolved(frame[key], home)).is_relative_to(out):
                frame[key] = path.relative_to(out).as_posix()
                sets.add(path.parent)
            else:
                frame[key] = INPUTS.sub(ROOT, frame[key], 1)
    sources = sources | {file.relative_to(out).as_posix(): file for folder in sets for file in folder.glob("[!.]*")}
    for name, source in sources.items():
        (results / name).parent.mkdir(parents=True, exist_ok=True)
        if name == files.CAMERAS:
            write_json(results / name, cameras)
        elif name in (files.REPORT, files.PAGE):
            text = INPUTS.sub(ROOT if name == files.REPORT else "", source.read_text("utf-8"))
            (results / name).write_text(text, "utf-8")
        else:
            (results / name).hardlink_to(source)
    write_json(
        space / files.RESULTS, {name: [(results / name).stat().st_size, digest(results / name)] for name in sources}
    )


def run_remote(goal: str, source: str, space: Path, listing: str, settings: Settings, listener: Listener) -> Done:
    space.mkdir(parents=True, exist_ok=True)
    inputs, out = space.resolve() / "inputs", JobFolder(space.resolve() / "out")

    def hidden(text: str) -> str:
        return text.replace(str(inputs), ROOT).replace(str(space.resolve()), "the server")

    def relay(event: Event) -> None:
        if not (isinstance(event, Caution) and event.topic in FOLDER_TOPICS):
            listener(replace(event, text=hidden(event.text)) if isinstance(event, Note | Caution) else event)

    (space / files.RESULTS).unlink(missing_ok=True)
    shutil.rmtree(space / "results", ignore_errors=True)
    (out.path / files.REFUSAL).unlink(missing_ok=True)
    try:
        withheld = withheld_photos(unpack_inputs(space.parent / files.UPLOADS, listing, inputs), source)
        take_retouched_masks(inputs, out)
        placed: dict[str, Any] = {name: str(inputs / path) for name, path in settings.paths.items()}
        settings = replace(settings, **placed)
        (inputs / source).parent.mkdir(parents=True, exist_ok=True)
        if not (inputs / source).exists():
            (inputs / source).mkdir()  # an empty folder has no files to bring it
        report = api.run_job(goal, inputs / source, out.path, settings, relay, isolation.control_flags, withheld)
    except (Refusal, JobError, OSError) as error:
        if isinstance(error, Refusal) and (out.path / files.REFUSAL).exists():
            pack_results(space, out.path, {files.PAGE: out.path / files.REFUSAL})
        elif isinstance(error, Refusal) and read_json(out.path / files.REPORT).get("verdict") == "refused":
            pack_results(space, out.path, {name: out.path / name for name in (files.PAGE, files.REPORT)})
        raise (Refusal if isinstance(error, Refusal) else JobError)(hidden(str(error))) from error
    home = out.path / report["folder"]
    pack_results(space, home, {name: home / name for name in report["files"]})
    return Done("Done.", report["files"])
