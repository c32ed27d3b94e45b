"""The kind of scene that a capture is, and the frame and parameterisation of space that suit it.

- Bounded: a plain box.
- 360°: the unit sphere as it is, and a background contracted by inverse distance, after mip-NeRF 360 (Barron et al.
  2022).
- Forward-facing: normalised device coordinates (NDC), as in NeRF (Mildenhall et al. 2020).
"""

from dataclasses import dataclass

import numpy as np

from plenoprop_kernels.tables import BACKGROUND_OFFSET, Space

from ..capture.model import Solve
from ..geometry import Array, Camera, frame_at, transform, unit
from ..poses.aim import aimed_points, convergence_point
from ..protocol.errors import Refusal

BOX_HALF_SIDE = 1.2  # of a bounded scene, in the field's units
SHELL_THICKNESS = 0.7  # what all the far background contracts into, against the radius where contraction starts
CONTRACTION_START = 0.6  # of the cameras' median distance
BACKGROUND_RADIUS = 1.15  # on the lattice, against the foreground's
NEAR_SHARE = 0.3  # of the way from a camera to the origin
AUTO_FORWARD_COSINE = np.cos(np.radians(18))  # nine in ten cameras this near the mean axis make a scene forward-facing
MIN_FORWARD_COSINE = np.cos(np.radians(50))  # one camera further from it rules that out
NDC_HALF_WIDTH = 1.4  # half the warped width of a picture's longer side


@dataclass(frozen=True)
class Scene:
    kind: str
    field_from_solve: Array
    space: Space
    low: Array  # the corners of the warped space that rays can reach
    high: Array
    near: float  # rays start at this share of the way from a camera to the origin
    pixel_footprint: float  # at the origin; facing forward, anywhere in NDC
    points: Array  # the sparse ones, in the field's frame


def choose_kind(cameras: list[Camera], prop_only: bool) -> str:
    """`prop_only`: masks or a blank backdrop leave nothing but the prop."""
    if prop_only:
        return "bounded"
    axes = np.array([camera.pose[:3, 2] for camera in cameras])
    cosines = axes @ unit(axes.mean(0))
    return "forward" if np.quantile(cosines, 0.1) > AUTO_FORWARD_COSINE else "360"


def make_scene(kind: str, cameras: list[Camera], solve: Solve, field_from_solve: Array) -> Scene:
    """The given frame's unit sphere gets the fine voxels. A forward-facing scene ignores that frame."""
    if kind == "forward":
        return forward_facing_scene(cameras, solve)
    eyes = transform(field_from_solve, np.array([camera.position for camera in cameras]))
    distances = np.linalg.norm(eyes, axis=1)
    pixel_footprint = float(np.quantile(distances / [camera.lens.fx for camera in cameras], 0.25))
    points = transform(field_from_solve, solve.points)
    if kind == "bounded":
        space = Space()
        low, high = np.full(3, -BOX_HALF_SIDE), np.full(3, BOX_HALF_SIDE)
    else:
        contraction_radius = max(CONTRACTION_START * float(np.median(distances)), 1.5)
        space = Space(SHELL_THICKNESS, contraction_radius, BACKGROUND_RADIUS / (1 + SHELL_THICKNESS))
        half_side = max(1, BACKGROUND_RADIUS)
        low = np.array([-1, -half_side, -half_side])
        high = np.array([BACKGROUND_OFFSET + 2 * BACKGROUND_RADIUS, half_side, half_side])
    return Scene(kind, field_from_solve, space, low, high, NEAR_SHARE, pixel_footprint, points)


def visible_depths(camera: Camera, points: Array) -> Array:
    pixels, depths = camera.project(points)
    return depths[camera.in_frustum(pixels, depths)]


def nearest_depth(cameras: list[Camera], solve: Solve) -> float:
    """From the data set's near bound, or the sparse points, or failing both from how the cameras converge."""
    if solve.nearest:
        return solve.nearest
    depths = np.concatenate([visible_depths(camera, solve.points) for camera in cameras])
    if len(depths):
        return float(np.quantile(depths, 0.003))
    centre = convergence_point(cameras, aimed_points(cameras, solve.points))
    return 0.4 * min(float(np.linalg.norm(centre - camera.position)) for camera in cameras)


def mean_camera_frame(cameras: list[Camera], solve: Solve) -> Array:
    """`field_from_solve` for a forward-facing scene: the mean camera's frame, with the near plane at z = 1."""
    mean_pose = np.mean([camera.pose for camera in cameras], 0)
    forward = unit(mean_pose[:3, 2])
    if min(camera.pose[:3, 2] @ forward for camera in cameras) < MIN_FORWARD_COSINE:
        raise Refusal("These cameras do not all face one way. Set the scene to auto or 360.")
    down = mean_pose[:3, 1]
    if np.linalg.norm(down) < 0.3:  # the cameras' rolls cancel out
        down = cameras[0].pose[:3, 1]
    right = unit(np.cross(down, forward))
    rotation = np.stack([right, np.cross(forward, right), forward])
    near_plane = 0.8 * nearest_depth(cameras, solve)
    return frame_at(mean_pose[:3, 3], 1 / near_plane, rotation)


def frustum_corners(camera: Camera) -> Array:
    """(x / z, y / z) along the rays through the picture's corners: at infinity, then at the near plane."""
    lens = camera.lens
    corners = [[(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, 1] for u in (0, lens.width) for v in (0, lens.height)]
    directions = corners @ camera.pose[:3, :3].T
    at_infinity = directions[:, :2] / np.maximum(directions[:, 2:], 0.4)
    at_near_plane = camera.position[:2] + (1 - camera.position[2]) * at_infinity
    return np.concatenate([at_infinity, at_near_plane])


def forward_facing_scene(cameras: list[Camera], solve: Solve) -> Scene:
    field_from_solve = mean_camera_frame(cameras, solve)
    field_cameras = [camera.moved(field_from_solve) for camera in cameras]
    focal = float(np.median([camera.lens.fx for camera in cameras]))
    longer_side = float(np.median([max(camera.lens.width, camera.lens.height) for camera in cameras]))
    zoom = 2 * NDC_HALF_WIDTH * focal / longer_side
    # A voxel's depth then shifts a point by about a voxel's width, between the middle camera and an outer one.
    baseline = np.linalg.norm(np.std([camera.position[:2] for camera in field_cameras], 0))
    depth = zoom * float(np.clip(baseline, 0.08, 0.6))
    corners = np.concatenate([frustum_corners(camera) for camera in field_cameras])
    return Scene(
        kind="forward",
        field_from_solve=field_from_solve,
        space=Space(zoom=zoom, depth=depth),
        low=np.append(zoom * corners.min(0), 0),
        high=np.append(zoom * corners.max(0), depth),
        near=0,
        pixel_footprint=zoom / focal,
        points=transform(field_from_solve, solve.points),
    )
