"""Paths as they are stored: relative to the file's folder, and without the user's name.

A path that would lead down through the home folder starts at `~`. Elsewhere, as in /media/NAME/card, a folder that
has the user's name is written `{user}`.
"""

import getpass
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

USER = "{user}"


def home() -> Path:
    return Path.home().resolve()


def user_name() -> str:
    with suppress(KeyError, OSError):  # a container's user may have none
        return getpass.getuser()
    return home().name


def anonymous(text: str) -> str:
    """The last part stays: it is the name of the capture, or of a file."""
    *folders, last = text.split("/")
    name = user_name()
    return "/".join([*(USER if folder == name else folder for folder in folders), last])


def anonymous_name(name: str) -> str:
    """A data set's photo is named by its path, which may lead out of the capture."""
    return anonymous(name) if name.startswith("../") else name


def from_home(path: Path) -> str | None:
    if home() == home().parent or not path.is_relative_to(home()):
        return None
    return (PurePosixPath("~") / path.relative_to(home()).as_posix()).as_posix()


def portable(path: Path, start: Path) -> str:
    """`path` as a file in the folder `start` holds it. Between two drives of Windows there is no relative path."""
    if not start.is_relative_to(home()) and (text := from_home(path)):
        return text
    text = Path(os.path.relpath(path, start) if path.drive == start.drive else path).as_posix()
    return anonymous(f"./{text}" if text.startswith("~") else text)


def resolved(text: str, start: Path) -> Path:
    """The reverse of `portable`. Links are not followed."""
    if USER in text:
        text = text.replace(USER, user_name())
    first, _, rest = text.partition("/")
    return Path(os.path.normpath(home() / rest if first == "~" else start / text))


def hints(path: Path, start: Path) -> list[str]:
    """The ways to a path: one that holds if both are moved, and one that holds if `start` alone is."""
    return list(dict.fromkeys(text for text in (portable(path, start), from_home(path)) if text))


def candidates(texts: Iterable[str], start: Path) -> Iterator[Path]:
    """Where a stored path may lead, the likeliest first, now that `start` may have been moved up or down."""
    stated = [resolved(text, start) for text in texts]
    tails = [re.sub(r"^(\.\./)+", "", text) for text in texts if text.startswith("../")]
    tails += [path.name for path in stated[:1]]
    nearby = (resolved(tail, folder) for tail in tails for folder in start.parents)
    yield from dict.fromkeys([*stated, *nearby])


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, in order, and into linked folders too: each once, and none that holds the root."""
    seen = set(root.resolve().parents)
    for parent, folders, names in os.walk(root, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield Path(parent), folders, sorted(names)


def scrubbed(value: Any, start: Path, known: Iterable[Path]) -> Any:
    """A copy of some JSON in whose texts the `known` paths, and all that share a folder with them, are portable."""
    folders = {folder for path in (start, home(), *known) for folder in (path, *path.parents) if folder.name}
    spellings = {
        spelling: portable(folder / "_", start)[:-1].removesuffix("/") or "."
        for folder in folders
        for spelling in (str(folder), folder.as_posix(), repr(str(folder))[1:-1])
    }
    longest_first = sorted(spellings, key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w./~>-])({'|'.join(map(re.escape, longest_first))})(?![\w-])")

    def scrub(item: Any) -> Any:
        if isinstance(item, str):
            return anonymous_name(pattern.sub(lambda found: spellings[found[1]], item))
        if isinstance(item, dict):
            return {scrub(key): scrub(entry) for key, entry in item.items()}
        return [scrub(entry) for entry in item] if isinstance(item, list | tuple) else item

    return scrub(value)
