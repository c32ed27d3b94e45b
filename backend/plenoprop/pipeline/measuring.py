"""The length that `size_of` names: between two points, or between the things at two pixels of a photo."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ..capture.model import Solve
from ..geometry import Array, Camera, transform
from ..protocol.errors import Refusal
from ..protocol.notation import Measure, photos_called

if TYPE_CHECKING:
    from ..field.model import Field

KEYPOINT_REACH = 0.02  # of the picture: how far from a pixel a sparse point may be, and still give its depth


def find_photo(typed: str, solve: Solve, setting: str = "size_of") -> str:
    names = photos_called(typed, solve.cameras)
    if len(names) != 1:
        raise Refusal(
            f"{typed}, in {setting}, is the name of {len(names)} posed photos. Give one's path in the capture."
        )
    return names[0]


def check_pixel(pixel: tuple[float, ...], name: str, solve: Solve, setting: str) -> None:
    lens = solve.cameras[name].lens
    x, y = pixel
    if not (0 <= x <= lens.width and 0 <= y <= lens.height):
        raise Refusal(f"Pixel {x:g},{y:g} of {name}, in {setting}, is outside its {lens.width}x{lens.height} picture.")


def unproject(solve: Solve, name: str, pixel: tuple[float, ...], field: "Field | None") -> Array:
    """By the field's depth, or else by that of the sparse points round the pixel."""
    camera = solve.cameras[name]
    lens = camera.lens
    x, y = pixel
    where = f"Pixel {x:g},{y:g} of {name}"
    check_pixel(pixel, name, solve, "size_of")
    if field:
        hit = field.hits(Camera(lens.cropped(x - 0.5, y - 0.5, 1, 1), camera.pose))
        if np.isfinite(hit).all():
            return transform(np.linalg.inv(field.field_from_solve), hit).ravel()
    distances = np.linalg.norm(solve.keypoints[name] - pixel, axis=1)
    reach = KEYPOINT_REACH * max(lens.width, lens.height)
    near = [keypoint for keypoint in distances.argsort()[:3] if distances[keypoint] < reach]
    if not near:
        raise Refusal(f"{where}, in size_of, shows nothing whose depth is known. Choose a patterned spot.")
    points = solve.points[solve.track_ids[name][near]]
    projected, depths = camera.project(points)
    slide = (pixel - projected) / [lens.fx, lens.fy] * depths[:, None]
    return np.median(points + slide @ camera.pose[:3, :2].T, 0)


def length_in_photo(measure: Measure, solve: Solve, field: "Field | None") -> float:
    """In the solve's units."""
    name = find_photo(measure.photo, solve)
    return math.dist(*(unproject(solve, name, end, field) for end in measure.ends))
