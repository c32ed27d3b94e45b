"""A server's lasting key, and the public keys of the clients that it has paired with."""

import json
import re
from pathlib import Path

import zmq

from ..jobfolder.storage import write_json
from ..protocol.errors import Refusal
from ..protocol.messages import Ticket

PORT = 7419


def new_pair() -> tuple[str, str]:
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()


def write_private(path: Path, value: object) -> None:
    """Whole or not at all, and readable by this user alone."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_json(path, value, 0o600)


def endpoint(address: str, host: str) -> str:
    """From HOST, HOST:PORT or PORT."""
    if (
        not (found := re.fullmatch(r"(?:(\d+)|(\[[\w:]+\]|[\w.*-]*)(?::(\d+))?)", address))
        or int(found[1] or found[3] or 0) > 65535
    ):
        raise Refusal(f"{address!r} is not an address. Give HOST, HOST:PORT or PORT.")
    return f"tcp://{found[2] or host}:{found[1] or found[3] or PORT}"


class Keys:
    def __init__(self, state: Path) -> None:
        self.file, self.clients = state / "server-key.json", state / "clients"

    def own(self) -> tuple[str, str]:
        if not self.file.exists():
            write_private(self.file, new_pair())
        public, secret = json.loads(self.file.read_bytes())
        return public, secret

    def paired(self) -> set[str]:
        return {json.loads(file.read_bytes()) for file in self.clients.glob("[!.]*.json")}

    def file_of(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.@ -]{0,63}", name):
            raise Refusal(f"{name!r} will not do as a client's name. Use letters, digits, dots and hyphens.")
        return self.clients / f"{name}.json"

    def pair(self, name: str, address: str) -> Ticket:
        """The client's secret key is in the ticket alone."""
        if self.file_of(name).exists():
            raise Refusal(f"{name} is paired already. Revoke it first, or choose another name.")
        ticket = Ticket(address, self.own()[0], *new_pair(), remote=True)
        write_private(self.file_of(name), ticket.public_key)
        return ticket

    def revoke(self, name: str) -> None:
        if not self.file_of(name).exists():
            known = ", ".join(sorted(file.stem for file in self.clients.glob("[!.]*.json"))) or "none"
            raise Refusal(f"No client is called {name}. The paired ones are: {known}.")
        self.file_of(name).unlink()
