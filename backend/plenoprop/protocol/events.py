"""The events that a job emits. The progress bars, the panel and the log are readers of this one stream."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    seconds_left: float | None  # in this stage; None until there is enough to go on
    detail: str = ""


@dataclass(frozen=True)
class Note:
    text: str


class Topic(StrEnum):
    """What a caution is about. Programs go by this, and never by its words."""

    GENERAL = "general"
    PHOTO_LEFT_OUT = "photo-left-out"  # the report's `rejected_photos` says the same
    STOPPED_EARLY = "stopped-early"
    SURROUNDINGS = "surroundings"
    NO_MODEL = "no-model"
    MASKS_DROPPED = "masks-dropped"
    UNSEEN_SURFACE = "unseen-surface"
    PHOTOS_DISAGREE = "photos-disagree"
    LIGHT_KEPT = "light-kept"  # in the base colour
    TRIANGLE_BUDGET = "triangle-budget"
    MARKER_SHEET = "marker-sheet"
    SKIPPED_INPUT = "skipped-input"
    CHANGED_INPUT = "changed-input"
    KEPT_FILES = "kept-files"
    NEWER_RESULT = "newer-result"


@dataclass(frozen=True)
class Caution:
    """Something that may have harmed the result, or that the user must not miss."""

    text: str
    topic: str = Topic.GENERAL


@dataclass(frozen=True)
class Preview:
    """The field as it trains, for a client that asked."""

    jpeg: str  # in base 64


@dataclass(frozen=True)
class Ending:
    """A job's last event."""

    text: str
    status: ClassVar[int] = 1  # the command line's exit status


@dataclass(frozen=True)
class Done(Ending):
    files: list[str]  # relative to the job folder; for other goals, to the target's parent
    status: ClassVar[int] = 0


@dataclass(frozen=True)
class Refused(Ending):
    status: ClassVar[int] = 2


@dataclass(frozen=True)
class Failed(Ending):
    pass


@dataclass(frozen=True)
class Cancelled(Ending):
    pass


Event = Progress | Note | Caution | Preview | Ending
Listener = Callable[[Event], None]
EVENT_TYPES = {
    kind.__name__.lower(): kind for kind in (Progress, Note, Caution, Preview, Done, Refused, Failed, Cancelled)
}


def time_left(progress: Progress) -> str:
    if progress.seconds_left is None or progress.fraction >= 1:
        return ""
    minutes, seconds = divmod(round(progress.seconds_left), 60)
    return f"{minutes}:{seconds:02} left"


class Transcript:
    """A listener that turns events into lines of a log, with one for each tenth of a stage. Endings are left out."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self.write = write
        self.last_logged = ("", -1)  # a stage, and a tenth of it

    def __call__(self, event: Event) -> None:
        if isinstance(event, Caution):
            self.write(f"Caution: {event.text}")
        elif isinstance(event, Note):
            self.write(event.text)
        elif isinstance(event, Progress):
            position = (event.stage, int(event.fraction * 10))
            if position != self.last_logged:
                self.last_logged = position
                self.write(f"{event.stage:7} {event.fraction:4.0%}  {time_left(event):11}{event.detail}".rstrip())
