"""A job as the client sees it: a coroutine that yields events and requests, and is sent each request's reply."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

from .events import Ending, Event
from .messages import Message, unpack_event

Result = TypeVar("Result")
STATUS_INTERVAL_SECONDS = 0.1


@dataclass
class Request:
    message: Message
    piece: bytes = b""
    delay: float = 0.0  # seconds before it is first sent


Reply = tuple[Message, bytes]
JobCoroutine = Generator[Request | Event | None, Reply, Result]  # None hands control back, during long work


def submit_and_follow(job: str, submission: Message, control_flags: set[str]) -> JobCoroutine[Ending]:
    """Each request for its status is a heartbeat. A server that has lost the job, as on a restart, is sent it again."""
    while True:
        accepted, _ = yield Request({"kind": "submit", "job": job, **submission})
        followed_job = accepted["job"]  # an earlier one, if that asked for the same
        events_received = 0
        last_update = 0
        while True:
            query = {
                "kind": "status",
                "job": followed_job,
                "heard": events_received,
                "shown": last_update,
                "wishes": sorted(control_flags),
            }
            status, _ = yield Request(query, delay=STATUS_INTERVAL_SECONDS)
            if status["state"] == "unknown":
                break
            events_received += len(status["events"])
            last_update = status["shown"]
            for event in map(unpack_event, status["events"] + status["latest"]):
                if isinstance(event, Ending):
                    return event
                yield event
