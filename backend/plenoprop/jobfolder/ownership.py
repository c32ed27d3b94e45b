"""A file that differs from what Plenoprop wrote is the user's, and makes way under another name."""

import itertools
import os
from pathlib import Path

from ..protocol.events import Caution, Topic
from .storage import digest

NAMED_AT_MOST = 6


def content_of(path: Path) -> str | None:
    """A file's digest. None where there is nothing; and for a folder or a broken link, what no file has."""
    if path.is_file():
        return digest(path)
    return "not a file" if os.path.lexists(path) else None


def unused(path: Path, label: str = "") -> Path:
    """The first free name of prop.yours.glb, prop.yours-2.glb and so on."""
    endings = itertools.chain([label], (f"{label}-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{path.stem}{ending}{path.suffix}") for ending in endings)
    return next(name for name in names if not os.path.lexists(name))


def aside(path: Path) -> Path:
    return unused(path, ".yours")


def listing(names: list[str]) -> str:
    shown = ", ".join(names[:NAMED_AT_MOST])
    return f"{shown} and {len(names) - NAMED_AT_MOST} more" if len(names) > NAMED_AT_MOST else shown


def kept_caution(kept: dict[str, str]) -> Caution:
    """`kept` gives each file's new name."""
    moves = listing([f"{name} as {new_name}" for name, new_name in kept.items()])
    return Caution(f"Your own files are kept beside the new ones: {moves}.", Topic.KEPT_FILES)
