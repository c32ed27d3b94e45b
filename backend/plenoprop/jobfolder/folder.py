"""A job folder: its record in job.json, its lock, and the results that it holds."""

import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

from ..protocol.errors import Refusal
from . import files
from .guard import RESERVED, Guard, make_writable
from .journal import Journal
from .migrations import migrate_record
from .origin import Origin
from .result import Result
from .stages import goes_further
from .storage import PARTIAL, read_json, write_json

if sys.platform == "win32":
    import msvcrt

    def lock(stream: IO[bytes]) -> None:
        msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def lock(stream: IO[bytes]) -> None:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)


PUBLISHING_SECONDS = 10  # that a reader waits for a job which is just replacing the files


class Busy(Refusal):
    """Another job holds the folder."""


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.cache = path / files.STAGES

    def stored_record(self) -> dict[str, Any]:
        record = read_json(self.path / files.JOB)
        version = record.get("plenoprop_format")
        if not isinstance(version, int) or version < 1:
            return {}
        if version > files.JOB_FORMAT:
            raise Refusal(
                f"{self.path} has job format {version}, and this Plenoprop reads formats up to {files.JOB_FORMAT}. "
                "Upgrade Plenoprop, or choose another folder."
            )
        return migrate_record(record, self.path)

    def record(self) -> dict[str, Any]:
        """What job.json holds, in today's format; nothing, where this is no job folder."""
        deadline = time.monotonic() + PUBLISHING_SECONDS
        while "journal" in (record := self.stored_record()):
            try:
                with self.locked():
                    pass
            except Busy:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        return record

    def note(self, **entries: Any) -> None:
        """The caller holds the lock."""
        write_json(self.path / files.JOB, self.stored_record() | entries)

    def results(self) -> dict[str, Result]:
        """By their folders' names. Each went less far than the one before."""
        return {
            name: Result(self.path, name, entry["goal"], entry["report"], Origin(**entry["origin"]))
            for name, entry in self.record().get("results", {}).items()
        }

    def result(self) -> Result | None:
        """The one whose files lie in the folder itself."""
        return self.results().get("")

    def beyond(self, goal: str) -> list[Result]:
        """The results that went further than a goal, and so outlast it."""
        return [result for result in self.results().values() if goes_further(result.goal, goal)]

    def covering(self, goal: str, report: dict[str, Any]) -> Result | None:
        """The result to which a run has nothing to add but exports."""
        return next((result for result in self.beyond(goal) if result.covers(report)), None)

    def commit(self, journal: Journal, **entries: Any) -> None:
        journal.check(self.path)
        self.note(**entries, journal=asdict(journal))
        self.carry_out()

    def carry_out(self) -> None:
        record = self.stored_record()
        if journal := record.pop("journal", None):
            Journal(**journal).apply(self.path)
            write_json(self.path / files.JOB, record)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """First finishes what a killed job had committed."""
        self.cache.mkdir(exist_ok=True)
        with (self.cache / "lock").open("ab") as held:
            try:
                lock(held)  # the system lets go of it, however the process ends
            except (BlockingIOError, PermissionError) as error:
                raise Busy(f"Another job is writing to {self.path}. Wait for it, or choose another folder.") from error
            self.carry_out()
            yield

    @contextmanager
    def claim(self, inputs: Iterable[Path]) -> Iterator[None]:
        """Hold the folder for one job, which reads `inputs`."""
        Guard(inputs).check_job_folder(self.path)
        if not self.stored_record():
            self.create()
        make_writable(self.path)
        with self.locked():
            for leftover in (*self.path.glob(f".job.*{PARTIAL}.json"), *self.cache.glob(f"**/.*{PARTIAL}.npz")):
                leftover.unlink()
            shutil.rmtree(self.path / files.STAGING, ignore_errors=True)
            self.note()  # in today's format
            yield

    def create(self) -> None:
        for name in RESERVED:
            if (self.path / name).exists() and not self.stored_record():  # another job may just have made it
                raise Refusal(f"{self.path} holds a {name} that Plenoprop did not make. Choose another output folder.")
        make_writable(self.path)
        if not self.stored_record():
            self.note(plenoprop_format=files.JOB_FORMAT, files={}, results={})

    def remember_capture(self, result: Result, ways: list[str]) -> None:
        with self.locked():
            results = self.stored_record()["results"]
            if results.get(result.name, {}).get("report") == result.report:
                results[result.name]["origin"]["capture"] = ways
                self.note(results=results)


def find_result(path: Path) -> Result | None:
    """That of a job folder, or a newer one within it."""
    if path.name in files.NEWER.values() and not (path / files.JOB).exists():
        return JobFolder(path.parent).results().get(path.name)
    return JobFolder(path).result()


def open_result(path: Path) -> Result:
    if result := find_result(path):
        return result
    raise Refusal(f"{path} holds no finished job. Give the output folder of one.")
