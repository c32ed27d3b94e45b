"""Coordinates that a user gives are read in the frame of the files that they were looking at.

That frame moves with the result, so the job folder remembers it for each text, and the same command means the same
again. It is remembered as the positions of some cameras, which still holds after the photos are solved afresh.
"""

import numpy as np

from ..capture.model import unique_labels
from ..geometry import Array, farthest_point_sample, fit_similarity, transform
from ..jobfolder import files
from ..jobfolder.folder import JobFolder
from ..jobfolder.storage import read_json
from .sparse_stages import Posed

REMEMBERED_CAMERAS = 12
AGREEMENT = 0.05  # of the cameras' spread


def positions_of(posed: Posed) -> dict[str, Array]:
    labels = unique_labels(list(posed.solve.cameras))
    return {labels[name]: camera.position for name, camera in posed.solve.cameras.items()}


def fitted_frame(positions: dict[str, Array], stored: dict[str, list[float]]) -> Array | None:
    """The frame in which the cameras are at the `stored` positions, if there is one."""
    shared = [label for label in stored if label in positions]
    if len(shared) < 4:
        return None
    found = np.array([positions[label] for label in shared])
    wanted = np.array([stored[label] for label in shared])
    fit = fit_similarity(found, wanted)
    miss = np.median(np.linalg.norm(transform(fit, found) - wanted, axis=1))
    return fit if miss < AGREEMENT * np.linalg.norm(wanted.std(0)) else None


def published_frame(folder: JobFolder, posed: Posed) -> Array | None:
    """`world_from_solve` for the world of the files that are in the folder now."""
    result = folder.result()
    if result and result.report["solve_key"] == posed.key:  # a fit would be a little out, where cameras were aligned
        return np.array(result.report["world_from_solve"])
    try:
        frames = read_json(folder.path / files.CAMERAS)["frames"]
        stored = {frame["label"]: [row[3] for row in frame["transform_matrix"][:3]] for frame in frames}
    except KeyError:
        return None
    return fitted_frame(positions_of(posed), stored)


class UserFrames:
    def __init__(self, folder: JobFolder, posed: Posed, first_guess: Array) -> None:
        self.folder = folder
        self.posed = posed
        self.first_guess = first_guess

    def solve_from(self, text: str) -> Array:
        remembered = self.folder.record().get("frames", {})
        positions = positions_of(self.posed)
        frame = fitted_frame(positions, remembered.get(text, {}))
        if frame is None:
            published = published_frame(self.folder, self.posed)
            moved = transform(self.first_guess if published is None else published, np.array(list(positions.values())))
            labels = list(positions)
            stored = {
                labels[number]: moved[number].tolist() for number in farthest_point_sample(moved, REMEMBERED_CAMERAS)
            }
            self.folder.note(frames=remembered | {text: stored})
            frame = fitted_frame(positions, stored)  # by the same sums as the next time, so that the stages' keys agree
        return np.linalg.inv(self.first_guess if frame is None else frame)
