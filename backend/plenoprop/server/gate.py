"""A socket on loopback that only the holder of one new key can use."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from ..protocol.client import read_ticket
from ..protocol.errors import Refusal
from ..protocol.messages import LARGEST_MESSAGE, Ticket


class OneKey:
    def __init__(self, key: bytes) -> None:
        self.key = key

    def callback(self, domain: str, key: bytes) -> bool:
        return key == self.key


def write_ticket(path: Path, ticket: Ticket) -> None:
    """Readable by this user alone. It replaces an older ticket, and no other file."""
    try:
        if path.exists():
            read_ticket(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(dir=path.parent)
    except (OSError, ValueError, TypeError) as error:
        raise Refusal(
            f"{path} is some other file, or cannot be written. Choose another place for the ticket."
        ) from error
    with os.fdopen(handle, "w") as stream:
        json.dump(asdict(ticket), stream)
    Path(partial).replace(path)


@contextmanager
def open_gate(ticket_path: Path) -> Iterator[tuple[zmq.Socket[bytes], str]]:
    """Yields the socket and its address."""
    context = zmq.Context()
    (server_public, server_secret), (client_public, client_secret) = zmq.curve_keypair(), zmq.curve_keypair()
    guard = ThreadAuthenticator(context)
    guard.start()
    try:
        guard.configure_curve_callback(credentials_provider=OneKey(client_public))
        socket = context.socket(zmq.ROUTER)
        socket.curve_server, socket.curve_secretkey, socket.maxmsgsize = True, server_secret, LARGEST_MESSAGE
        socket.sndhwm = 0  # a full queue would drop events, the last one among them
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        ticket = Ticket(address, server_public.decode(), client_public.decode(), client_secret.decode())
        write_ticket(ticket_path, ticket)
        try:
            yield socket, address
        finally:
            if ticket_path.exists() and read_ticket(ticket_path) == ticket:
                ticket_path.unlink()
    finally:
        guard.stop()
        context.destroy(linger=500)
