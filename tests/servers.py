"""Real servers on loopback, and ways to collect their events and send them raw messages."""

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


class RunningServer:
    """A server that listens for two paired clients, as well as for its own ticket."""

    def __init__(self, state, *options):
        self.state = state
        self.address = f"127.0.0.1:{free_port()}"
        self.options = options
        lines = [plenoprop("pair", name, "--address", self.address, "--state", state).stdout for name in "ab"]
        self.line = lines[0]
        self.paired = Ticket.from_line(lines[0])
        self.other = Ticket.from_line(lines[1])
        self.start()

    def start(self):
        path = self.state / "ticket.json"
        path.unlink(missing_ok=True)
        command = [PLENOPROP, "serve", "--listen", self.address, "--state", self.state, *self.options]
        self.process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        until(path.exists)
        self.ticket = read_ticket(path)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        assert self.process.wait(30) == 0


def events_until(source, kind=Ending, **wanted):
    """All events up to the first batch that holds one of this kind, with the `wanted` values in its fields."""
    events = []
    deadline = time.monotonic() + 150
    while not any(isinstance(event, kind) and wanted.items() <= vars(event).items() for event in events):
        assert time.monotonic() < deadline, events
        assert not any(isinstance(event, Ending) for event in events), events[-1]
        if isinstance(source, Session):
            events += source.pump()
        else:
            events += [event for _, event in source.events(0.1)]
        time.sleep(0.01)
    return events


class RawClient(Client):
    """Sends whatever it is given."""

    def call(self, data, piece=b"", seconds=20):
        """The reply's message and its piece. The message is None if no reply comes in time."""
        self.socket.send(data if isinstance(data, bytes) else messages.encode(data, piece))
        if not self.socket.poll(1000 * seconds, zmq.POLLIN):
            return None, b""
        return messages.decode(self.socket.recv())
