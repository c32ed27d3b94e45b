"""What the cameras look at."""

import numpy as np

from ..geometry import Array, Camera

AIM_CONE = 0.25  # the middle of a picture, as a share of its shorter side


def half_view(camera: Camera) -> tuple[float, float]:
    """The tangents of half the narrower and half the wider angle of view."""
    across, down = camera.lens.width / camera.lens.fx / 2, camera.lens.height / camera.lens.fy / 2
    return min(across, down), max(across, down)


def aimed_points(cameras: list[Camera], points: Array) -> Array:
    """For each camera, one of the nearest points in the middle of its picture."""
    found, points = [], points[:: len(points) // 30_000 + 1]
    for camera in cameras:
        local = (points - camera.position) @ camera.pose[:3, :3]
        central = np.flatnonzero(np.hypot(local[:, 0], local[:, 1]) < AIM_CONE * half_view(camera)[0] * local[:, 2])
        if len(central) >= 5:
            found.append(points[central[np.argsort(local[central, 2])[len(central) // 6]]])
    return np.array(found).reshape(-1, 3)


def meeting_point(cameras: list[Camera], aimed: Array) -> Array:
    """Where the cameras' axes come nearest. Parallel axes leave that open, and then what they look at decides."""
    eyes, axes = np.array([camera.position for camera in cameras]), np.array([camera.pose[:3, 2] for camera in cameras])
    ahead = eyes.mean(0) + 4 * axes.mean(0) * np.linalg.norm(eyes.std(0))
    guess, trust = (np.median(aimed, 0), 0.05) if len(aimed) else (ahead, 1e-3)
    across, weights = np.eye(3) - axes[:, :, None] * axes[:, None], np.ones(len(cameras))
    for _ in range(8):
        weighted = across * (weights / weights.sum())[:, None, None]
        centre = np.linalg.solve(
            weighted.sum(0) + trust * np.eye(3), np.einsum("nij,nj->i", weighted, eyes) + trust * guess
        )
        misses = np.linalg.norm(np.einsum("nij,nj->ni", across, centre - eyes), axis=1)
        weights = 1 / (misses + np.median(misses) + 1e-12)
    return centre
