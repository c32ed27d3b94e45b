"""Real servers on loopback, and ways to listen to them."""

import socket
import subprocess
import time

import psutil
import zmq

from plenoprop.protocol import messages
from plenoprop.protocol.client import Client, read_ticket
from plenoprop.protocol.events import Ending
from plenoprop.protocol.messages import Ticket
from plenoprop.protocol.session import Session
from programs import PLENOPROP, plenoprop, until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Served:
    """A server that listens for two paired clients, as well as for its own ticket."""

    def __init__(self, state, *words):
        self.state, self.address, self.words = state, f"127.0.0.1:{free_port()}", words
        lines = [plenoprop("pair", name, "--address", self.address, "--state", state).stdout for name in "ab"]
        self.line, (self.paired, self.other) = lines[0], map(Ticket.from_line, lines)
        self.start()

    def start(self):
        (path := self.state / "ticket.json").unlink(missing_ok=True)
        words = [PLENOPROP, "serve", "--listen", self.address, "--state", self.state, *self.words]
        self.process = psutil.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        until(path.exists)
        self.ticket = read_ticket(path)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        assert self.process.wait(30) == 0


def hear(source, kind=Ending, **wanted):
    """All events up to the first batch that holds one of a kind."""
    heard, deadline = [], time.monotonic() + 150
    while not any(isinstance(event, kind) and wanted.items() <= vars(event).items() for event in heard):
        assert time.monotonic() < deadline, heard
        assert not any(isinstance(event, Ending) for event in heard), heard[-1]
        heard += source.pump() if isinstance(source, Session) else [event for _, event in source.events(0.1)]
        time.sleep(0.01)
    return heard


class Wire(Client):
    """Sends whatever it is given."""

    def call(self, data, piece=b"", seconds=20):
        self.socket.send(data if isinstance(data, bytes) else messages.encode(data, piece))
        return messages.decode(self.socket.recv()) if self.socket.poll(1000 * seconds, zmq.POLLIN) else (None, b"")
