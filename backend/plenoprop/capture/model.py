"""What the later stages know of a capture."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from ..geometry import Array, Camera, farthest_point_sample
from ..jobfolder.storage import digest

if TYPE_CHECKING:  # the solver's process needs a Solve, and no decoders
    from .photos import Photo
    from .video import Video


@dataclass
class Solve:
    """Cameras and sparse points, in whatever frame and scale they came in."""

    cameras: dict[str, Camera]  # by photo name, at the photo's upright size
    points: Array = field(default_factory=lambda: np.zeros((0, 3)))
    colours: Array = field(default_factory=lambda: np.zeros((0, 3), np.uint8))
    track_ids: dict[str, Array] = field(default_factory=dict)  # by photo name, the rows of `points` that it shows
    keypoints: dict[str, Array] = field(default_factory=dict)  # and the pixels at which it shows them
    nearest: float | None = None  # the least depth of anything in any photo, where the data set says
    reprojection_error: float | None = None  # mean, in pixels of the size at which it was solved
    groups: list[list[str]] = field(default_factory=list)  # of photos that were posed together, and not with these

    @property
    def apart(self) -> list[str]:
        return [name for group in self.groups for name in group]

    def only(self, names: list[str]) -> Solve:
        return replace(
            self,
            cameras={name: self.cameras[name] for name in names},
            track_ids={name: self.track_ids[name] for name in names if name in self.track_ids},
            keypoints={name: self.keypoints[name] for name in names if name in self.keypoints},
        )


@dataclass(frozen=True)
class Shot:
    photo: Photo
    camera: Camera
    gain: list[float]  # its exposure, per channel, against the mean
    warp: Array | None = None  # a coarse grid over the photo, of what to add to the pixels that `camera` gives

    def moved(self, similarity: Array) -> Shot:
        return replace(self, camera=self.camera.moved(similarity))


def spread_shots(shots: list[Shot], count: int) -> list[Shot]:
    """By farthest-point sampling of their cameras' positions."""
    positions = np.array([shot.camera.position for shot in shots])
    return [shots[index] for index in farthest_point_sample(positions, count)]


@dataclass
class Capture:
    path: Path
    photos: list[Photo]  # in the order of shooting; a posed data set's by name
    solve: Solve | None = None  # what a posed data set came with
    test_split: set[str] = field(default_factory=set)
    left_out: dict[str, str] = field(default_factory=dict)  # name, reason
    passed_over: dict[str, str] = field(default_factory=dict)  # likewise, of pictures that are not its photos
    sources: list[Path] = field(default_factory=list)  # the files that `solve` was read from
    videos: list[Video] = field(default_factory=list)  # whose frames are yet to join the photos

    def admit(self, name: str, found: Photo | str) -> Photo | None:
        """Take a photo in, or note the reason why it is left out."""
        if isinstance(found, str):
            self.left_out[name] = found
            return None
        self.photos.append(found)
        return found

    def held_out(self, every: int) -> set[str]:
        if self.test_split:
            return self.test_split
        return {photo.name for photo in self.photos[::every]} if every else set()

    def without(self, reasons: dict[str, str]) -> Capture:
        photos = [photo for photo in self.photos if photo.name not in reasons]
        solve = self.solve
        if solve:
            solve = replace(solve, cameras={photo.name: solve.cameras[photo.name] for photo in photos})
        test_split = self.test_split.difference(reasons)
        return replace(self, photos=photos, solve=solve, test_split=test_split, left_out=self.left_out | reasons)

    def folders(self) -> list[Path]:
        """All the folders that it reads from. A lone video stands for itself."""
        parents = {file.parent for photo in self.photos for file in (photo.path, photo.mask) if file}
        parents |= {folder.resolve() for folder in parents}  # a linked one lies elsewhere
        return [self.path, *sorted(folder for folder in parents if not folder.is_relative_to(self.path))]

    def fingerprint(self) -> list[object]:
        """Changes whenever a photo, a mask or a given pose does."""
        photos = [(photo.name, photo.digest, photo.alpha, photo.mask and digest(photo.mask)) for photo in self.photos]
        readings = {(photo.inverted, photo.occluders_only) for photo in self.photos} - {(False, False)}
        brightnesses = {photo.brightness for photo in self.photos} - {None}
        return [photos, [digest(file) for file in self.sources], *readings, *brightnesses]


def unique_labels(names: list[str]) -> dict[str, str]:
    """What each photo's outputs are called: its stem where that is unique, else its whole name."""
    stem_counts = Counter(PurePosixPath(name).stem.casefold() for name in names)
    labels: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        stem = PurePosixPath(name).stem
        if stem_counts[stem.casefold()] == 1:
            label = stem
        else:
            label = name.replace("../", "").replace("/", "_").replace(".", "_")
        while label.casefold() in taken:
            label += "_"
        labels[name] = label
        taken.add(label.casefold())
    return labels
