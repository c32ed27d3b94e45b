"""What a result was made from, and where to find that again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..protocol.errors import Refusal
from . import places
from .ownership import listing
from .storage import digest

CAPTURE = "<capture>"  # at the start of a stored path: wherever the capture is now
SAMPLED = 8  # files by which a capture is recognised


@dataclass
class Origin:
    """Paths are portable, from the job folder. A digest is None where the job did not record it."""

    capture: list[str]  # the ways to it
    folders: list[str] = field(default_factory=list)  # others that photos or masks were read from
    digests: dict[str, str | None] = field(default_factory=dict)  # by path in the capture; "." is a lone video
    held_out: dict[str, dict[str, Any]] = field(default_factory=dict)  # by photo name: photo, mask, and their digests

    @classmethod
    def of(cls, job: Path, capture: Path, folders: Iterable[Path], digests: dict[str, str | None]) -> Self:
        others = [places.portable(folder, job) for folder in folders if not folder.is_relative_to(capture)]
        named = {places.anonymous_name(name): found for name, found in digests.items()}
        return cls(places.hints(capture, job), others, named)

    def is_at(self, path: Path) -> bool:
        """Whether the capture is there: photos may have come and gone, so one that is the same is enough."""
        present = ((name, file) for name in self.digests if (file := places.resolved(name, path)).is_file())
        for _, (name, file) in zip(range(SAMPLED), present, strict=False):
            if self.digests[name] in (None, digest(file)):
                return True
        return False

    def shares_photos(self, other: "Origin") -> bool:
        """Those with no digest go by their names."""
        digests = set(other.digests.values())
        return any(found in digests if found else name in other.digests for name, found in self.digests.items())

    def find_capture(self, job: Path) -> Path | None:
        return next((path for path in places.candidates(self.capture, job) if self.is_at(path)), None)

    def stated_capture(self, job: Path) -> Path:
        return places.resolved(self.capture[0], job)

    def needed_capture(self, job: Path, remedy: str) -> Path:
        if found := self.find_capture(job):
            return found
        searched = listing(list(map(str, places.candidates(self.capture, job))))
        raise Refusal(f"The photos of {job} were not found. Plenoprop looked for them at {searched}. {remedy}")

    def inputs(self, job: Path) -> list[Path]:
        """What must not be written to."""
        stated = (places.resolved(text, job) for text in self.capture + self.folders)
        found = self.find_capture(job)
        return [path for path in (*stated, found) if path and path.exists() and not job.is_relative_to(path)]


def stored_path(path: Path, capture: Path, job: Path) -> str:
    if path.is_relative_to(capture) and not path.is_relative_to(job):
        return f"{CAPTURE}/{path.relative_to(capture).as_posix()}"
    return places.portable(path, job)


def found_path(text: str, capture: Path, job: Path) -> Path:
    """The reverse of `stored_path`. Where nothing is found, it is where the file should be."""
    if text.startswith(f"{CAPTURE}/"):
        return capture / text.removeprefix(f"{CAPTURE}/")
    return next((path for path in places.candidates([text], job) if path.exists()), places.resolved(text, job))
