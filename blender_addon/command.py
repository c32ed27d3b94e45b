"""Headless batches: `blender -b --command plenoprop`, and the same from a script."""

import argparse
import sys
from collections.abc import Collection, Iterable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import bpy

from plenoprop.jobfolder import files
from plenoprop.jobfolder.folder import open_result
from plenoprop.jobfolder.result import Result
from plenoprop.protocol.errors import Refusal, error_message
from plenoprop.protocol.events import Done, Ending, Failed, Refused, Transcript
from plenoprop.protocol.notation import attach_negative_values, typed_path
from plenoprop.protocol.settings import Settings

from .exporting import ENGINES, export_scan
from .importers import all_data_blocks, import_job
from .library import file_in_library, library_file
from .operators.jobs import fill_panel_from_job, with_backgrounds
from .properties import folder_name
from .running import job
from .targets import inputs_of, open_outputs
from .updating import EXPORT_SETTINGS, JOB_SETTINGS, changed_names, needs_job, rerun_request

AnyPath = str | PathLike[str]
DEFAULTS = Settings()
FILE_SETTINGS = ("edited", "formats")  # the job runs if these are given
CHANGEABLE_SETTINGS = {*EXPORT_SETTINGS, *JOB_SETTINGS, *FILE_SETTINGS}  # of a finished job


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="blender -b --command plenoprop", description="Photos in, textured props out."
    )
    parser.add_argument(
        "inputs", metavar="CAPTURE_OR_OUT", type=typed_path, nargs="+", help="captures, or finished jobs"
    )
    parser.add_argument(
        "-o", "--out", type=typed_path, help="the job folder; for several captures, the folder to hold theirs"
    )
    parser.add_argument(
        "--save", metavar="FILE.blend", type=typed_path, help="save each; of several, as FILE_NAME.blend"
    )
    parser.add_argument(
        "--export", metavar="FILE.glb", type=typed_path, help="export each prop likewise, as GLB or FBX"
    )
    parser.add_argument("--engine", choices=ENGINES, default="none", help="whose names the export uses")
    parser.add_argument("--library", metavar="FOLDER", type=typed_path, help="file each prop in this asset library")
    Settings.add_options(parser, defaults=False)
    return parser


def plan_run(
    source: Path, finished: Result | None, settings: Settings, requested: dict[str, Any], export_only: bool
) -> tuple[Path, Settings] | None:
    """The capture and the settings of the job that has to run first, if one does."""
    if not finished:
        return source, settings
    made = asdict(DEFAULTS) | finished.report["settings"]
    changed = changed_names(requested, made)
    if needs_job(requested, made) or changed.intersection(FILE_SETTINGS) or (changed and not export_only):
        return rerun_request(finished, requested)
    return None


def process_one(
    source: Path,
    out: Path,
    settings: Settings,
    named: Collection[str],
    save: Path | None,
    export: Path | None,
    engine: str,
    library: Path | None,
) -> Ending:
    """Of a finished job, the settings that are given are changed, and the rest stay as they were."""
    finished = open_result(source) if is_job_folder(source) else None
    inputs = finished.origin.inputs(source) if finished else [source]
    guard = open_outputs(inputs).guard
    for target in filter(None, (save, export, library)):
        guard.check(target)

    given = changed_names(asdict(settings), asdict(DEFAULTS)).union(named) & CHANGEABLE_SETTINGS
    requested = {name: getattr(settings, name) for name in given}
    if settings.size:
        requested["size_of"] = settings.size_of
    if run := plan_run(source, finished, settings, requested, export_only=bool((export or library) and not save)):
        capture, run_settings = run
        job.start("reconstruct", capture, out, with_backgrounds(run_settings), lambda done: None)
        ending = job.wait(Transcript(print))
        if not isinstance(ending, Done):
            return ending

    root = import_job(out)
    if export:
        export_scan(root, export, engine, requested)
    asset = library and library_file(root, library)
    if asset:
        file_in_library(root, asset, requested)
    if save:
        fill_panel_from_job(bpy.context.scene, out)
        with open_outputs(inputs_of(root)) as outputs, outputs.writing(save) as file:
            bpy.ops.wm.save_as_mainfile(filepath=str(file), copy=True)
    written = [str(path) for path in (save, export, asset) if path]
    return Done(f"Done. Wrote {' and '.join(written) or out}.", written)


def is_job_folder(path: Path) -> bool:
    return (path / files.JOB).is_file()


def target_for(path: AnyPath | None, name: str, several: bool) -> Path | None:
    """Of several inputs, each has its name added to the file's."""
    if not path:
        return None
    target = Path(path).resolve()
    return target.with_stem(f"{target.stem}_{name}") if several else target


def process(
    inputs: Iterable[AnyPath],
    out: AnyPath | None = None,
    save: AnyPath | None = None,
    export: AnyPath | None = None,
    engine: str = "none",
    settings: Settings = DEFAULTS,
    named: Collection[str] = (),
    library: AnyPath | None = None,
) -> dict[Path, Ending]:
    """Reconstruct or import each input, and save, export and file it. It blocks, and goes on past a failure.

    Each leaves the scene again before the next, if there are several and they are being written out.
    A finished job takes those of the settings that are not the defaults, and those that are `named`.
    """
    paths = [inputs] if isinstance(inputs, str | PathLike) else inputs
    sources = list(dict.fromkeys(Path(path).resolve() for path in paths))
    beside_targets = Path(save or export or ".").parent
    parent = Path(out or beside_targets).resolve()
    shelf = Path(library).resolve() if library else None
    several = len(sources) > 1
    endings: dict[Path, Ending] = {}
    names: list[str] = []
    for source in sources:
        name = files.prop_name(source)
        before = all_data_blocks()
        while name.casefold() in names:
            name += "_"
        names.append(name.casefold())
        if is_job_folder(source):
            folder = source
        elif out and not several:
            folder = parent
        else:
            folder = parent / folder_name(Path(name))
        blend = target_for(save, name, several)
        exported = target_for(export, name, several)
        try:
            endings[source] = process_one(source, folder, settings, named, blend, exported, engine, shelf)
        except Refusal as refusal:
            endings[source] = Refused(str(refusal))
        except (OSError, RuntimeError) as error:
            endings[source] = Failed(f"The result could not be written: {error_message(error).strip()}")
        if several and (save or export or library):
            bpy.data.batch_remove(all_data_blocks() - before)
    return endings


def main(argv: list[str]) -> int:
    try:
        arguments = make_parser().parse_args(attach_negative_values(argv))
        given = {name: value for name, value in vars(arguments).items() if name in asdict(DEFAULTS)}
        settings = Settings(**given)
    except SystemExit as stop:
        return int(stop.code or 0)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        return 2
    if not bpy.data.filepath:
        bpy.data.batch_remove(bpy.data.objects)  # the start-up cube, camera and light
    endings = process(
        arguments.inputs,
        arguments.out,
        arguments.save,
        arguments.export,
        arguments.engine,
        settings,
        given,
        arguments.library,
    )
    for source, ending in endings.items():
        print(f"{source.name}: {ending.text}", file=sys.stderr if ending.status else sys.stdout, flush=True)
    statuses = [ending.status for ending in endings.values()]
    print(f"{statuses.count(0)} of {len(statuses)} done.", flush=True)
    return 1 if 1 in statuses else max(statuses)
