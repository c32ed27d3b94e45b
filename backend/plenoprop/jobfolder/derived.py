"""Pictures that a job makes from its capture, and that the user may retouch: video frames and masks.

They come in sets, a folder each, with a ledger of the digests that they were made with. None is ever replaced, and
only those that are as they were made are deleted.
"""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from .ownership import content_of
from .stages import KINDS
from .storage import digest, flush_to_disk, key_of, read_json, write_json

LEDGER = ".made.json"
RETOUCHED = ".retouched.json"  # beside the sets of masks: the digests of retouched ones, in the order of their coming


def set_name(*inputs: object) -> str:
    """The sets are part of the `photos` stage, and follow its revision."""
    revision = KINDS["photos"].revision
    name = key_of(*inputs)[:16]
    return f"{name}-{revision}" if revision > 1 else name


def add(folder: Path, made: dict[str, Path]) -> None:
    """Move files into a set, under these names, unless it has them."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = {name: file for name, file in made.items() if not (folder / name).exists()}
    digests = {name: digest(flush_to_disk(file)) for name, file in missing.items()}
    write_json(folder / LEDGER, read_json(folder / LEDGER) | digests)
    for name, file in missing.items():
        file.replace(folder / name)


def completed(folder: Path, fill: Callable[[Path], None], names: Iterable[str] = ()) -> Path:
    """If any of a set is missing, `fill` makes all of it in another folder, and those that are missing move in."""
    wanted = [*names, *read_json(folder / LEDGER)] or [file.name for file in folder.glob("[!.]*")]
    if not wanted or not all((folder / name).exists() for name in wanted):
        scratch = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        fill(scratch)
        add(folder, {file.name: file for file in scratch.iterdir()})
        shutil.rmtree(scratch)
    return folder


def clear(folder: Path) -> None:
    """Delete a set, less what the user has retouched or added."""
    ledger = read_json(folder / LEDGER)
    for name, made in ledger.items():
        if Path(name).name == name and content_of(folder / name) == made:
            (folder / name).unlink()
    if [file.name for file in folder.iterdir()] == [LEDGER]:
        (folder / LEDGER).unlink()
    with suppress(OSError):
        folder.rmdir()


def retouched(sets: Path, current: Path | None = None) -> dict[str, Path]:
    """By name, the latest retouching of each picture, in whichever set it was done.

    Times do not survive copying, so the order in which they were first seen is written down. A picture that no ledger
    lists may have been retouched, and counts as such; where several have one name, that of the `current` set is taken.
    """
    found: dict[Path, str] = {}
    for folder in sets.glob("[!.]*/"):
        ledger = read_json(folder / LEDGER)
        digests = {file: digest(file) for file in folder.glob("[!.]*.png") if file.is_file()}
        found |= {file: content for file, content in digests.items() if content != ledger.get(file.name)}
    order = read_json(sets / RETOUCHED)
    labels = {file: f"{file.parent.name}/{file.name} {content}" for file, content in found.items()}
    unseen = [file for file in found if labels[file] not in order]
    for file in sorted(unseen, key=lambda file: (file.parent == current, file.stat().st_mtime)):
        order[labels[file]] = len(order)
    if unseen:
        write_json(sets / RETOUCHED, order)
    return {file.name: file for file in sorted(found, key=lambda file: order[labels[file]])}
