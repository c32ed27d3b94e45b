"""The frame of the public files: Z up, and the prop standing on z = 0 at the origin."""

import numpy as np

from ..capture.model import Solve
from ..geometry import Array, frame_at, scale_of, transform
from ..poses.setting import survey
from ..surface.extraction import Surface


def world_of_surface(surface: Surface, keep_scale: bool) -> Array:
    """Photos give no size, so the prop's longest side becomes 1. A posed data set keeps its own units."""
    points = transform(surface.stage_from_solve, surface.vertices)
    low, high = points.min(0), points.max(0)
    scale = 1 / (scale_of(surface.stage_from_solve) if keep_scale else (high - low).max())
    return frame_at(np.append((low + high)[:2] / 2, low[2]), scale) @ surface.stage_from_solve


def world_of_solve(solve: Solve, masked: bool, keep_scale: bool) -> Array:
    """The best guess before there is a surface."""
    setting = survey(list(solve.cameras.values()), solve.points, masked)
    points = transform(setting.stage_from_solve, solve.points)
    heights = points[np.linalg.norm(points, axis=1) < 1, 2]
    ground = setting.floor.point[2] if setting.floor else np.quantile(heights, 0.01) if len(heights) else 0.0
    scale = 1 / scale_of(setting.stage_from_solve) if keep_scale else 1.0
    return frame_at(np.array([0, 0, ground]), scale) @ setting.stage_from_solve
