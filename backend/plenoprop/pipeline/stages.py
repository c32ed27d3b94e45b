"""Runs a stage, unless the job folder holds its result for the same inputs."""

import contextlib
import time
import uuid
from collections.abc import Callable
from typing import Any

import psutil

from ..geometry import Array
from ..progress import Meter
from ..protocol.events import Caution, Event, Listener
from .folder import JobFolder

Record = tuple[dict[str, Array], dict[str, Any]]  # arrays, and facts for the report


def memory_in_use() -> int:
    """Of this process and those that it started."""
    own = psutil.Process()
    return sum(member.memory_info().rss for member in [own, *own.children()])


class Stage:
    """Entered before its first piece of work, so that all of it is timed."""

    def __init__(self, name: str, folder: JobFolder, listener: Listener) -> None:
        self.name, self.folder, self.listener = name, folder, listener
        self.meter, self.cautions, self.peak = Meter(self.listen, name), list[str](), 0
        self.facts: dict[str, Any] = {}
        self.token = ""  # stands for this very result in later stages' keys, since two runs differ

    def listen(self, event: Event) -> None:
        if isinstance(event, Caution):
            self.cautions.append(event.text)
        with contextlib.suppress(psutil.NoSuchProcess):
            self.peak = max(self.peak, memory_in_use())
        self.listener(event)

    def run(self, key: str, compute: Callable[[Meter], Record], low: float = 0.0) -> dict[str, Array]:
        record = self.folder.recall(self.name, key)
        arrays, facts = record or compute(self.meter.part(low, 0.99, ""))
        for caution in facts.get("cautions", []):
            self.meter.caution(caution)
        if not record:
            seconds = round(time.monotonic() - self.meter.began, 2)
            facts |= {
                "token": uuid.uuid4().hex,
                "cautions": self.cautions,
                "seconds": seconds,
                "gigabytes": round(self.peak / 1e9, 2),
            }
            self.folder.store(self.name, key, arrays, facts)
        self.meter.advance(1, "unchanged" if record else f"{facts['seconds']:.0f} s")
        self.token = facts.pop("token")
        self.facts = facts | {"reused": bool(record)}
        return arrays


class Stages:
    """The stages of one job, in the order in which they began."""

    def __init__(self, folder: JobFolder, listener: Listener) -> None:
        self.folder, self.listener = folder, listener
        self.begun: dict[str, Stage] = {}

    def begin(self, name: str) -> Stage:
        self.begun[name] = Stage(name, self.folder, self.listener)
        return self.begun[name]

    def facts(self) -> dict[str, dict[str, Any]]:
        return {name: stage.facts for name, stage in self.begun.items() if stage.facts}
