"""`blender -b --command plenoprop`."""

import argparse
import sys
from pathlib import Path

import bpy

from plenoprop.protocol import files
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.events import Done, Ending, Refused, Transcript
from plenoprop.protocol.settings import Settings

from .importers import import_job
from .running import folder_name, job


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="blender -b --command plenoprop", description="Photos in, textured props out."
    )
    parser.add_argument("inputs", metavar="CAPTURE_OR_OUT", type=Path, nargs="+", help="captures, or finished jobs")
    parser.add_argument(
        "-o", "--out", type=Path, help="the job folder; for several captures, the folder to hold theirs"
    )
    parser.add_argument("--save", metavar="FILE.blend", type=Path, help="save all that was imported")
    parser.add_argument("--export", metavar="FILE.glb", type=Path, help="export the props")
    Settings.add_options(parser)
    return parser


def job_folders(arguments: argparse.Namespace) -> dict[Path, Path]:
    """Unless they are named, they go beside the file that is saved or exported, or else in the working folder."""
    inputs = [path.resolve() for path in arguments.inputs]
    parent = arguments.out or (arguments.save or arguments.export or Path("here")).parent
    folders: dict[Path, Path] = {}
    for source in dict.fromkeys(inputs):
        folder = arguments.out if arguments.out and len(inputs) == 1 else parent / folder_name(source)
        while folder in folders.values():
            folder = folder.with_name(folder.name + "_")
        folders[source] = source if (source / files.JOB).is_file() else folder
    return folders


def bring_in(source: Path, out: Path, arguments: argparse.Namespace, props: list[bpy.types.Object]) -> Ending:
    try:
        if not (source / files.JOB).is_file():
            job.start(source, out, Settings.taken_from(arguments))
            ending = job.wait(Transcript(print))
            if not isinstance(ending, Done):
                return ending
        if arguments.export and not (out / files.PROP).is_file():
            raise Refusal(f"{out} holds no prop to export. Give its capture, to reconstruct it.")
        props += import_job(out)
    except Refusal as refusal:
        return Refused(str(refusal))
    return Done(f"imported from {out}", [])


def write_files(arguments: argparse.Namespace, props: list[bpy.types.Object]) -> None:
    for target in filter(None, (arguments.save, arguments.export)):
        target.parent.mkdir(parents=True, exist_ok=True)
    if arguments.export:
        for candidate in bpy.context.view_layer.objects:
            candidate.select_set(candidate in props)
        bpy.ops.export_scene.gltf(filepath=str(arguments.export.absolute()), use_selection=True)
    if arguments.save:
        bpy.ops.wm.save_as_mainfile(filepath=str(arguments.save.absolute()))


def main(words: list[str]) -> int:
    try:
        arguments = make_parser().parse_args(words)
    except SystemExit as stop:
        return int(stop.code or 0)
    if not bpy.data.filepath:
        bpy.data.batch_remove(bpy.data.objects)  # the start-up cube, camera and light
    props: list[bpy.types.Object] = []
    endings = {source: bring_in(source, out, arguments, props) for source, out in job_folders(arguments).items()}
    for source, ending in endings.items():
        print(f"{source.name}: {ending.text}", file=sys.stderr if ending.status else sys.stdout, flush=True)
    statuses = {ending.status for ending in endings.values()}
    if Done.status in statuses:
        try:
            write_files(arguments, props)
        except (OSError, RuntimeError) as error:
            print(f"The result could not be written: {error}", file=sys.stderr)
            return 1
    return 1 if 1 in statuses else max(statuses)
