"""Finds the floor, table or walls that a prop rests against, in a cloud of points.

Planes are taken out one at a time by RANSAC (Fischler and Bolles 1981), and refined by least squares.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..geometry import Array, scale_of, transform, unit

# Lengths are in radii of what the cameras frame, from the point that they look at. Z is their up.
SEARCH_RADIUS = 1.8
CELL = 0.03
INLIER_DISTANCE = 0.015
WIDE = 0.7  # across a floor or wall
NARROW = 0.25  # across a table top
RANSAC_TRIALS = 400
MOST_PLANES = 4
FEWEST_CELLS = 30  # that a plane occupies
LEVEL_COSINE = np.cos(np.radians(25))  # between a floor's normal and Z
SIGMA_PER_MAD = 1.48  # a normal distribution's standard deviation, against its median absolute deviation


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


def voxel_downsample(points: Array, cell: float) -> Array:
    """One point to a cell, so that counts measure area and not texture."""
    keys = np.floor(points / cell).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    return points[np.unique(keys, return_index=True)[1]]


def ransac_plane(cloud: Array, level: bool, random: np.random.Generator) -> Support:
    """The level plane, or the one that is not, with the most area. Each trial is a point and two of its neighbours."""
    points = voxel_downsample(cloud, CELL)
    seeds = points[random.integers(len(points), size=RANSAC_TRIALS)]
    neighbours = KDTree(points).query(seeds, k=min(200, len(points)))[1]
    picks = random.integers(1, neighbours.shape[1], size=(RANSAC_TRIALS, 2))
    edges = points[np.take_along_axis(neighbours, picks, 1)] - seeds[:, None]
    normals = unit(np.cross(edges[:, 0], edges[:, 1]))

    sample = points[:: len(points) // 5000 + 1]
    distances = np.abs(sample @ normals.T - (seeds * normals).sum(1))
    scores = (INLIER_DISTANCE - distances).clip(0).sum(0)
    is_level = np.abs(normals[:, 2]) > LEVEL_COSINE
    eligible = normals.any(1) & (is_level == level)
    best = np.where(eligible, scores, 0).argmax()
    return Support(normals[best], seeds[best], INLIER_DISTANCE)


def refine_plane(plane: Support, cloud: Array) -> Support:
    """By least squares on its inliers, within a band that follows their spread."""
    for _ in range(6):
        band = np.clip(3 * plane.roughness, INLIER_DISTANCE / 5, 1.5 * INLIER_DISTANCE)
        inliers = cloud[np.abs(plane.height(cloud)) <= band]
        centroid = inliers.mean(0)
        scatter = (inliers - centroid).T @ (inliers - centroid)
        normal = np.linalg.eigh(scatter).eigenvectors[:, 0]
        roughness = SIGMA_PER_MAD * float(np.median(np.abs((inliers - centroid) @ normal)))
        plane = Support(normal, centroid, roughness)
    return plane


def width_of(points: Array, normal: Array) -> float:
    """Across the narrower side of a patch, robustly."""
    projected = voxel_downsample(points - np.outer(points @ normal, normal), CELL)
    if len(projected) < 10:
        return 0.0
    minor_axis = np.linalg.eigh(np.cov(projected.T)).eigenvectors[:, 1]
    low, high = np.quantile(projected @ minor_axis, [0.05, 0.95])
    return float(high - low) / 0.9


def stands_out(plane: Support, points: Array, level: bool) -> bool:
    """A slice through curved things gathers points too. But as many lie just beside it, and as widely."""
    heights = plane.height(points)
    on = np.abs(heights) < INLIER_DISTANCE
    beside = np.abs(np.abs(heights) - 2.5 * INLIER_DISTANCE) < INLIER_DISTANCE / 2
    if on.sum() > 2.5 * beside.sum():
        return True
    if not level:
        return False
    width = width_of(points[on], plane.normal)
    above = points[(heights > 2 * INLIER_DISTANCE) & (heights < 8 * INLIER_DISTANCE)]
    clear = KDTree(above - np.outer(plane.height(above), plane.normal)).query(points[on])[0] > CELL
    step = width > 1.25 * width_of(above, plane.normal) and clear.mean() > 0.4  # a hanging cloth lies under itself
    ground = width > WIDE and np.quantile(np.hypot(*points[on, :2].T), 0.9) > 0.85  # too far out to be the prop
    return bool(step or ground)


def planes_behind(points: Array, camera_positions: Array, aimed: Array, level: bool) -> Iterator[tuple[Support, float]]:
    """Planes with the cameras and the prop on one side, and how wide each is. `aimed` holds points on the prop.

    A flat side of the prop itself is not among them: cameras pass behind it, or they look at it.
    """
    random = np.random.default_rng(0)
    remaining = points
    for _ in range(MOST_PLANES):
        if len(voxel_downsample(remaining, CELL)) < FEWEST_CELLS:
            return
        plane = refine_plane(ransac_plane(remaining, level, random), remaining)
        facing = plane.normal[2] if level else np.median(plane.height(camera_positions))
        if facing < 0:
            plane = Support(-plane.normal, plane.point, plane.roughness)
        distances = np.abs(plane.height(remaining))
        inliers = voxel_downsample(remaining[distances < INLIER_DISTANCE], CELL)
        remaining = remaining[distances > max(2 * INLIER_DISTANCE, 6 * plane.roughness)]

        aimed_in_front = (plane.height(aimed) > 2 * INLIER_DISTANCE).sum()
        behind_prop = plane.height(np.zeros(3)) > 0.2 or aimed_in_front > 0.4 * len(aimed)
        faces_cameras = (plane.height(camera_positions) > 0).mean() > (0.6 if level else 0.85)
        is_level = plane.normal[2] > LEVEL_COSINE
        plausible = len(inliers) >= FEWEST_CELLS and behind_prop and faces_cameras and is_level == level
        if plausible and stands_out(plane, points, level):
            yield plane, width_of(inliers, plane.normal)


def find_floor(points: Array, camera_positions: Array, aimed: Array, framed_depth: float) -> Support | None:
    """The lowest level plane that the photos still frame, for a prop is framed whole and its table is not.

    `framed_depth` is how far below the origin most photos reach.
    """

    def depth_of(plane: Support) -> float:
        return float(plane.height(np.zeros(3)))

    column = points[np.hypot(points[:, 0], points[:, 1]) < 1.3]
    below_frame = column[(column[:, 2] < -framed_depth) & (np.hypot(column[:, 0], column[:, 1]) < 0.8)]
    has_table = len(voxel_downsample(below_frame, CELL)) > 30  # something runs on down, out of the pictures
    least_width = NARROW if has_table else WIDE

    highest_first = sorted(
        planes_behind(column, camera_positions, aimed, level=True), key=lambda found: depth_of(found[0])
    )
    framed = [plane for plane, width in highest_first if depth_of(plane) < framed_depth and width > least_width]
    if framed:
        return framed[-1]
    return next((plane for plane, width in highest_first if width > WIDE), None)


def find_supports(
    points: Array, camera_positions: Array, aimed: Array, framed_depth: float
) -> tuple[Support | None, list[Support]]:
    """The floor, and the walls."""
    points = voxel_downsample(points[np.linalg.norm(points, axis=1) < SEARCH_RADIUS], CELL / 4)
    walls = [plane for plane, width in planes_behind(points, camera_positions, aimed, level=False) if width > WIDE]
    for wall in walls:
        points = points[wall.height(points) > 2 * INLIER_DISTANCE]
    return find_floor(points, camera_positions, aimed, framed_depth), walls
