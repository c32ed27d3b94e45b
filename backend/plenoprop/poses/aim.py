"""What the cameras look at: the points in the middle of their pictures, and where their optical axes converge."""

import numpy as np

from ..geometry import Array, Camera

AIM_CONE = 0.25  # the middle of a picture, as a share of its shorter side
FEWEST_CENTRAL_POINTS = 5


def half_fov_tangents(camera: Camera) -> tuple[float, float]:
    """The tangents of half the narrower and half the wider field of view."""
    across = camera.lens.width / camera.lens.fx / 2
    down = camera.lens.height / camera.lens.fy / 2
    return min(across, down), max(across, down)


def aimed_points(cameras: list[Camera], points: Array) -> Array:
    """For each camera, one of the nearest points in the middle of its picture."""
    points = points[:: len(points) // 30_000 + 1]
    aimed = []
    for camera in cameras:
        x, y, depth = ((points - camera.position) @ camera.pose[:3, :3]).T
        central = np.flatnonzero(np.hypot(x, y) < AIM_CONE * half_fov_tangents(camera)[0] * depth)
        if len(central) >= FEWEST_CENTRAL_POINTS:
            nearest_first = central[np.argsort(depth[central])]
            aimed.append(points[nearest_first[len(central) // 6]])
    return np.array(aimed).reshape(-1, 3)


def convergence_point(cameras: list[Camera], aimed: Array) -> Array:
    """Where the optical axes come nearest, by iteratively reweighted least squares.

    Parallel axes leave that open, and then a weak prior decides: what the cameras look at.
    """
    positions = np.array([camera.position for camera in cameras])
    axes = np.array([camera.pose[:3, 2] for camera in cameras])
    if len(aimed):
        prior = np.median(aimed, 0)
        prior_weight = 0.05
    else:
        prior = positions.mean(0) + 4 * axes.mean(0) * np.linalg.norm(positions.std(0))
        prior_weight = 1e-3

    projectors = np.eye(3) - axes[:, :, None] * axes[:, None]  # onto the plane across each axis
    weights = np.ones(len(cameras))
    for _ in range(8):
        weighted = projectors * (weights / weights.sum())[:, None, None]
        normal_matrix = weighted.sum(0) + prior_weight * np.eye(3)
        right_side = np.einsum("nij,nj->i", weighted, positions) + prior_weight * prior
        centre = np.linalg.solve(normal_matrix, right_side)
        residuals = np.linalg.norm(np.einsum("nij,nj->ni", projectors, centre - positions), axis=1)
        weights = 1 / (residuals + np.median(residuals) + 1e-12)
    return centre
