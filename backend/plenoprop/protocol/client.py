"""The client's end. Nothing here starts a thread, and nothing blocks unless it is given a time to wait."""

import json
import uuid
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

import zmq

from . import messages
from .errors import Refusal
from .events import Event, Failed
from .messages import Ticket
from .settings import Settings


def read_ticket(path: Path) -> Ticket:
    return Ticket(**json.loads(path.read_bytes()))


class Client:
    def __init__(self, ticket: Ticket) -> None:
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.DEALER)
        self.socket.curve_serverkey = ticket.server_key.encode()
        self.socket.curve_publickey, self.socket.curve_secretkey = (
            ticket.public_key.encode(),
            ticket.secret_key.encode(),
        )
        self.socket.connect(ticket.address)

    def submit(self, capture: Path, out: Path, settings: Settings, goal: str = "reconstruct") -> str:
        """Returns the job's id. Paths are made absolute, since the server has a working folder of its own."""
        if settings.masks not in ("auto", "none"):
            settings = replace(settings, masks=str(Path(settings.masks).expanduser().absolute()))
        if settings.retopology:
            settings = replace(settings, retopology=str(Path(settings.retopology).expanduser().absolute()))
        job, places = uuid.uuid4().hex, {"capture": str(capture.absolute()), "out": str(out.absolute())}
        self.socket.send(messages.encode("submit", job, goal=goal, settings=asdict(settings), **places))
        return job

    def cancel(self, job: str) -> None:
        self.socket.send(messages.encode("cancel", job))

    def events(self, wait: float = 0) -> list[tuple[str, Event]]:
        """All that has arrived, with each event's job, after waiting up to `wait` seconds for the first."""
        arrived: list[tuple[str, Event]] = []
        while self.socket.poll(0 if arrived else round(wait * 1000)):
            message = messages.decode(self.socket.recv())
            try:
                arrived.append((message["job"], messages.event_of(message)))
            except Refusal as mismatch:
                arrived.append((message["job"], Failed(str(mismatch))))
        return arrived

    def close(self) -> None:
        self.context.destroy(linger=200)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
