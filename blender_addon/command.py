"""Headless batches: `blender -b --command plenoprop`, and the same from a script."""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import bpy

from plenoprop.jobfolder import files
from plenoprop.jobfolder.folder import open_result
from plenoprop.protocol.errors import Refusal, explained
from plenoprop.protocol.events import Done, Ending, Failed, Refused, Transcript
from plenoprop.protocol.notation import joined
from plenoprop.protocol.settings import Settings

from .exporting import ENGINES, export_scan
from .importers import everything, import_job
from .operators.jobs import adopt, with_backgrounds
from .properties import folder_name
from .running import job
from .targets import inputs_of, open_outputs
from .updating import BY_EXPORT, BY_JOB, changes, needs_job, rerun_of

Place = str | PathLike[str]
DEFAULTS = Settings()
SHAPING = {*BY_EXPORT, *BY_JOB}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="blender -b --command plenoprop", description="Photos in, textured props out."
    )
    parser.add_argument("inputs", metavar="CAPTURE_OR_OUT", type=Path, nargs="+", help="captures, or finished jobs")
    parser.add_argument(
        "-o", "--out", type=Path, help="the job folder; for several captures, the folder to hold theirs"
    )
    parser.add_argument("--save", metavar="FILE.blend", type=Path, help="save each; of several, as FILE_NAME.blend")
    parser.add_argument("--export", metavar="FILE.glb", type=Path, help="export each prop likewise, as GLB or FBX")
    parser.add_argument("--engine", choices=ENGINES, default="none", help="whose names the export uses")
    Settings.add_options(parser)
    return parser


def bring_in(
    source: Path, out: Path, settings: Settings, save: Path | None, export: Path | None, engine: str
) -> Ending:
    """Of a finished job, the settings that are given are changed, and the rest stay its own."""
    finished = open_result(source) if (source / files.JOB).is_file() else None
    guard = open_outputs(finished.origin.inputs(source) if finished else [source]).guard
    for target in filter(None, (save, export)):
        guard.check(target)
    asked = {name: getattr(settings, name) for name in changes(asdict(settings), asdict(DEFAULTS)) & SHAPING}
    asked |= {"size_of": settings.size_of} if settings.size else {}
    run = None if finished else (source, settings)
    if finished:
        made = finished.report["settings"]
        if needs_job(asked, made) or (changes(asked, made) and (save or not export)):
            run = rerun_of(finished, asked)
    if run:
        job.start("reconstruct", run[0], out, with_backgrounds(run[1]), lambda done: None)
        if not isinstance(ending := job.wait(Transcript(print)), Done):
            return ending
    root = import_job(out)
    if export:
        export_scan(root, export, engine, asked)
    if save:
        adopt(bpy.context.scene, out)
        with open_outputs(inputs_of(root)) as outputs, outputs.writing(save) as file:
            bpy.ops.wm.save_as_mainfile(filepath=str(file), copy=True)
    written = [str(path) for path in (save, export) if path]
    return Done(f"Done. Wrote {' and '.join(written) or out}.", written)


def process(
    inputs: Iterable[Place],
    out: Place | None = None,
    save: Place | None = None,
    export: Place | None = None,
    engine: str = "none",
    settings: Settings = DEFAULTS,
) -> dict[Path, Ending]:
    """Reconstruct or import each input, and save and export it. It blocks, and goes on past a failure.

    Each leaves the scene again before the next, if there are several and they are being written out.
    """
    sources = list(
        dict.fromkeys(Path(path).resolve() for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs))
    )
    parent, several = Path(out or Path(save or export or "here").parent).resolve(), len(sources) > 1
    endings: dict[Path, Ending] = {}
    names: list[str] = []
    for source in sources:
        name, before = files.prop_name(source), everything()
        while name.casefold() in names:
            name += "_"
        names.append(name.casefold())
        folder = (
            source
            if (source / files.JOB).is_file()
            else parent
            if out and not several
            else parent / folder_name(Path(name))
        )
        targets = [Path(path).resolve() if path else None for path in (save, export)]
        blend, exported = (path.with_stem(f"{path.stem}_{name}") if path and several else path for path in targets)
        try:
            endings[source] = bring_in(source, folder, settings, blend, exported, engine)
        except Refusal as refusal:
            endings[source] = Refused(str(refusal))
        except (OSError, RuntimeError) as error:
            endings[source] = Failed(f"The result could not be written: {explained(error).strip()}")
        if several and (save or export):
            bpy.data.batch_remove(everything() - before)
    return endings


def main(words: list[str]) -> int:
    try:
        arguments = make_parser().parse_args(joined(words))
        settings = Settings.taken_from(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        return 2
    if not bpy.data.filepath:
        bpy.data.batch_remove(bpy.data.objects)  # the start-up cube, camera and light
    endings = process(arguments.inputs, arguments.out, arguments.save, arguments.export, arguments.engine, settings)
    for source, ending in endings.items():
        print(f"{source.name}: {ending.text}", file=sys.stderr if ending.status else sys.stdout, flush=True)
    statuses = [ending.status for ending in endings.values()]
    print(f"{statuses.count(0)} of {len(statuses)} done.", flush=True)
    return 1 if 1 in statuses else max(statuses)
