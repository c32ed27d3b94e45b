"""Lenses, cameras and similarities. docs/conventions.md states the axes."""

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
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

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
        lens, local = self.lens, (points - self.position) @ self.pose[:3, :3]
        x, y = (local[:, :2] / np.maximum(local[:, 2:], 1e-9)).T
        squared = x * x + y * y
        bent = squared < self.reach
        radial = 1 + bent * squared * (lens.k1 + squared * (lens.k2 + squared * lens.k3))
        u = x * radial + bent * (2 * lens.p1 * x * y + lens.p2 * (squared + 2 * x * x))
        v = y * radial + bent * (2 * lens.p2 * x * y + lens.p1 * (squared + 2 * y * y))
        return np.stack([u * lens.fx + lens.cx, v * lens.fy + lens.cy], 1), local[:, 2]

    def repictured(self, pixels: Array, other: "Camera") -> Array:
        """The same pixels for `other`, which is this camera turned about its axis or resized."""
        own, new = self.lens, other.lens
        flat = (pixels - [own.cx, own.cy]) / [own.fx, own.fy] @ (self.pose[:3, :2].T @ other.pose[:3, :2])
        return flat * [new.fx, new.fy] + [new.cx, new.cy]

    def holds(self, pixels: Array, depths: Array) -> Array:
        return (depths > 0) & (pixels >= 0).all(1) & (pixels < [self.lens.width, self.lens.height]).all(1)

    @property
    def reach(self) -> float:
        """A generous bound on the squared radius of the picture's corners, on the plane at depth 1."""
        lens = self.lens
        x, y = max(lens.cx, lens.width - lens.cx) / lens.fx, max(lens.cy, lens.height - lens.cy) / lens.fy
        return 1.5 * (x * x + y * y)


def fit_within(size: tuple[int, int], longest: float) -> tuple[int, int]:
    shrink = min(1.0, longest / max(size))
    return max(2, round(size[0] * shrink)), max(2, round(size[1] * shrink))


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("...d,...d->...", vectors, vectors)[..., None] + 1e-36)


def scale_of(similarity: Array) -> float:
    return float(np.linalg.norm(similarity[:3, 0]))


def transform(similarity: Array, points: Array) -> Array:
    return points @ similarity[:3, :3].T + similarity[:3, 3]


def frame_at(origin: Array, scale: float = 1.0, rotation: Array | None = None) -> Array:
    """The similarity that takes `origin` to zero, then turns and scales."""
    similarity = np.eye(4)
    similarity[:3, :3] = scale * (np.eye(3) if rotation is None else rotation)
    similarity[:3, 3] = -similarity[:3, :3] @ origin
    return similarity


def box_frame(numbers: list[float]) -> Array:
    """`frame_from_box`, for a box from -1 to 1, given two corners and then its turns about x, y and z in degrees."""
    (first, second, turns), frame = np.reshape(numbers, (3, 3)), np.eye(4)
    frame[:3, :3], frame[:3, 3] = np.diag(np.abs(second - first) / 2), (first + second) / 2
    for axis, turn in enumerate(np.radians(turns)):
        rows = [(axis + 1) % 3, (axis + 2) % 3]
        frame[rows, :3] = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]] @ frame[rows, :3]
    return frame


def fit_similarity(source: Array, target: Array) -> Array:
    """The one that best carries each source point onto its target, by Umeyama's method."""
    a, b = source - source.mean(0), target - target.mean(0)
    left, spread, right = np.linalg.svd(b.T @ a)
    flip = np.array([1, 1, np.linalg.det(left @ right)])
    similarity = frame_at(source.mean(0), spread @ flip / max((a * a).sum(), 1e-300), left * flip @ right)
    similarity[:3, 3] += target.mean(0)
    return similarity


def look_at(position: Array, target: Array, up: tuple[float, float, float] = (0, 0, 1)) -> Array:
    """The pose of a level camera."""
    forward = unit(target - position)
    right = unit(np.cross(forward, up))
    return np.vstack([np.stack([right, np.cross(forward, right), forward, position], 1), [0, 0, 0, 1]])


def spread_out(points: Array, count: int) -> list[int]:
    """The indices of up to `count` points, each as far as can be from those before it."""
    chosen, distances = [0], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return chosen
