"""What the later stages know of a capture."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from ..geometry import Array, Camera
from .photos import Photo, digest


@dataclass
class Solve:
    """Cameras and sparse points, in whatever frame and scale they came in."""

    cameras: dict[str, Camera]  # by photo name, at the photo's upright size
    points: Array = field(default_factory=lambda: np.zeros((0, 3)))
    colours: Array = field(default_factory=lambda: np.zeros((0, 3), np.uint8))
    sightings: dict[str, Array] = field(default_factory=dict)  # by photo name, the points that it shows
    nearest: float | None = None  # the least depth of anything in any photo, where the data set says
    reprojection_error: float | None = None  # mean, in pixels of the size at which it was solved


@dataclass
class Capture:
    path: Path
    photos: list[Photo]  # by name
    solve: Solve | None = None  # a posed data set's own
    test_split: set[str] = field(default_factory=set)
    left_out: dict[str, str] = field(default_factory=dict)  # name, reason
    sources: list[Path] = field(default_factory=list)  # the files that `solve` was read from

    def admit(self, name: str, found: Photo | str) -> Photo | None:
        """Take a photo in, or note the reason why it is left out."""
        if isinstance(found, str):
            self.left_out[name] = found
            return None
        self.photos.append(found)
        return found

    def held_out(self, every: int) -> set[str]:
        return self.test_split or {photo.name for photo in (self.photos[::every] if every else [])}

    def folders(self) -> list[Path]:
        """All the folders that it reads from."""
        read = {file.parent for photo in self.photos for file in (photo.path, photo.mask) if file}
        return [self.path, *sorted(folder for folder in read if not folder.is_relative_to(self.path))]

    def fingerprint(self) -> list[object]:
        """Changes whenever a photo, a mask or a given pose does."""
        photos = [(photo.name, photo.digest, photo.alpha, photo.mask and digest(photo.mask)) for photo in self.photos]
        return [photos, [digest(file) for file in self.sources]]


def unique_labels(names: list[str]) -> dict[str, str]:
    """What each photo's outputs are called: its stem where that is unique, else its whole name."""
    stems = Counter(PurePosixPath(name).stem.casefold() for name in names)
    labels: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        stem = PurePosixPath(name).stem
        label = stem if stems[stem.casefold()] == 1 else name.replace("../", "").replace("/", "_").replace(".", "_")
        while label.casefold() in taken:
            label += "_"
        labels[name] = label
        taken.add(label.casefold())
    return labels
