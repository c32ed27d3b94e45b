"""The job folder: who may write to it, and the stage results that it keeps."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np

from ..geometry import Array
from ..protocol import files
from ..protocol.errors import Refusal


def key_of(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps(value, indent=1).encode())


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
        job = {"plenoprop_format": files.JOB_FORMAT, "inputs": list(map(str, inputs))}
        if self.description() is None:
            write_json(self.path / files.JOB, job)
        try:
            held = filelock.FileLock(self.path / files.STAGES / "lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise Refusal(f"Another job is writing to {self.path}. Wait for it, or choose another folder.") from error
        with held:
            write_json(self.path / files.JOB, job)
            yield

    def report(self, solve_key: str) -> dict[str, Any]:
        """The folder's report, if it is about these very cameras."""
        try:
            report = json.loads((self.path / files.REPORT).read_bytes())
        except (OSError, ValueError):
            return {}
        return report if report.get("solve_key") == solve_key else {}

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
