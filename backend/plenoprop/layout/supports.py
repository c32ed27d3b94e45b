"""Finds the floor, table or walls that a prop rests against, in a cloud of points."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..geometry import Array, scale_of, transform, unit

# Lengths are in radii of what the cameras frame, from the point that they look at. Z is their up.
NEIGHBOURHOOD = 1.8
CELL = 0.03
TOLERANCE = 0.015
TRIALS = 400
MOST_PLANES = 4
WIDE, NARROW = 0.7, 0.25  # across a floor or wall, and across a table top
LEVEL = np.cos(np.radians(25))


@dataclass(frozen=True)
class Support:
    normal: Array  # towards the cameras
    point: Array
    roughness: float  # the spread of its points about it

    def height(self, points: Array) -> Array:
        return (points - self.point) @ self.normal

    def moved(self, similarity: Array) -> "Support":
        normal = unit(similarity[:3, :3] @ self.normal)
        return Support(normal, transform(similarity, self.point), self.roughness * scale_of(similarity))


def thin(points: Array, cell: float) -> Array:
    """One point to a cell, so that counts measure area and not texture."""
    keys = np.floor(points / cell).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    return points[np.unique(keys, return_index=True)[1]]


def widest_plane(cloud: Array, level: bool, random: np.random.Generator) -> Support:
    points = thin(cloud, CELL)
    seeds = points[random.integers(len(points), size=TRIALS)]
    nearby = KDTree(points).query(seeds, k=min(200, len(points)))[1]
    others = (
        points[np.take_along_axis(nearby, random.integers(1, nearby.shape[1], size=(TRIALS, 2)), 1)] - seeds[:, None]
    )
    normals = unit(np.cross(others[:, 0], others[:, 1]))
    misses = np.abs(points[:: len(points) // 5000 + 1] @ normals.T - (seeds * normals).sum(1))
    best = (
        (TOLERANCE - misses).clip(0).sum(0) * (normals.any(1) & ((np.abs(normals[:, 2]) > LEVEL) == level))
    ).argmax()
    plane = Support(normals[best], seeds[best], TOLERANCE)
    for _ in range(6):
        close = cloud[np.abs(plane.height(cloud)) <= np.clip(3 * plane.roughness, TOLERANCE / 5, 1.5 * TOLERANCE)]
        normal = np.linalg.eigh((close - close.mean(0)).T @ (close - close.mean(0)))[1][:, 0]
        plane = Support(normal, close.mean(0), 1.48 * float(np.median(np.abs((close - close.mean(0)) @ normal))))
    return plane


def width_of(points: Array, normal: Array) -> float:
    """Across the narrower side of a patch, robustly."""
    flat = thin(points - np.outer(points @ normal, normal), CELL)
    if len(flat) < 10:
        return 0.0
    along = flat @ np.linalg.eigh(np.cov(flat.T))[1][:, 1]
    return float(np.diff(np.quantile(along, [0.05, 0.95]))[0]) / 0.9


def stands_out(plane: Support, points: Array, level: bool) -> bool:
    """A slice through curved things gathers points too. But as many lie just beside it, and as widely."""
    heights = plane.height(points)
    on, beside = np.abs(heights) < TOLERANCE, np.abs(np.abs(heights) - 2.5 * TOLERANCE) < TOLERANCE / 2
    if on.sum() > 2.5 * beside.sum():
        return True
    if not level:
        return False
    width, above = width_of(points[on], plane.normal), points[(heights > 2 * TOLERANCE) & (heights < 8 * TOLERANCE)]
    clear = KDTree(above - np.outer(plane.height(above), plane.normal)).query(points[on])[0] > CELL
    step = width > 1.25 * width_of(above, plane.normal) and clear.mean() > 0.4  # a hanging cloth lies under itself
    ground = width > WIDE and np.quantile(np.hypot(*points[on, :2].T), 0.9) > 0.85  # too far out to be the prop
    return bool(step or ground)


def planes_behind(points: Array, eyes: Array, aimed: Array, level: bool) -> Iterator[tuple[Support, float]]:
    """Planes with the cameras and the prop on one side, and how wide each is. `aimed` holds points on the prop.

    A flat side of the prop itself is not among them: cameras pass behind it, or they look at it.
    """
    random, left = np.random.default_rng(0), points
    for _ in range(MOST_PLANES):
        if len(thin(left, CELL)) < 30:
            return
        plane = widest_plane(left, level, random)
        if (plane.normal[2] if level else np.median(plane.height(eyes))) < 0:
            plane = Support(-plane.normal, plane.point, plane.roughness)
        heights = np.abs(plane.height(left))
        close, left = thin(left[heights < TOLERANCE], CELL), left[heights > max(2 * TOLERANCE, 6 * plane.roughness)]
        behind = plane.height(np.zeros(3)) > 0.2 or (plane.height(aimed) > 2 * TOLERANCE).sum() > 0.4 * len(aimed)
        faced = (plane.height(eyes) > 0).mean() > (0.6 if level else 0.85) and (plane.normal[2] > LEVEL) == level
        if len(close) >= 30 and behind and faced and stands_out(plane, points, level):
            yield plane, width_of(close, plane.normal)


def find_floor(points: Array, eyes: Array, aimed: Array, framed_depth: float) -> Support | None:
    """The lowest ledge that the photos still frame, for a prop is framed whole and its table is not.

    `framed_depth` is how far below the origin most photos reach.
    """
    under = points[np.hypot(points[:, 0], points[:, 1]) < 1.3]
    runs_on = len(thin(under[(under[:, 2] < -framed_depth) & (np.hypot(under[:, 0], under[:, 1]) < 0.8)], CELL)) > 30
    ledges = sorted(planes_behind(under, eyes, aimed, level=True), key=lambda ledge: ledge[0].height(np.zeros(3)))
    framed = [
        plane
        for plane, width in ledges
        if plane.height(np.zeros(3)) < framed_depth and width > (NARROW if runs_on else WIDE)
    ]
    return framed[-1] if framed else next((plane for plane, width in ledges if width > WIDE), None)


def find_supports(
    points: Array, eyes: Array, aimed: Array, framed_depth: float
) -> tuple[Support | None, list[Support]]:
    """The floor, and the walls."""
    points = thin(points[np.linalg.norm(points, axis=1) < NEIGHBOURHOOD], CELL / 4)
    walls = [plane for plane, width in planes_behind(points, eyes, aimed, level=False) if width > WIDE]
    for wall in walls:
        points = points[wall.height(points) > 2 * TOLERANCE]
    return find_floor(points, eyes, aimed, framed_depth), walls
