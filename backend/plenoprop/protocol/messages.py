"""What crosses ZeroMQ: one JSON object to a message, each with the protocol's version."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from .errors import Refusal
from .events import KINDS, Event

VERSION = 1
LARGEST_MESSAGE = 1 << 16
GOALS = ("reconstruct", "poses", "train")


@dataclass(frozen=True)
class Ticket:
    """All that a client needs to reach one server. Whoever holds it can run jobs as the server's user."""

    address: str
    server_key: str
    public_key: str
    secret_key: str


def encode(kind: str, job: str, **content: Any) -> bytes:
    return json.dumps({"version": VERSION, "kind": kind, "job": job, **content}).encode()


def encode_event(job: str, number: int, event: Event) -> bytes:
    return encode(type(event).__name__.lower(), job, number=number, event=asdict(event))


def decode(data: bytes) -> dict[str, Any]:
    """Any message that names its kind and job. `check_version` comes next, so that a mismatch can be answered."""
    try:
        message = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Refusal("A message must be JSON.") from error
    if not isinstance(message, dict) or not all(isinstance(message.get(key), str) for key in ("kind", "job")):
        raise Refusal("A message must name its kind and its job.")
    return message


def check_version(message: dict[str, Any]) -> None:
    if message.get("version") != VERSION:
        raise Refusal(
            f"One end speaks protocol {VERSION} and the other {message.get('version')}. "
            "Install the add-on and the backend from the same release."
        )


def event_of(message: dict[str, Any]) -> Event:
    check_version(message)
    event: Event = KINDS[message["kind"]](**message["event"])
    return event
