"""Files that appear whole or not at all, even after a power cut, and the keys that they are kept under."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

PARTIAL = ".partial"


def key_of(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def partial_file(target: Path) -> Iterator[Path]:
    """A hidden name beside the target, with its suffix. Whatever is still there afterwards is deleted."""
    partial = target.with_name(f".{target.stem}.{threading.get_native_id()}{PARTIAL}{target.suffix}")
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """The one atomic write."""
    with partial_file(path) as partial:
        partial.touch(mode)
        with partial.open("wb") as stream:
            yield stream
        flush_to_disk(partial).replace(path)


def write_json(path: Path, value: Any, mode: int = 0o666) -> None:
    with replacing(path, mode) as stream:
        stream.write(json.dumps(value, indent=1).encode())


def read_json(path: Path) -> dict[str, Any]:
    """Nothing, where the file is missing or holds no object."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def flush_to_disk(file: Path) -> Path:
    """Wait until it is on the disk."""
    with file.open("ab") as stream:
        os.fsync(stream.fileno())
    return file
