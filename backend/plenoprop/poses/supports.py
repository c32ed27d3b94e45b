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


def widest_plane(points: Array, level: bool, random: np.random.Generator) -> Support:
    seeds = points[random.integers(len(points), size=TRIALS)]
    nearby = KDTree(points).query(seeds, k=min(200, len(points)))[1]
    others = points[np.take_along_axis(nearby, random.integers(1, nearby.shape[1], size=(TRIALS, 2)), 1)] - seeds[:, None]
    normals = unit(np.cross(others[:, 0], others[:, 1]))
    misses = np.abs(points[:: len(points) // 5000 + 1] @ normals.T - (seeds * normals).sum(1))
    best = ((TOLERANCE - misses).clip(0).sum(0) * (normals.any(1) & ((np.abs(normals[:, 2]) > LEVEL) == level))).argmax()
    plane = Support(normals[best], seeds[best], TOLERANCE)
    for _ in range(6):
        close = points[np.abs(plane.height(points)) <= np.clip(3 * plane.roughness, TOLERANCE / 5, 1.5 * TOLERANCE)]
        normal = np.linalg.eigh((close - close.mean(0)).T @ (close - close.mean(0)))[1][:, 0]
        plane = Support(normal, close.mean(0), 1.48 * float(np.median(np.abs((close - close.mean(0)) @ normal))))
    return plane


def planes_behind(points: Array, eyes: Array, aimed: Array, level: bool) -> Iterator[tuple[Support, float]]:
    """Planes with the cameras and the prop on one side, and how wide each is. `aimed` holds points on the prop.

    A flat side of the prop itself is not among them: cameras pass behind it, or they look at it.
    """
    random = np.random.default_rng(0)
    for _ in range(MOST_PLANES):
        if len(points) < 30:
            return
        plane = widest_plane(points, level, random)
        if (plane.normal[2] if level else np.median(plane.height(eyes))) < 0:
            plane = Support(-plane.normal, plane.point, plane.roughness)
        heights = np.abs(plane.height(points))
        close = points[heights < TOLERANCE]
        # A slice through curved things gathers points too, but as many lie just beside it.
        flat = len(close) >= 30 and len(close) > 1.5 * ((heights > TOLERANCE) & (heights < 2 * TOLERANCE)).sum()
        behind = plane.height(np.zeros(3)) > 0.2 or (plane.height(aimed) > 2 * TOLERANCE).sum() > 0.4 * len(aimed)
        faced = (plane.height(eyes) > 0).mean() > (0.6 if level else 0.85) and (plane.normal[2] > LEVEL) == level
        if flat and behind and faced:
            yield plane, float(np.sqrt(12 * np.linalg.eigvalsh(np.cov(close.T))[1]))
        points = points[heights > 2 * TOLERANCE]


def find_floor(points: Array, eyes: Array, aimed: Array, framed_depth: float) -> Support | None:
    """The lowest ledge that the photos still frame, for a prop is framed whole and its table is not.

    `framed_depth` is how far below the origin most photos reach.
    """
    under = points[np.hypot(points[:, 0], points[:, 1]) < 1.3]
    runs_on = ((under[:, 2] < -framed_depth) & (np.hypot(under[:, 0], under[:, 1]) < 0.8)).sum() > 30
    ledges = sorted(planes_behind(under, eyes, aimed, level=True), key=lambda ledge: ledge[0].height(np.zeros(3)))
    if K: print("ledges", framed_depth, runs_on, [(round(float(p.height(np.zeros(3))), 3), round(w, 2), round(p.roughness, 4)) for p, w in ledges])
    framed = [
        plane
        for plane, width in ledges
        if plane.height(np.zeros(3)) < framed_depth and width > (NARROW if runs_on else WIDE)
    ]
    return framed[-1] if framed else next((plane for plane, width in ledges if width > WIDE), None)


def find_supports(points: Array, eyes: Array, aimed: Array, framed_depth: float) -> tuple[Support | None, list[Support]]:
    """The floor, and the walls."""
    points = thin(points[np.linalg.norm(points, axis=1) < NEIGHBOURHOOD], CELL)
    floor = find_floor(points, eyes, aimed, framed_depth)
    above = points[floor.height(points) > 2 * TOLERANCE] if floor else points
    return floor, [plane for plane, width in planes_behind(above, eyes, aimed, level=False) if width > WIDE]
K = 1
