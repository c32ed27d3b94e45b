"""The wire format: a JSON object with the protocol's version, then a line feed and any piece of a file.

The client requests and the server replies. Every request is idempotent, so it may be sent again.
"""

import base64
import json
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import PurePath
from typing import Any, TypeVar

from .errors import Refusal
from .events import EVENT_TYPES, Event
from .settings import BaseSettings, CutoutSettings, RenderSettings, Settings, UndistortSettings

Value = TypeVar("Value")
Message = dict[str, Any]

VERSION = 2
PIECE_BYTES = 1 << 20
MAX_HEADER_BYTES = 1 << 19
MAX_MESSAGE_BYTES = PIECE_BYTES + MAX_HEADER_BYTES
MAX_FILE_BYTES = 32 << 30
MAX_LISTING_BYTES = 1 << 23
MAX_FILES = 20_000
GOALS: dict[str, type[BaseSettings]] = {
    "reconstruct": Settings,
    "poses": Settings,
    "train": Settings,
    "render": RenderSettings,
    "cutout": CutoutSettings,
    "undistort": UndistortSettings,
}
DIGEST_PATTERN = "[0-9a-f]{64}"  # SHA-256
PAIRING_LINE = re.compile(r"plenoprop://([\w.:\[\]-]+:\d{1,5})/([\w-]{160})")
Z85_TEXT = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]+")
KEY_LENGTH = 40  # characters of a CURVE key in Z85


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
        match = PAIRING_LINE.search("".join(line.split()))
        keys = base64.urlsafe_b64decode(match[2]).decode("ascii", "replace") if match else ""
        if not match or not Z85_TEXT.fullmatch(keys):
            raise Refusal("The pairing line is not whole. Paste all of what `plenoprop pair` printed on the server.")
        return cls(
            address=f"tcp://{match[1]}",
            server_key=keys[:KEY_LENGTH],
            public_key=keys[KEY_LENGTH:-KEY_LENGTH],
            secret_key=keys[-KEY_LENGTH:],
            remote=True,
        )


def encode(message: Message, piece: bytes = b"") -> bytes:
    return json.dumps({"version": VERSION, **message}).encode() + b"\n" + piece


def decode(data: bytes) -> tuple[Message, bytes]:
    """`check_version` comes next, so that a mismatch can be answered."""
    header, _, piece = data.partition(b"\n")
    try:
        message = json.loads(header) if len(header) <= MAX_HEADER_BYTES else None
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise Refusal(f"A message must start with a JSON object of at most {MAX_HEADER_BYTES >> 10} KiB.")
    return message, piece


def check_version(message: Message) -> None:
    if message.get("version") != VERSION:
        raise Refusal(
            f"One end speaks protocol {VERSION} and the other {str(message.get('version'))[:20]}. "
            "Install the add-on and the backend from the same release."
        )


def read_entry(message: Message, name: str, kind: type[Value], pattern: str = r"[^\0]{1,4096}") -> Value:
    """Texts must fit the pattern, and whole numbers are counts."""
    value = message.get(name)
    if isinstance(value, str):
        valid = re.fullmatch(pattern, value) is not None
    elif isinstance(value, int):
        valid = 0 <= value < 1 << 60
    else:
        valid = True
    if type(value) is not kind or not valid:
        raise Refusal(f"The message's {name} must be a valid {kind.__name__}.")
    return value


def is_safe_name(name: str) -> bool:
    """Whether a file can have this name on this system, and stay within its folder."""
    forbidden = r'[\\:*?"<>|\0-\x1f]' if sys.platform == "win32" else r"[\\\0-\x1f]"
    parts = name.split("/")
    plain = all(part and not part.startswith(".") and not re.search(forbidden, part) for part in parts)
    return plain and len(name) < 1000 and not any(PurePath(part).is_reserved() for part in parts)


def read_listing(data: bytes) -> dict[str, tuple[int, str]]:
    """Files by name, each with its size and SHA-256. A name must pass `is_safe_name` before it is used."""
    try:
        listing = {name: {"size": size, "digest": digest} for name, (size, digest) in json.loads(data).items()}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise Refusal("A listing must give each file's size and digest.") from error
    if len(listing) > MAX_FILES:
        raise Refusal(f"A job may have {MAX_FILES:,} files at most.")
    return {
        name: (read_entry(file, "size", int), read_entry(file, "digest", str, DIGEST_PATTERN))
        for name, file in listing.items()
    }


def pack_event(event: Event) -> Message:
    return {"kind": type(event).__name__.lower(), **asdict(event)}


def unpack_event(packed: Message) -> Event:
    event_type = EVENT_TYPES[packed["kind"]]
    event: Event = event_type(**{name: value for name, value in packed.items() if name != "kind"})
    return event
