"""The box that a job keeps, as `solve_from_box` for a box from -1 to 1, and the field's frame for it."""

import numpy as np

from ..geometry import Array, box_frame, frame_at, scale_of, transform
from ..layout.scene_layout import SceneLayout

GROUP_REACH = 0.8  # of what the cameras frame
INSIDE_REACH = 1.1  # in the object frame: a box whose faces are nearer than this needs no frame of its own
FOCUS_SHARE = 0.85  # of a box's half diagonal, that gets the fine voxels


def framed_region(layout: SceneLayout) -> Array:
    """A level cube of what the cameras frame: the region of `keep all`, where none is given."""
    centre = np.linalg.inv(layout.framed_from_solve)[:3, 3]
    level = layout.object_from_solve[:3, :3] / scale_of(layout.object_from_solve)
    return np.linalg.inv(frame_at(centre, scale_of(layout.framed_from_solve) / GROUP_REACH, level))


def box_round(points: Array, layout: SceneLayout) -> Array:
    """A level one, above the floor."""
    placed = transform(layout.object_from_solve, points)
    if layout.floor:
        placed[:, 2] = placed[:, 2].clip(layout.floor.point[2])
    return np.linalg.inv(layout.object_from_solve) @ box_frame([*placed.min(0), *placed.max(0), 0, 0, 0])


def focus_for(solve_from_box: Array | None, layout: SceneLayout) -> Array | None:
    """A frame whose unit sphere holds the region, if that reaches out of the sphere that would get the fine voxels."""
    if solve_from_box is None:
        return None
    object_from_solve = layout.object_from_solve
    faces = transform(object_from_solve @ solve_from_box, np.vstack([np.eye(3), -np.eye(3)]))
    if layout.floor:
        faces[:, 2] = faces[:, 2].clip(layout.floor.point[2])
    if np.linalg.norm(faces, axis=1).max() < INSIDE_REACH:
        return None
    radius = np.linalg.norm(solve_from_box[:3, :3]) * scale_of(object_from_solve)
    return frame_at(transform(object_from_solve, solve_from_box[:3, 3]), 1 / (FOCUS_SHARE * radius)) @ object_from_solve
