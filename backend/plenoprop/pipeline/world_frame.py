"""The frame of the public files: Z up, the prop standing on z = 0 at the origin, and any real scale."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry import Array, box_frame, frame_at, scale_of, transform
from ..layout.markers import Sheet
from ..layout.scene_layout import SceneLayout, prop_points, rotation_to_z
from ..protocol.notation import read_floor, read_measure, read_region
from ..protocol.settings import Settings
from .job import Job
from .measuring import find_photo, length_in_photo
from .regions import framed_region
from .sparse_stages import Posed
from .user_frame import UserFrames

if TYPE_CHECKING:
    from ..field.model import Field

LEAST_SHEET_ERROR = 0.001  # a lens that is a little out can stretch the solve so far, with the sheet still fitting


def sparse_bounds(points: Array, layout: SceneLayout) -> Array:
    """Two corners of the prop's box, as the sparse points tell it before there is a surface."""
    clump = prop_points(layout, transform(layout.object_from_solve, points))
    corners = np.quantile(clump, [0.002, 0.998], axis=0) if len(clump) > 20 else np.array([[-0.6] * 3, [0.6] * 3])
    if layout.floor:
        corners[0, 2] = layout.floor.point[2]
    return transform(np.linalg.inv(layout.object_from_solve), corners)


def stand_on(floor: list[float], solve_from_user: Array, object_from_solve: Array) -> tuple[Array, Array]:
    """The object frame, tipped so that a given way is up; and the given origin, in the solve's frame."""
    up, *across = np.reshape(floor[3:], (-1, 3)) @ (object_from_solve @ solve_from_user)[:3, :3].T
    x, y, _ = rotation_to_z(up) @ across[0] if across else (1, 0, 0)
    rotation = Rotation.from_euler("z", -np.arctan2(y, x)).as_matrix() @ rotation_to_z(up)
    origin = transform(solve_from_user, np.array(floor[:3]))
    return frame_at(np.zeros(3), 1, rotation) @ object_from_solve, origin


def describe_sheet(sheet: Sheet, settings: Settings, is_level: bool) -> str:
    error = max(sheet.error, LEAST_SHEET_ERROR)
    gives = []
    if not settings.size:
        gives.append(f"the size, to within {error:.1%} if it was printed true")
    if is_level and not settings.floor.strip():
        gives.append(f"the floor, to within {math.degrees(error):.2f}°")
    use = f"It gives {', and '.join(gives)}." if gives else "The settings overrule it."
    return f"The marker sheet was found, by {sheet.markers} markers in {sheet.photos} photos. {use}"


class WorldFrames:
    """Turns a job's size, floor and region into frames."""

    def __init__(self, job: Job, posed: Posed, layout: SceneLayout) -> None:
        self.settings = job.settings
        self.measure = read_measure(job.settings.size_of)
        self.solve = posed.solve
        self.layout = layout
        self.keeps_units = bool(job.capture.solve)
        self.sheet = posed.sheet
        self.bounds = sparse_bounds(posed.solve.points, layout)
        self.user_frames = UserFrames(job.folder, posed, self.fit(self.bounds, layout.object_from_solve))
        if self.measure.photo:
            find_photo(self.measure.photo, posed.solve)  # a mistyped name is refused before training
        if posed.sheet:
            job.tell_of_sheet(describe_sheet(posed.sheet, job.settings, bool(posed.floor_sheet)))

    @property
    def is_sized_by_side(self) -> bool:
        return bool(self.settings.size and self.measure.side)

    def region(self) -> Array | None:
        if numbers := read_region(self.settings.region):
            return self.user_frames.solve_from(f"region {numbers}") @ box_frame(numbers)
        return framed_region(self.layout) if self.settings.keep == "all" else None

    def measured_length(self, field: "Field | None") -> float | None:
        """Between the ends that `size_of` gives, in the solve's units."""
        ends = self.measure.ends
        if self.measure.photo:
            return length_in_photo(self.measure, self.solve, field)
        return math.dist(*ends) * scale_of(self.user_frames.solve_from(f"size_of {ends}")) if ends else None

    def fit(
        self, points: Array, object_from_solve: Array, length: float | None = None, origin: Array | None = None
    ) -> Array:
        """`points` bound the prop. Photos give no size, so its longest side is 1 unless a length is known."""
        placed = transform(object_from_solve, points)
        low, high = placed.min(0), placed.max(0)
        sides = high - low
        if length:
            scale = self.settings.size / length / scale_of(object_from_solve)
        elif self.is_sized_by_side:
            scale = self.settings.size / (sides[2] if self.measure.side == "height" else sides.max())
        elif self.sheet:
            scale = scale_of(self.sheet.sheet_from_solve) / scale_of(object_from_solve)
        else:
            scale = 1 / (scale_of(object_from_solve) if self.keeps_units else sides.max())
        foot = np.append((low + high)[:2] / 2, low[2]) if origin is None else transform(object_from_solve, origin)
        return frame_at(foot, scale) @ object_from_solve

    def round_points(self, points: Array, object_from_solve: Array, field: "Field | None") -> Array:
        """`world_from_solve`, for the prop that these points bound."""
        length = self.measured_length(field)
        origin = None
        if floor := read_floor(self.settings.floor):
            solve_from_user = self.user_frames.solve_from(f"floor {floor}")
            object_from_solve, origin = stand_on(floor, solve_from_user, object_from_solve)
        return self.fit(points, object_from_solve, length, origin)

    def round_sparse_points(self, field: "Field | None" = None) -> Array:
        return self.round_points(self.bounds, self.layout.object_from_solve, field)
