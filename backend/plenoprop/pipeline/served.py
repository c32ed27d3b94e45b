"""What a server's worker process runs."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import isolation
from ..protocol import files
from ..protocol.errors import JobError, Refusal
from ..protocol.events import Caution, Done, Event, Listener, Note
from ..protocol.folder import Folder
from ..protocol.messages import GOALS, LARGEST_LISTING, Message, read_listing
from ..protocol.settings import Settings
from ..protocol.storage import digest, write_json
from ..protocol.transfer import ROOT
from . import jobs


def run(request: Message, listener: Listener) -> Done:
    goal, source, target = request["goal"], request["source"], request["target"]
    settings: Any = GOALS[goal](**request["settings"])
    if "listing" in request:
        return run_remote(goal, source, Path(target), request["listing"], settings, listener)
    if isinstance(settings, Settings):
        names = jobs.run_job(goal, source, target, settings, listener, isolation.heard)["files"]
        return Done(f"Done. The files are in {Path(target).name}.", names)
    written = (jobs.render_views if goal == "render" else jobs.cut_out)(source, target, settings, listener)
    return Done("Done.", [os.path.relpath(path, Path(target).resolve().parent) for path in written])


def unpack_inputs(uploads: Path, listing: str, inputs: Path) -> None:
    """Each upload is checked against its digest, and linked in under its name."""

    def checked(wanted: str) -> Path:
        if not (uploads / wanted).is_file() or digest(uploads / wanted) != wanted:
            (uploads / wanted).unlink(missing_ok=True)
            raise JobError("A file did not reach the server whole. Run the job again to send it afresh.")
        return uploads / wanted

    if checked(listing).stat().st_size > LARGEST_LISTING:
        raise Refusal("The job's listing of files is too long.")
    shutil.rmtree(inputs, ignore_errors=True)
    for name, (_, wanted) in read_listing((uploads / listing).read_bytes()).items():
        (inputs / name).parent.mkdir(parents=True, exist_ok=True)
        (inputs / name).hardlink_to(checked(wanted))


def pack_results(space: Path, names: list[str], inputs: Path) -> None:
    """A copy of the public files with this machine's paths taken out, and any frames and masks that they refer to."""
    out, results = space / "out", space / "results"
    cameras = json.loads((out / files.CAMERAS).read_bytes()) if files.CAMERAS in names else {"frames": []}
    for frame in cameras["frames"]:
        for key in frame.keys() & {"file_path", "mask_path"}:
            if (path := (out / frame[key]).resolve()).is_relative_to(inputs):
                frame[key] = f"{ROOT}/{path.relative_to(inputs).as_posix()}"
            else:
                names = [*names, frame[key]]
    for name in names:
        (results / name).parent.mkdir(parents=True, exist_ok=True)
        if name == files.CAMERAS:
            write_json(results / name, cameras)
        elif name in (files.REPORT, files.PAGE):
            shown = (json.dumps(str(inputs))[1:-1], ROOT) if name == files.REPORT else (str(inputs), "")
            (results / name).write_text((out / name).read_text("utf-8").replace(*shown), "utf-8")
        else:
            (results / name).hardlink_to(out / name)
    write_json(
        space / files.RESULTS, {name: [(results / name).stat().st_size, digest(results / name)] for name in names}
    )


def run_remote(goal: str, source: str, space: Path, listing: str, settings: Settings, listener: Listener) -> Done:
    space.mkdir(parents=True, exist_ok=True)
    inputs, out = space.resolve() / "inputs", Folder(space / "out")

    def hidden(text: str) -> str:
        return text.replace(str(inputs), ROOT).replace(str(space.resolve()), "the server")

    def relay(event: Event) -> None:
        listener(replace(event, text=hidden(event.text)) if isinstance(event, Note | Caution) else event)

    (space / files.RESULTS).unlink(missing_ok=True)
    shutil.rmtree(space / "results", ignore_errors=True)
    try:
        unpack_inputs(space.parent / files.UPLOADS, listing, inputs)
        placed: dict[str, Any] = {name: str(inputs / path) for name, path in settings.paths.items()}
        settings = replace(settings, **placed)
        (inputs / source).parent.mkdir(parents=True, exist_ok=True)
        if not (inputs / source).exists():
            (inputs / source).mkdir()  # an empty folder has no files to bring it
        names = jobs.run_job(goal, inputs / source, out.path, settings, relay, isolation.heard, confined=True)["files"]
    except (Refusal, JobError, OSError) as error:
        if isinstance(error, Refusal) and out.report().get("verdict") == "refused":
            pack_results(space, [files.PAGE, files.REPORT], inputs)
        raise (Refusal if isinstance(error, Refusal) else JobError)(hidden(str(error))) from error
    pack_results(space, names, inputs)
    return Done("Done.", names)
