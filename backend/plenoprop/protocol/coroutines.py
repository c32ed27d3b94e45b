"""A job as the client sees it: a generator that yields events and requests, and is sent each request's answer."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

from .events import Ending, Event
from .messages import Message, unpack_event

Result = TypeVar("Result")
STATUS_SECONDS = 0.1


@dataclass
class Request:
    message: Message
    piece: bytes = b""
    delay: float = 0.0


Answer = tuple[Message, bytes]
JobCoroutine = Generator[Request | Event | None, Answer, Result]  # None gives the caller a turn, during long work


def follow(job: str, request: Message, control_flags: set[str]) -> JobCoroutine[Ending]:
    """Each request for its status is a heartbeat. A server that has lost the job, as on a restart, is sent it again."""
    while True:
        name, heard, shown = (yield Request({"kind": "submit", "job": job, **request}))[0]["job"], 0, 0
        while True:
            asked = {"kind": "status", "job": name, "heard": heard, "shown": shown, "wishes": sorted(control_flags)}
            status, _ = yield Request(asked, delay=STATUS_SECONDS)
            if status["state"] == "unknown":
                break
            heard, shown = heard + len(status["events"]), status["shown"]
            for event in map(unpack_event, status["events"] + status["latest"]):
                if isinstance(event, Ending):
                    return event
                yield event
