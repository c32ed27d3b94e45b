"""The job folder: who may write to it, and the stage results that it keeps."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from ..geometry import Array
from ..protocol import files
from ..protocol.errors import Refusal
from ..storage import replacing, settle, write_json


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


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def description(self) -> dict[str, Any] | None:
        """What job.json holds, or None where this is no job folder."""
        try:
            job = json.loads((self.path / files.JOB).read_bytes())
            version = job["plenoprop_format"]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        if version != files.JOB_FORMAT:
            raise Refusal(
                f"{self.path} has job format {version}, and this Plenoprop reads format {files.JOB_FORMAT}. "
                "Upgrade Plenoprop, or choose another folder."
            )
        return job

    @contextmanager
    def claim(self, inputs: list[Path]) -> Iterator[None]:
        """Hold the folder for one job. `inputs` are the folders that the job reads."""
        if self.description() is None:
            for name in (files.JOB, files.STAGES, *files.PUBLIC):
                if (self.path / name).exists():
                    raise Refusal(
                        f"{self.path} holds a {name} that Plenoprop did not make. Choose another output folder."
                    )
        make_output(self.path, inputs)
        job = {"plenoprop_format": files.JOB_FORMAT, "inputs": list(map(str, inputs)), "files": []}
        if self.description() is None:
            write_json(self.path / files.JOB, job)
        try:
            held = filelock.FileLock(self.path / files.STAGES / "lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise Refusal(f"Another job is writing to {self.path}. Wait for it, or choose another folder.") from error
        with held:
            for leftover in (*self.path.glob(f".{files.JOB}.*.partial"), *self.cache.glob(".*.partial")):
                leftover.unlink()
            self.note(inputs=sorted({*map(str, inputs), *(self.description() or job)["inputs"]}))
            yield

    @property
    def cache(self) -> Path:
        return self.path / files.STAGES

    def note(self, **entries: Any) -> None:
        write_json(self.path / files.JOB, (self.description() or {}) | entries)

    @contextmanager
    def publishing(self, kept: Iterable[str] = ()) -> Iterator[Path]:
        """Yields a folder to write the public files in. They replace the earlier ones, less `kept`, once all are whole."""
        staging = self.cache / "public"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            new, old = names_in(staging), set((self.description() or {}).get("files", files.PUBLIC))
            if foreign := [name for name in new if name not in old and (self.path / name).exists()]:
                raise Refusal(f"{self.path} holds a {foreign[0]} that Plenoprop did not make. Move it, and run again.")
            self.note(files=sorted(old.union(new)))
            if files.REPORT in new:  # it vouches for the rest, so it goes first and comes last
                (self.path / files.REPORT).unlink(missing_ok=True)
            for name in set([*files.PUBLIC, *names_in(self.path, f"{files.EXTRAS}/**/*")]) & old.difference(new, kept):
                (self.path / name).unlink(missing_ok=True)
            for name in sorted(new, key=lambda name: name == files.REPORT):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                settle(staging / name).replace(self.path / name)
            self.note(files=sorted({*new, *kept}))
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def report(self, solve_key: str | None = None) -> dict[str, Any]:
        """The folder's report, if it is about these very cameras; with no key, whatever it is about."""
        try:
            report = json.loads((self.path / files.REPORT).read_bytes())
        except (OSError, ValueError):
            return {}
        return report if solve_key in (None, report.get("solve_key")) else {}

    def store(self, stage: str, key: str, arrays: dict[str, Array], facts: dict[str, Any]) -> None:
        entries: dict[str, Any] = {"key": key, "facts": json.dumps(facts), **arrays}
        with replacing(self.path / files.STAGES / f"{stage}.npz") as stream:
            np.savez(stream, allow_pickle=False, **entries)

    def discard(self, stage: str) -> None:
        (self.path / files.STAGES / f"{stage}.npz").unlink(missing_ok=True)

    def recall(self, stage: str, key: str | None = None) -> tuple[dict[str, Array], dict[str, Any]] | None:
        """A stage's arrays and facts, if they are whole and were made from the inputs that `key` stands for."""
        try:
            with (self.path / files.STAGES / f"{stage}.npz").open("rb") as stream, np.load(stream) as stored:
                return (dict(stored), json.loads(str(stored["facts"]))) if key in (None, stored["key"]) else None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None
