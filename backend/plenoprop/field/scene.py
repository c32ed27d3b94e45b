"""The kind of scene that a capture is, and the frame and warp of space that suit it."""

from dataclasses import dataclass

import numpy as np

from plenoprop_kernels.tables import APART, Space

from ..capture.model import Solve
from ..geometry import Array, Camera, frame_at, transform, unit
from ..poses.aim import aimed_points, meeting_point
from ..protocol.errors import Refusal

BOUNDED_REACH = 1.2
SHELL = 0.7
SPREAD = 0.6  # of the cameras' distance
BACKGROUND_RADIUS = 1.15  # on the lattice, against the foreground's
NEAR = 0.3
PARALLEL, WIDEST_FORWARD = np.cos(np.radians(18)), np.cos(np.radians(50))
FORWARD_REACH = 1.4  # half the warped width of a picture's longer side


@dataclass(frozen=True)
class Scene:
    kind: str
    field_from_solve: Array
    space: Space
    low: Array  # the corners of the warped space that rays can reach
    high: Array
    near: float  # rays start at this share of the way from a camera to the origin
    pixel: float  # a pixel's footprint there
    points: Array  # the sparse ones, in the field's frame


def choose_kind(cameras: list[Camera], prop_only: bool) -> str:
    """`prop_only`: masks or a blank backdrop leave nothing but the prop."""
    axes = np.array([camera.pose[:3, 2] for camera in cameras])
    if prop_only:
        return "bounded"
    return "forward" if np.quantile(axes @ unit(axes.mean(0)), 0.1) > PARALLEL else "360"


def make_scene(kind: str, cameras: list[Camera], solve: Solve, field_from_solve: Array) -> Scene:
    """The given frame's unit sphere gets the fine voxels. A forward-facing scene has a frame of its own."""
    if kind == "forward":
        return facing_forward(cameras, solve)
    distances = np.linalg.norm(transform(field_from_solve, np.array([camera.position for camera in cameras])), axis=1)
    pixel = float(np.quantile(distances / [camera.lens.fx for camera in cameras], 0.25))
    points = transform(field_from_solve, solve.points)
    if kind == "bounded":
        return Scene(
            kind, field_from_solve, Space(), np.full(3, -BOUNDED_REACH), np.full(3, BOUNDED_REACH), NEAR, pixel, points
        )
    space = Space(SHELL, max(SPREAD * float(np.median(distances)), 1.5), BACKGROUND_RADIUS / (1 + SHELL))
    side = max(1, BACKGROUND_RADIUS)
    low, high = np.array([-1, -side, -side]), np.array([APART + 2 * BACKGROUND_RADIUS, side, side])
    return Scene(kind, field_from_solve, space, low, high, NEAR, pixel, points)


def nearest_depth(cameras: list[Camera], solve: Solve) -> float:
    """From the data set's word, or the sparse points, or failing both from how the cameras converge."""
    if solve.nearest:
        return solve.nearest
    depths = [own[camera.holds(pixels, own)] for camera in cameras for pixels, own in [camera.project(solve.points)]]
    if sum(map(len, depths)):
        return float(np.quantile(np.concatenate(depths), 0.003))
    centre = meeting_point(cameras, aimed_points(cameras, solve.points))
    return 0.4 * min(float(np.linalg.norm(centre - camera.position)) for camera in cameras)


def facing_forward(cameras: list[Camera], solve: Solve) -> Scene:
    """The frame is the mean camera's, with the near plane at z = 1."""
    mean = np.mean([camera.pose for camera in cameras], 0)
    forward = unit(mean[:3, 2])
    if min(camera.pose[:3, 2] @ forward for camera in cameras) < WIDEST_FORWARD:
        raise Refusal("These cameras do not all face one way. Set the scene to auto or 360.")
    right = unit(np.cross(cameras[0].pose[:3, 1] if np.linalg.norm(mean[:3, 1]) < 0.3 else mean[:3, 1], forward))
    rotation = np.stack([right, np.cross(forward, right), forward])
    field_from_solve = frame_at(mean[:3, 3], 1 / (0.8 * nearest_depth(cameras, solve)), rotation)
    placed, ends = [camera.moved(field_from_solve) for camera in cameras], []
    for camera in placed:
        lens = camera.lens
        corners = [
            [(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, 1] for u in (0, lens.width) for v in (0, lens.height)
        ]
        rays = corners @ camera.pose[:3, :3].T
        slopes = rays[:, :2] / np.maximum(rays[:, 2:], 0.4)
        ends += [slopes, camera.position[:2] + (1 - camera.position[2]) * slopes]
    focal = float(np.median([camera.lens.fx for camera in cameras]))
    zoom = (
        2 * FORWARD_REACH * focal / float(np.median([max(camera.lens.width, camera.lens.height) for camera in cameras]))
    )
    # A voxel's depth then shifts a point by about a voxel's width, between the middle camera and an outer one.
    depth = zoom * float(np.clip(np.linalg.norm(np.std([camera.position[:2] for camera in placed], 0)), 0.08, 0.6))
    low, high = (zoom * bound(np.concatenate(ends), 0) for bound in (np.min, np.max))
    return Scene(
        "forward",
        field_from_solve,
        Space(zoom=zoom, depth=depth),
        np.append(low, 0),
        np.append(high, depth),
        0,
        zoom / focal,
        transform(field_from_solve, solve.points),
    )
