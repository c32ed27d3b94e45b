"""The server's socket. CURVE encrypts it, and admits the ticket's key and those of paired clients."""

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from ..jobfolder.guard import Guard
from ..protocol.client import read_ticket
from ..protocol.errors import Refusal
from ..protocol.messages import LARGEST_MESSAGE, Ticket
from .keys import Keys, new_pair, write_private

RECHECK_SECONDS = 1.0
HELD_MESSAGES = 32  # for each client, either way


class Gate:
    def __init__(self, socket: zmq.Socket[bytes], keys: Keys | None) -> None:
        self.socket, self.keys, (self.owner, self.secret) = socket, keys, new_pair()
        self.address, self.paired, self.checked = "", set[str](), -RECHECK_SECONDS

    def admits(self, key: str) -> bool:
        """Asked for each message too, so that revoking a key ends its connection's use."""
        if (
            self.keys
            and key != self.owner
            and (key not in self.paired or time.monotonic() > self.checked + RECHECK_SECONDS)
        ):
            self.paired, self.checked = self.keys.paired(), time.monotonic()
        return key == self.owner or key in self.paired

    def callback(self, domain: str, key: bytes) -> bool:
        return self.admits(key.decode())


def write_ticket(path: Path, ticket: Ticket) -> None:
    """It replaces an older ticket, and no other file."""
    Guard([]).check(path)
    try:
        if path.exists():
            read_ticket(path)
        write_private(path, asdict(ticket))
    except (OSError, ValueError, TypeError) as error:
        raise Refusal(
            f"{path} is some other file, or cannot be written. Choose another place for the ticket."
        ) from error


@contextmanager
def open_gate(ticket_path: Path, listen: str | None, keys: Keys) -> Iterator[Gate]:
    """On loopback and for the ticket alone, unless it is given an address to `listen` on."""
    if listen and not keys.paired():
        raise Refusal("No client is paired, so there is nobody to listen for. Run `plenoprop pair NAME` first.")
    context, (public, secret) = zmq.Context(), keys.own() if listen else new_pair()
    if sys.platform == "win32":  # the authenticator runs on asyncio, and pyzmq cannot poll on the default loop there
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    guard = ThreadAuthenticator(context)
    guard.start()
    try:
        gate = Gate(socket := context.socket(zmq.ROUTER), keys if listen else None)
        guard.configure_curve_callback(credentials_provider=gate)
        socket.curve_server, socket.curve_secretkey, socket.maxmsgsize = True, secret.encode(), LARGEST_MESSAGE
        socket.hwm, socket.heartbeat_ivl, socket.heartbeat_timeout = HELD_MESSAGES, 5000, 60_000
        socket.ipv6 = "[" in (listen or "")
        try:
            socket.bind(listen or "tcp://127.0.0.1:*")
        except zmq.ZMQError as error:
            raise Refusal(
                f"Cannot listen on {listen} ({error.strerror}). Give a free port, and an address of this machine."
            ) from error
        gate.address = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        ticket = Ticket(
            gate.address.replace("0.0.0.0", "127.0.0.1").replace("[::]", "[::1]"), public, gate.owner, gate.secret
        )
        write_ticket(ticket_path, ticket)
        try:
            yield gate
        finally:
            if ticket_path.exists() and read_ticket(ticket_path) == ticket:
                ticket_path.unlink()
    finally:
        guard.stop()
        context.destroy(linger=500)
