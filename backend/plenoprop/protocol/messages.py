"""What crosses ZeroMQ: a JSON object with the protocol's version, then a line feed and any piece of a file.

The client asks and the server answers. Every request may be sent again without harm.
"""

import base64
import json
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import PurePath
from typing import Any, TypeVar

from .errors import Refusal
from .events import KINDS, Event
from .settings import Checked, CutoutSettings, RenderSettings, Settings

Kind = TypeVar("Kind")
Message = dict[str, Any]

VERSION = 2
PIECE, LARGEST_HEADER = 1 << 20, 1 << 19
LARGEST_MESSAGE = PIECE + LARGEST_HEADER
LARGEST_FILE, MOST_FILES, LARGEST_LISTING = 32 << 30, 20_000, 1 << 23
GOALS: dict[str, type[Checked]] = dict.fromkeys(("reconstruct", "poses", "train"), Settings)
GOALS |= {"render": RenderSettings, "cutout": CutoutSettings}
PAIRING = re.compile(r"plenoprop://([\w.:\[\]-]+:\d{1,5})/([\w-]{160})")
KEY_LENGTH = 40


@dataclass(frozen=True)
class Ticket:
    """All that a client needs to reach one server."""

    address: str
    server_key: str
    public_key: str
    secret_key: str
    remote: bool = False  # if so, files go over the wire, and no path is shared

    def line(self) -> str:
        keys = base64.urlsafe_b64encode((self.server_key + self.public_key + self.secret_key).encode()).decode()
        return f"plenoprop://{self.address.removeprefix('tcp://')}/{keys}"

    @classmethod
    def from_line(cls, line: str) -> "Ticket":
        """A mail program may have wrapped it."""
        found = PAIRING.search("".join(line.split()))
        keys = base64.urlsafe_b64decode(found[2]).decode("ascii", "replace") if found else ""
        if not found or not re.fullmatch(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]+", keys):
            raise Refusal("The pairing line is not whole. Paste all of what `plenoprop pair` printed on the server.")
        return cls(f"tcp://{found[1]}", keys[:KEY_LENGTH], keys[KEY_LENGTH:-KEY_LENGTH], keys[-KEY_LENGTH:], True)


def encode(message: Message, piece: bytes = b"") -> bytes:
    return json.dumps({"version": VERSION, **message}).encode() + b"\n" + piece


def decode(data: bytes) -> tuple[Message, bytes]:
    """`check_version` comes next, so that a mismatch can be answered."""
    header, _, piece = data.partition(b"\n")
    try:
        message = json.loads(header) if len(header) <= LARGEST_HEADER else None
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise Refusal(f"A message must start with a JSON object of at most {LARGEST_HEADER >> 10} KiB.")
    return message, piece


def check_version(message: Message) -> None:
    if message.get("version") != VERSION:
        raise Refusal(
            f"One end speaks protocol {VERSION} and the other {str(message.get('version'))[:20]}. "
            "Install the add-on and the backend from the same release."
        )


def entry(message: Message, name: str, kind: type[Kind], pattern: str = r"[^\0]{1,4096}") -> Kind:
    """Texts must fit the pattern, and whole numbers are counts."""
    value = message.get(name)
    fits = (
        re.fullmatch(pattern, value) if isinstance(value, str) else not isinstance(value, int) or 0 <= value < 1 << 60
    )
    if type(value) is not kind or not fits:
        raise Refusal(f"The message's {name} must be a valid {kind.__name__}.")
    return value


def is_inner_name(name: str) -> bool:
    """Whether a file can have this name on this system, and stay within its folder."""
    forbidden = r'[\\:*?"<>|\0-\x1f]' if sys.platform == "win32" else r"[\\\0-\x1f]"
    parts = name.split("/")
    plain = all(part and not part.startswith(".") and not re.search(forbidden, part) for part in parts)
    return plain and len(name) < 1000 and not any(PurePath(part).is_reserved() for part in parts)


def read_listing(data: bytes) -> dict[str, tuple[int, str]]:
    """Files by name, each with its size and SHA-256. A name must pass `is_inner_name` before it is used."""
    try:
        listing = {name: {"size": size, "digest": digest} for name, (size, digest) in json.loads(data).items()}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise Refusal("A listing must give each file's size and digest.") from error
    if len(listing) > MOST_FILES:
        raise Refusal(f"A job may have {MOST_FILES:,} files at most.")
    return {name: (entry(own, "size", int), entry(own, "digest", str, "[0-9a-f]{64}")) for name, own in listing.items()}


def pack_event(event: Event) -> Message:
    return {"kind": type(event).__name__.lower(), **asdict(event)}


def unpack_event(packed: Message) -> Event:
    event: Event = KINDS[packed["kind"]](**{name: value for name, value in packed.items() if name != "kind"})
    return event
