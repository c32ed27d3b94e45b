"""Pinhole cameras with Brown-Conrady distortion, and similarity transforms. docs/conventions.md states the axes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

OPENGL_FROM_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])  # its own inverse
GLTF_FROM_WORLD = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Lens:
    """OpenCV's model, in pixels from the picture's top left corner."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    p1: float = 0.0
    p2: float = 0.0

    def resized(self, width: int, height: int) -> "Lens":
        scale_x, scale_y = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * scale_x,
            fy=self.fy * scale_y,
            cx=self.cx * scale_x,
            cy=self.cy * scale_y,
        )

    def cropped(self, left: float, top: float, width: int, height: int) -> "Lens":
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)


@dataclass(frozen=True)
class Camera:
    lens: Lens
    pose: Array  # frame_from_camera, 4x4 and rigid; the camera looks along +Z with +Y down

    @property
    def position(self) -> Array:
        return self.pose[:3, 3]

    def moved(self, similarity: Array) -> "Camera":
        pose = similarity @ self.pose
        pose[:3, :3] /= scale_of(similarity)
        return Camera(self.lens, pose)

    def resized(self, width: int, height: int) -> "Camera":
        return Camera(self.lens.resized(width, height), self.pose)

    def turned_clockwise(self) -> "Camera":
        """The camera of the same picture after a quarter turn."""
        old = self.lens
        lens = replace(old, width=old.height, height=old.width, fx=old.fy, fy=old.fx)
        lens = replace(lens, cx=old.height - old.cy, cy=old.cx, p1=old.p2, p2=-old.p1)
        return Camera(lens, self.pose[:, [1, 0, 2, 3]] * [-1, 1, 1, 1])

    def project(self, points: Array) -> tuple[Array, Array]:
        """Pixels, and depths along the axis. Distortion is applied only near the picture, where it is defined."""
        lens = self.lens
        local = (points - self.position) @ self.pose[:3, :3]
        x, y = (local[:, :2] / np.maximum(local[:, 2:], 1e-9)).T
        r2 = x * x + y * y
        mask = r2 < self.reach
        radial = 1 + mask * r2 * (lens.k1 + r2 * (lens.k2 + r2 * lens.k3))
        tangential_x = mask * (2 * lens.p1 * x * y + lens.p2 * (r2 + 2 * x * x))
        tangential_y = mask * (2 * lens.p2 * x * y + lens.p1 * (r2 + 2 * y * y))
        u = x * radial + tangential_x
        v = y * radial + tangential_y
        return np.stack([u * lens.fx + lens.cx, v * lens.fy + lens.cy], 1), local[:, 2]

    def transfer_pixels(self, pixels: Array, other: "Camera") -> Array:
        """The same pixels for `other`, which is this camera turned about its axis or resized."""
        old, new = self.lens, other.lens
        normalised = (pixels - [old.cx, old.cy]) / [old.fx, old.fy]
        roll = self.pose[:3, :2].T @ other.pose[:3, :2]
        return (normalised @ roll) * [new.fx, new.fy] + [new.cx, new.cy]

    def in_frustum(self, pixels: Array, depths: Array) -> Array:
        """Which of the projected points are in its frustum."""
        return (depths > 0) & (pixels >= 0).all(1) & (pixels < [self.lens.width, self.lens.height]).all(1)

    @property
    def reach(self) -> float:
        """A generous bound on the squared radius of the picture's corners, on the plane at depth 1."""
        lens = self.lens
        x = max(lens.cx, lens.width - lens.cx) / lens.fx
        y = max(lens.cy, lens.height - lens.cy) / lens.fy
        return 1.5 * (x * x + y * y)


def fit_within(size: tuple[int, int], longest: float) -> tuple[int, int]:
    scale = min(1.0, longest / max(size))
    return max(2, round(size[0] * scale)), max(2, round(size[1] * scale))


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("...d,...d->...", vectors, vectors)[..., None] + 1e-36)


def scale_of(similarity: Array) -> float:
    return float(np.linalg.norm(similarity[:3, 0]))


def transform(similarity: Array, points: Array) -> Array:
    return points @ similarity[:3, :3].T + similarity[:3, 3]


def frame_at(origin: Array, scale: float = 1.0, rotation: Array | None = None) -> Array:
    """The similarity that takes `origin` to zero, then rotates and scales."""
    similarity = np.eye(4)
    similarity[:3, :3] = scale * (np.eye(3) if rotation is None else rotation)
    similarity[:3, 3] = -similarity[:3, :3] @ origin
    return similarity


def box_frame(numbers: list[float]) -> Array:
    """`frame_from_box`, for a box from -1 to 1, given two corners and then XYZ Euler angles in degrees."""
    first, second, angles = np.reshape(numbers, (3, 3))
    frame = np.eye(4)
    frame[:3, :3] = np.diag(np.abs(second - first) / 2)
    frame[:3, 3] = (first + second) / 2
    for axis, angle in enumerate(np.radians(angles)):
        rows = [(axis + 1) % 3, (axis + 2) % 3]
        rotation = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        frame[rows, :3] = rotation @ frame[rows, :3]
    return frame


def fit_similarity(source: Array, target: Array) -> Array:
    """The one that best carries each source point onto its target, by least squares (Umeyama 1991)."""
    centred_source = source - source.mean(0)
    centred_target = target - target.mean(0)
    u, singular_values, vt = np.linalg.svd(centred_target.T @ centred_source)
    signs = np.array([1, 1, np.linalg.det(u @ vt)])  # rules out a reflection
    scale = singular_values @ signs / max((centred_source * centred_source).sum(), 1e-300)
    rotation = (u * signs) @ vt
    similarity = frame_at(source.mean(0), scale, rotation)
    similarity[:3, 3] += target.mean(0)
    return similarity


def look_at(position: Array, target: Array, up: tuple[float, float, float] = (0, 0, 1)) -> Array:
    """The pose of a level camera."""
    forward = unit(target - position)
    right = unit(np.cross(forward, up))
    down = np.cross(forward, right)
    return np.vstack([np.stack([right, down, forward, position], 1), [0, 0, 0, 1]])


def farthest_point_sample(points: Array, count: int) -> list[int]:
    """Farthest-point sampling: the indices of up to `count` points, each as far as can be from those before it."""
    chosen = [0]
    distances = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return chosen
