"""The change from one set of public files to the next, as a write-ahead log.

The new files are whole in the staging folder before the journal is written into job.json. That one write commits the
change: after a kill, whoever opens the folder next carries out the rest. Whose a file is gets decided as it is about
to be replaced, since the user may have edited it in between.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from ..protocol.errors import Refusal
from . import files
from .ownership import aside, content_of, unused


class Fate(Enum):
    """Of a file that is in the folder now."""

    GOES = auto()
    STAYS = auto()  # it is the user's, and nothing needs its name
    ASIDE = auto()  # it is the user's, and takes another name
    ARCHIVED = auto()


@dataclass
class Journal:
    old: dict[str, str | None]  # the files that leave, with the digests that they were written with, if known
    new: dict[str, str]
    inputs: list[str] = field(default_factory=list)  # those of them that the job read
    archive: str = files.EARLIER
    archive_all: bool = False
    stage_drops: list[str] = field(default_factory=list)
    stage_moves: dict[str, str] = field(default_factory=dict)

    def fate(self, folder: Path, name: str) -> Fate:
        content = content_of(folder / name)
        if content is None or content == self.new.get(name):
            return Fate.GOES
        if name in self.old and name not in self.inputs:
            if self.old[name] is None or self.archive_all:
                return Fate.ARCHIVED
            if content == self.old[name]:
                return Fate.GOES
        return Fate.ASIDE if name in self.new else Fate.STAYS

    def check(self, folder: Path) -> None:
        """Nothing is touched outside the folder, whether by a link or by a job.json from elsewhere."""
        moved = [*self.stage_drops, *self.stage_moves, *self.stage_moves.values()]
        if any(not name.endswith(".npz") or ".." in Path(name).parts or Path(name).anchor for name in moved):
            raise Refusal(f"{folder / files.JOB} is damaged. Choose another output folder.")
        for name in (*self.old, *self.new, f"{self.archive}/{files.PROP}"):
            parent = (folder / name).parent
            if not parent.resolve().is_relative_to(folder.resolve()) or parent.is_file():
                raise Refusal(f"{folder} holds a {parent.name} that Plenoprop did not make. Move it, and run again.")

    def clear(self, folder: Path, name: str) -> None:
        """Free a name, but for a file of ours that the new one is about to replace in one step."""
        path = folder / name
        fate = self.fate(folder, name)
        if fate is Fate.ASIDE:
            path.rename(aside(path))
        elif fate is Fate.ARCHIVED:
            (folder / self.archive / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(unused(folder / self.archive / name))
        elif fate is Fate.GOES and (name not in self.new or path.name == files.REPORT):
            path.unlink(missing_ok=True)

    def apply(self, folder: Path) -> None:
        """It can be run again from any point. A report vouches for the rest, so it goes first and comes last."""
        self.check(folder)
        staging = folder / files.STAGING
        waiting = [name for name in self.new if (staging / name).exists()]
        leaving = [name for name in self.old if name not in self.new]
        reports = [name for name in (*leaving, *waiting) if Path(name).name == files.REPORT]
        for name in dict.fromkeys([*reports, *leaving]):
            self.clear(folder, name)
        for name in self.stage_drops:
            (folder / name).unlink(missing_ok=True)
        for source, target in self.stage_moves.items():
            if (folder / source).exists():
                move(folder / source, folder / target)
        for name in sorted(waiting, key=reports.__contains__):
            self.clear(folder, name)
            move(staging / name, folder / name)
        shutil.rmtree(staging, ignore_errors=True)
        remove_empty_folders(folder, [*leaving, *self.stage_drops, *self.stage_moves])


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def remove_empty_folders(folder: Path, names: list[str]) -> None:
    for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
