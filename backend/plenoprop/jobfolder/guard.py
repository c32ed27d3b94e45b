"""The one check of every command's target: no input, and no job's result, can be written over."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..protocol.errors import Refusal
from . import files
from .storage import read_json

RESERVED = (files.JOB, *files.PUBLIC, files.STAGES, files.STAGING, *files.NEWER.values())


def identity(path: Path) -> tuple[int, int] | Path:
    """The same for all the spellings of one file: links, and letter case where the disk ignores it."""
    try:
        status = path.stat()
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path


def files_of_job(folder: Path) -> set[str] | None:
    record = read_json(folder / files.JOB)
    return set(map(str.casefold, record.get("files", ()))) if "plenoprop_format" in record else None


class Guard:
    def __init__(self, inputs: Iterable[Path]) -> None:
        """`inputs` are the files and the folders that a command reads, or that its job was made from."""
        self.inputs = {identity(path): path for path in inputs}
        self.job_files: dict[Path, set[str] | None] = {}  # by folder; None where it is no job's

    def check(self, target: Path) -> None:
        target = target.resolve()
        if (source := self.inputs.get(identity(target))) and not source.is_dir():
            raise Refusal(f"{target} is an input, which is never written over. Choose another name.")
        for folder in (target, *target.parents):
            if source := self.inputs.get(identity(folder)):
                raise Refusal(
                    f"{target} lies within the capture {source}, which is never written to. Choose another folder."
                )
        for folder in target.parents:
            if folder not in self.job_files:
                self.job_files[folder] = files_of_job(folder)
            name = target.relative_to(folder).as_posix().casefold()
            written = self.job_files[folder]
            if written is not None and (name in written or name.partition("/")[0] in RESERVED):
                raise Refusal(f"{target} belongs to the job in {folder}. Choose another name.")

    def check_job_folder(self, folder: Path) -> None:
        self.check(folder)
        rewritten = [folder / name for name in (files.EXTRAS, files.STAGING, *files.NEWER.values())]
        for source in self.inputs.values():
            if source.is_dir() and any(source.is_relative_to(inner) for inner in rewritten):
                raise Refusal(f"{source} is read by this job, and written by it too. Choose another output folder.")


def make_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise Refusal(f"{folder} cannot be written to ({error.strerror}). Choose another output folder.") from error
