"""The stage results that a job folder keeps, as plain arrays in .npz files.

Each finished result has its own. An unfinished run's wait apart, where they would replace one of those.
"""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..protocol.errors import Refusal
from . import files
from .folder import JobFolder
from .migrations import key_in_layout_1, migrate_stage
from .result import Result
from .stages import KINDS, stages_of
from .storage import key_of, replacing

UNFINISHED = "unfinished"
HEADER = ("key", "facts", "revision", "layout")
DAMAGE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Header:
    key: str  # of the inputs
    facts: dict[str, Any]
    revision: int
    layout: int


@dataclass(frozen=True)
class Stored:
    path: Path
    key: str
    arrays: dict[str, Any]
    facts: dict[str, Any]


def header_of(archive: Any) -> Header:
    revision, layout = (int(archive.get(name, 1)) for name in ("revision", "layout"))
    return Header(str(archive["key"]), json.loads(str(archive["facts"])), revision, layout)


def read(path: Path, stage: str, is_wanted: Callable[[Header], bool]) -> Stored | None:
    """In today's layout. Raises one of DAMAGE where the file is missing, or is not whole."""
    kind = KINDS[stage]
    with path.open("rb") as stream, np.load(stream) as archive:
        header = header_of(archive)
        if not is_wanted(header):
            return None
        arrays = {name: archive[name] for name in archive if name not in HEADER}
    arrays, facts = migrate_stage(stage, (arrays, header.facts), header.layout, kind.layout)
    if missing := set(kind.arrays.split()).difference(arrays):
        raise ValueError(f"it has no array called {min(missing)}")
    return Stored(path, header.key, arrays, facts)


def open_stage(result: Result, stage: str) -> Stored | None:
    """What a finished result was made from, of whatever revision; None if that has been deleted."""
    path = result.job / files.STAGES / result.name / f"{stage}.npz"

    def is_readable(header: Header) -> bool:
        if header.layout > KINDS[stage].layout:
            raise Refusal(f"{path} has layout {header.layout}, which is a later Plenoprop's. Upgrade Plenoprop.")
        return True

    try:
        return read(path, stage, is_readable)
    except FileNotFoundError:
        return None
    except DAMAGE as error:
        raise Refusal(f"{path} is damaged: {error}. Run its job again, which makes it afresh.") from error


def outgrown(facts: dict[str, Any], memory: float) -> bool:
    """Whether memory cost a result some detail, and the setting has since been raised."""
    if "memory_limit" not in facts or memory == facts["memory"]:
        return False
    return not memory or memory > facts["memory_limit"]


class StageCache:
    def __init__(self, folder: JobFolder, memory: float = 0.0) -> None:
        """`memory` is the job's setting. It is in no key, so that a result which it did not limit outlasts it."""
        self.folder = folder
        self.memory = memory

    def store(self, stage: str, inputs: list[Any], arrays: dict[str, Any], facts: dict[str, Any]) -> Stored:
        kind = KINDS[stage]
        if set(arrays) != set(kind.arrays.split()):
            raise TypeError(f"the arrays of {stage} have changed: give it a new layout, and a migration")
        finished = self.folder.result()
        taken = finished and stage in stages_of(finished.goal)
        path = self.folder.cache / (UNFINISHED if taken else "") / f"{stage}.npz"
        path.parent.mkdir(exist_ok=True)
        key = key_of(*inputs)
        facts = facts | ({"memory": self.memory} if "memory_limit" in facts else {})
        header = {"key": key, "facts": json.dumps(facts), "revision": kind.revision, "layout": kind.layout}
        with replacing(path) as stream:
            np.savez(stream, allow_pickle=False, **header, **arrays)  # type: ignore[arg-type]
        return Stored(path, key, arrays, facts)

    def fits(self, stage: str, inputs: list[Any], header: Header) -> bool:
        kind = KINDS[stage]
        if header.revision != kind.revision or header.layout > kind.layout or outgrown(header.facts, self.memory):
            return False
        return header.key == (key_in_layout_1(stage, inputs, self.memory) if header.layout == 1 else key_of(*inputs))

    def paths(self, stage: str) -> list[Path]:
        return [self.folder.cache / name / f"{stage}.npz" for name in ("", *files.NEWER.values(), UNFINISHED)]

    def recall(self, stage: str, inputs: list[Any]) -> Stored | None:
        """A whole result of today's revision, made from these inputs."""
        for path in self.paths(stage):
            with suppress(*DAMAGE):
                if stored := read(path, stage, lambda header: self.fits(stage, inputs, header)):
                    return stored
        return None

    def holds(self, stage: str, inputs: list[Any]) -> bool:
        """Whether there is such a result, by the headers alone."""
        for path in self.paths(stage):
            with suppress(*DAMAGE), path.open("rb") as stream, np.load(stream) as archive:
                if self.fits(stage, inputs, header_of(archive)):
                    return True
        return False

    def discard(self, stage: str) -> None:
        (self.folder.cache / f"{stage}.npz").unlink(missing_ok=True)
