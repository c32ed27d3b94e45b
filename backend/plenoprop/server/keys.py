"""A server's persistent CURVE key pair, and the public keys of the clients that it has paired with."""

import json
import re
from pathlib import Path

import zmq

from ..jobfolder.storage import write_json
from ..protocol.errors import Refusal
from ..protocol.messages import Ticket

DEFAULT_PORT = 7419
ADDRESS = re.compile(r"(?:(?P<lone_port>\d+)|(?P<host>\[[\w:]+\]|[\w.*-]*)(?::(?P<port>\d+))?)")


def new_key_pair() -> tuple[str, str]:
    public_key, secret_key = zmq.curve_keypair()
    return public_key.decode(), secret_key.decode()


def write_private(path: Path, value: object) -> None:
    """Atomic, and readable by this user alone."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_json(path, value, 0o600)


def endpoint(address: str, default_host: str) -> str:
    """From HOST, HOST:PORT or PORT."""
    if match := ADDRESS.fullmatch(address):
        host = match["host"] or default_host
        port = match["lone_port"] or match["port"] or DEFAULT_PORT
        if int(port) <= 65535:
            return f"tcp://{host}:{port}"
    raise Refusal(f"{address!r} is not an address. Give HOST, HOST:PORT or PORT.")


class KeyStore:
    def __init__(self, state: Path) -> None:
        self.server_file = state / "server-key.json"
        self.clients_folder = state / "clients"

    def server_key_pair(self) -> tuple[str, str]:
        if not self.server_file.exists():
            write_private(self.server_file, new_key_pair())
        public_key, secret_key = json.loads(self.server_file.read_bytes())
        return public_key, secret_key

    def paired_keys(self) -> set[str]:
        return {json.loads(file.read_bytes()) for file in self.clients_folder.glob("[!.]*.json")}

    def client_file(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.@ -]{0,63}", name):
            raise Refusal(f"{name!r} will not do as a client's name. Use letters, digits, dots and hyphens.")
        return self.clients_folder / f"{name}.json"

    def pair(self, name: str, address: str) -> Ticket:
        """The client's secret key is in the ticket alone."""
        file = self.client_file(name)
        if file.exists():
            raise Refusal(f"{name} is paired already. Revoke it first, or choose another name.")
        server_key, _ = self.server_key_pair()
        public_key, secret_key = new_key_pair()
        write_private(file, public_key)
        return Ticket(address, server_key, public_key, secret_key, remote=True)

    def revoke(self, name: str) -> None:
        file = self.client_file(name)
        if not file.exists():
            known = ", ".join(sorted(other.stem for other in self.clients_folder.glob("[!.]*.json"))) or "none"
            raise Refusal(f"No client is called {name}. The paired ones are: {known}.")
        file.unlink()
