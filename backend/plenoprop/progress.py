"""Progress reporting: a stage sends its listener throttled progress, notes and cautions."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from .protocol.events import Caution, Listener, Note, Progress, Topic

Item = TypeVar("Item")
QUIET_SECONDS = 0.2  # at least, between two reports of progress


@dataclass
class Meter:
    """Reports on the share of a stage from `low` to `high`."""

    listener: Listener = lambda event: None
    stage: str = ""
    low: float = 0.0
    high: float = 1.0
    detail: str = ""
    began: float = field(default_factory=time.monotonic)
    last_report: float = 0.0

    def part(self, low: float, high: float, detail: str) -> "Meter":
        width = self.high - self.low
        part = replace(self, low=self.low + low * width, high=self.low + high * width, detail=detail, last_report=0.0)
        part.advance(0)
        return part

    def advance(self, fraction: float, detail: str | None = None) -> None:
        now = time.monotonic()
        done = self.low + min(fraction, 1) * (self.high - self.low)
        if now - self.last_report > QUIET_SECONDS or done >= 1:
            self.last_report = now
            elapsed = now - self.began
            seconds_left = elapsed * (1 - done) / done if done > 0.02 and elapsed > 1 else None
            self.listener(Progress(self.stage, done, seconds_left, self.detail if detail is None else detail))

    def track(self, items: Iterable[Item], count: int) -> Iterator[Item]:
        for number, item in enumerate(items, 1):
            yield item
            self.advance(number / count)

    def note(self, text: str) -> None:
        self.listener(Note(text))

    def caution(self, topic: Topic, text: str) -> None:
        self.listener(Caution(text, topic))
