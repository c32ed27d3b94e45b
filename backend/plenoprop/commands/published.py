"""A finished job's photos and cameras, from its public files, which a job that ran on a server has too."""

from dataclasses import dataclass
from pathlib import Path

from ..capture.model import Capture, Solve, unique_labels
from ..capture.photos import Photo
from ..capture.read import read_capture
from ..export.cameras import write_undistorted
from ..jobfolder import files, places
from ..jobfolder.folder import open_result
from ..jobfolder.storage import read_json
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from ..protocol.settings import UndistortSettings


@dataclass
class PublishedPhotos:
    capture: Capture
    solve: Solve  # in the world frame
    labels: dict[str, str]  # by a photo's name here
    given_names: dict[str, str]  # likewise: its name in the capture

    @classmethod
    def read(cls, job: Path) -> "PublishedPhotos":
        result = open_result(job)
        capture = read_capture(result.path, "none")
        if not capture.solve:
            raise Refusal(f"{job} has no {files.CAMERAS}. Run its job again.")
        frames = read_json(result.path / files.CAMERAS)["frames"]
        by_path = {places.resolved(frame["file_path"], result.path).resolve(): frame["label"] for frame in frames}
        labels = {photo.name: by_path[photo.path.resolve()] for photo in capture.photos}
        by_label = {label: name for name, label in unique_labels(list(result.report["coverage"]["bearings"])).items()}
        given_names = {name: by_label[label] for name, label in labels.items()}
        return cls(capture, capture.solve, labels, given_names)

    def photo(self, name: str) -> Photo:
        return next(photo for photo in self.capture.photos if photo.name == name)

    def name_of(self, label: str) -> str:
        names = [name for name in self.solve.cameras if self.labels[name] == label]
        if not names:
            raise Refusal(f"The photo {label} is no longer where the job found it. Run the job again.")
        return names[0]


def undistort(job: Path, folder: Path, settings: UndistortSettings, listener: Listener) -> list[Path]:
    """Writes all its photos into a new folder, by their labels."""
    published = PublishedPhotos.read(job)
    write_undistorted(folder, published.capture, published.solve, published.labels, Meter(listener, "photos"))
    return list(folder.iterdir())
