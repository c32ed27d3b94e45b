"""The server's ROUTER socket. CURVE encrypts it, and admits the ticket's key and those of paired clients."""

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
from ..protocol.messages import MAX_MESSAGE_BYTES, Ticket
from .keys import KeyStore, new_key_pair, write_private

KEY_RELOAD_SECONDS = 1.0
HIGH_WATER_MARK = 32  # messages queued for each client, either way


class Transport:
    """The socket, and the keys that may use it. The owner is whoever holds the ticket."""

    def __init__(self, socket: zmq.Socket[bytes], keys: KeyStore | None) -> None:
        self.socket = socket
        self.keys = keys
        self.owner_key, self.owner_secret_key = new_key_pair()
        self.address = ""
        self.paired_keys: set[str] = set()
        self.keys_loaded_at = -KEY_RELOAD_SECONDS

    def admits(self, key: str) -> bool:
        """Asked for each message too, so that revoking a key ends its connection's use."""
        if key == self.owner_key:
            return True
        stale = time.monotonic() > self.keys_loaded_at + KEY_RELOAD_SECONDS
        if self.keys and (key not in self.paired_keys or stale):
            self.paired_keys = self.keys.paired_keys()
            self.keys_loaded_at = time.monotonic()
        return key in self.paired_keys

    def callback(self, domain: str, key: bytes) -> bool:
        """pyzmq's authenticator calls this, by this name, for each new connection."""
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
def open_transport(ticket_path: Path, listen: str | None, keys: KeyStore) -> Iterator[Transport]:
    """On loopback and for the ticket alone, unless it is given an address to `listen` on."""
    if listen and not keys.paired_keys():
        raise Refusal("No client is paired, so there is nobody to listen for. Run `plenoprop pair NAME` first.")
    context = zmq.Context()
    public_key, secret_key = keys.server_key_pair() if listen else new_key_pair()
    if sys.platform == "win32":  # the authenticator runs on asyncio, and pyzmq cannot poll on the default loop there
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    authenticator = ThreadAuthenticator(context)
    authenticator.start()
    try:
        socket = context.socket(zmq.ROUTER)
        transport = Transport(socket, keys if listen else None)
        authenticator.configure_curve_callback(credentials_provider=transport)
        socket.curve_server = True
        socket.curve_secretkey = secret_key.encode()
        socket.maxmsgsize = MAX_MESSAGE_BYTES
        socket.hwm = HIGH_WATER_MARK
        socket.heartbeat_ivl = 5000  # milliseconds
        socket.heartbeat_timeout = 60_000
        socket.ipv6 = "[" in (listen or "")
        try:
            socket.bind(listen or "tcp://127.0.0.1:*")
        except zmq.ZMQError as error:
            raise Refusal(
                f"Cannot listen on {listen} ({error.strerror}). Give a free port, and an address of this machine."
            ) from error
        transport.address = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        local_address = transport.address.replace("0.0.0.0", "127.0.0.1").replace("[::]", "[::1]")
        ticket = Ticket(local_address, public_key, transport.owner_key, transport.owner_secret_key)
        write_ticket(ticket_path, ticket)
        try:
            yield transport
        finally:
            if ticket_path.exists() and read_ticket(ticket_path) == ticket:
                ticket_path.unlink()
    finally:
        authenticator.stop()
        context.destroy(linger=500)
