"""Runs a stage, unless the job folder holds its result for the same inputs."""

import contextlib
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from ..geometry import Array
from ..jobfolder.cache import StageCache, Stored
from ..jobfolder.result import as_facts, cautions_of
from ..progress import Meter
from ..protocol.events import Caution, Event, Listener

Record = tuple[dict[str, Array], dict[str, Any]]  # arrays, and facts for the report


def memory_in_use() -> int:
    """Of this process and those that it started."""
    parent = psutil.Process()
    return sum(process.memory_info().rss for process in [parent, *parent.children()])


class Stage:
    """Entered before its first piece of work, so that all of it is timed."""

    def __init__(self, name: str, cache: StageCache, listener: Listener) -> None:
        self.name = name
        self.cache = cache
        self.listener = listener
        self.meter = Meter(self.listen, name)
        self.cautions: list[Caution] = []
        self.peak = 0
        self.facts: dict[str, Any] = {}
        self.file: Path | None = None

    def listen(self, event: Event) -> None:
        if isinstance(event, Caution):
            self.cautions.append(event)
        with contextlib.suppress(psutil.NoSuchProcess):
            self.peak = max(self.peak, memory_in_use())
        self.listener(event)

    def spent(self) -> dict[str, Any]:
        return {"seconds": round(time.monotonic() - self.meter.began, 2), "gigabytes": round(self.peak / 1e9, 2)}

    def run(self, inputs: list[Any], compute: Callable[[Meter], Record], low: float = 0.0) -> Stored:
        stored = self.cache.recall(self.name, inputs)
        reused = stored is not None
        if stored:
            for caution in cautions_of(stored.facts):
                self.listener(caution)
        else:
            arrays, facts = compute(self.meter.part(low, 0.99, ""))
            facts |= as_facts(self.cautions) | {"token": uuid.uuid4().hex} | self.spent()
            stored = self.cache.store(self.name, inputs, arrays, facts)
        self.meter.advance(1, "unchanged" if reused else f"{stored.facts['seconds']:.0f} s")
        self.facts = stored.facts | {"reused": reused}
        self.file = stored.path
        return stored


class Stages:
    """The stages of one job, in the order in which they began."""

    def __init__(self, cache: StageCache, listener: Listener) -> None:
        self.cache = cache
        self.listener = listener
        self.begun: dict[str, Stage] = {}

    def begin(self, name: str) -> Stage:
        self.begun[name] = Stage(name, self.cache, self.listener)
        return self.begun[name]

    def token(self, name: str) -> str:
        """Stands for a stage's very result in later stages' inputs, since two runs differ."""
        return str(self.begun[name].facts["token"])

    def facts(self) -> dict[str, dict[str, Any]]:
        return {name: stage.facts for name, stage in self.begun.items() if stage.facts}

    def unfinished(self) -> dict[str, dict[str, Any]]:
        """What a stage that did not end had spent."""
        return {name: stage.spent() for name, stage in self.begun.items() if not stage.facts}

    def files(self) -> dict[str, Path]:
        return {name: stage.file for name, stage in self.begun.items() if stage.file}
