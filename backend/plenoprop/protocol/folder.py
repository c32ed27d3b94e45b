"""A job folder: who may write to it, and which of its files are Plenoprop's to replace."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from . import files
from .errors import Refusal
from .storage import settle, write_json

if sys.platform == "win32":
    import msvcrt

    def lock(stream: IO[bytes]) -> None:
        msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def lock(stream: IO[bytes]) -> None:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)


class Busy(Refusal):
    """Another job holds the folder."""


def make_output(folder: Path, inputs: list[Path]) -> None:
    for source in inputs:
        if folder.is_relative_to(source):
            raise Refusal(
                f"{folder} lies within the capture {source}, which is never written to. Choose another folder."
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise Refusal(f"{folder} cannot be written to ({error.strerror}). Choose another output folder.") from error


def names_in(folder: Path, pattern: str = "**/*") -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.glob(pattern) if file.is_file())


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.cache = path, path / files.STAGES

    def description(self) -> dict[str, Any]:
        """What job.json holds; nothing, where this is no job folder."""
        try:
            job = json.loads((self.path / files.JOB).read_bytes())
            version = job["plenoprop_format"]
        except (OSError, ValueError, KeyError, TypeError):
            return {}
        if version != files.JOB_FORMAT:
            raise Refusal(
                f"{self.path} has job format {version}, and this Plenoprop reads format {files.JOB_FORMAT}. "
                "Upgrade Plenoprop, or choose another folder."
            )
        return job

    def owned(self) -> set[str]:
        return set(self.description().get("files", files.PUBLIC))

    def note(self, **entries: Any) -> None:
        write_json(self.path / files.JOB, self.description() | entries)

    def report(self, solve_key: str | None = None) -> dict[str, Any]:
        """The folder's report, if it is about these very cameras; with no key, whatever it is about."""
        try:
            report = json.loads((self.path / files.REPORT).read_bytes())
        except (OSError, ValueError):
            return {}
        return report if isinstance(report, dict) and solve_key in (None, report.get("solve_key")) else {}

    def is_finished(self) -> bool:
        return bool(self.description()) and self.report().get("verdict", "").startswith("done")

    @contextmanager
    def claim(self, inputs: list[Path]) -> Iterator[None]:
        """Hold the folder for one job. `inputs` are the folders that the job reads."""
        for name in () if self.description() else (files.JOB, files.STAGES, *files.PUBLIC):
            if (self.path / name).exists() and not self.description():
                raise Refusal(f"{self.path} holds a {name} that Plenoprop did not make. Choose another output folder.")
        make_output(self.path, inputs)
        if not self.description():
            self.note(plenoprop_format=files.JOB_FORMAT, inputs=[], files=[])
        self.cache.mkdir(exist_ok=True)
        with (self.cache / "lock").open("ab") as held:
            try:
                lock(held)  # the system lets go of it, however the process ends
            except (BlockingIOError, PermissionError) as error:
                raise Busy(f"Another job is writing to {self.path}. Wait for it, or choose another folder.") from error
            for leftover in (*self.path.glob(f".{files.JOB}.*.partial"), *self.cache.glob(".*.partial")):
                leftover.unlink()
            self.note(inputs=sorted({*map(str, inputs), *self.description()["inputs"]}))
            yield

    @contextmanager
    def publishing(self, kept: Iterable[str] = ()) -> Iterator[Path]:
        """Yields a folder for the public files. Once all are whole, they replace the earlier ones, less `kept`."""
        staging = self.cache / "public"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            new, old = names_in(staging), self.owned()
            for name in new:
                target = self.path / name
                if (name not in old and target.exists()) or not target.parent.resolve().is_relative_to(self.path):
                    raise Refusal(f"{self.path} holds a {name} that Plenoprop did not make. Move it, and run again.")
                settle(staging / name)
            self.note(files=sorted(old.union(new)))
            if files.REPORT in new:  # it vouches for the rest, so it goes first and comes last
                (self.path / files.REPORT).unlink(missing_ok=True)
            for name in old.difference(new, kept).intersection(
                [*files.PUBLIC, *names_in(self.path, f"{files.EXTRAS}/**/*")]
            ):
                (self.path / name).unlink(missing_ok=True)
            for name in sorted(new, key=lambda name: name == files.REPORT):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(self.path / name)
            self.note(files=sorted({*new, *kept}))
        finally:
            shutil.rmtree(staging, ignore_errors=True)
