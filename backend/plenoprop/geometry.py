"""Pinhole and fisheye cameras with Brown-Conrady distortion, and similarities. docs/conventions.md states the axes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

OPENGL_FROM_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])  # its own inverse
GLTF_FROM_WORLD = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
DISTORTION_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
UNDISTORT_ITERATIONS = 20
UNDISTORT_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Lens:
    """OpenCV's models, in pixels from the picture's top left corner.

    A ray at an angle θ to the axis meets the ideal plane at a radius of tan θ, or θ in a fisheye. Distortion follows.
    """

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
    k4: float = 0.0
    fisheye: bool = False

    @property
    def reach(self) -> float:
        """A generous bound on the squared radius of the picture's corners, on the ideal plane."""
        x = max(self.cx, self.width - self.cx) / self.fx
        y = max(self.cy, self.height - self.cy) / self.fy
        return 1.5 * (x * x + y * y)

    def to_ideal(self, local: Array) -> Array:
        """From points or rays in the camera's frame."""
        if not self.fisheye:
            return local[:, :2] / np.maximum(local[:, 2:], 1e-9)
        radii = np.hypot(local[:, :1], local[:, 1:2])
        return local[:, :2] * np.arctan2(radii, local[:, 2:]) / np.maximum(radii, 1e-30)

    def distortion(self, ideal: Array) -> tuple[Array, Array]:
        """The radial factor and the tangential shift. They apply only near the picture, where they are defined."""
        x, y = ideal.T
        r2 = x * x + y * y
        near = r2 < self.reach
        radial = 1 + near * r2 * (self.k1 + r2 * (self.k2 + r2 * (self.k3 + r2 * self.k4)))
        shift_x = near * (2 * self.p1 * x * y + self.p2 * (r2 + 2 * x * x))
        shift_y = near * (2 * self.p2 * x * y + self.p1 * (r2 + 2 * y * y))
        return radial[:, None], np.stack([shift_x, shift_y], 1)

    def project(self, local: Array) -> Array:
        ideal = self.to_ideal(local)
        radial, shift = self.distortion(ideal)
        return (ideal * radial + shift) * [self.fx, self.fy] + [self.cx, self.cy]

    def unproject(self, pixels: Array) -> Array:
        """Unit rays in the camera's frame. The distortion is undone by fixed-point iteration."""
        ideal = distorted = (pixels - [self.cx, self.cy]) / [self.fx, self.fy]
        for _ in range(UNDISTORT_ITERATIONS):
            radial, shift = self.distortion(ideal)
            earlier, ideal = ideal, (distorted - shift) / radial
            if np.abs(ideal - earlier).max(initial=0) < UNDISTORT_TOLERANCE:
                break
        if not self.fisheye:
            return unit(np.hstack([ideal, np.ones((len(ideal), 1))]))
        angles = np.hypot(ideal[:, :1], ideal[:, 1:])
        return np.hstack([ideal * np.sinc(angles / np.pi), np.cos(angles)])

    def grid(self, side: int = 17) -> Array:
        """Pixels that span the picture evenly."""
        axes = np.linspace(0, self.width, side), np.linspace(0, self.height, side)
        return np.stack(np.meshgrid(*axes), 2).reshape(-1, 2)

    def pinhole(self) -> "Lens":
        return Lens(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    def fitted(self, rays: Array, pixels: Array, terms: tuple[str, ...] = DISTORTION_TERMS) -> "Lens":
        """With just those distortion terms, set by least squares to take the rays to the pixels."""
        plain = replace(self.pinhole(), fisheye=self.fisheye)
        undistorted = plain.project(rays)
        effects = [(replace(plain, **{term: 1.0}).project(rays) - undistorted).ravel() for term in terms]  # type: ignore[arg-type]
        values = np.linalg.lstsq(np.transpose(effects), (pixels - undistorted).ravel())[0]
        return replace(plain, **dict(zip(terms, values.tolist(), strict=True)))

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

    def turned_clockwise(self, turns: int = 1) -> "Camera":
        """The camera of the same picture after so many quarter turns."""
        if turns % 4 == 0:
            return self
        old = self.lens
        lens = replace(old, width=old.height, height=old.width, fx=old.fy, fy=old.fx)
        lens = replace(lens, cx=old.height - old.cy, cy=old.cx, p1=old.p2, p2=-old.p1)
        return Camera(lens, self.pose[:, [1, 0, 2, 3]] * [-1, 1, 1, 1]).turned_clockwise(turns - 1)

    def project(self, points: Array) -> tuple[Array, Array]:
        """Pixels, and depths along the axis."""
        local = (points - self.position) @ self.pose[:3, :3]
        return self.lens.project(local), local[:, 2]

    def rays(self, pixels: Array) -> Array:
        """Their unit directions, in the pose's frame."""
        return self.lens.unproject(pixels) @ self.pose[:3, :3].T

    def transfer_pixels(self, pixels: Array, other: "Camera") -> Array:
        """The same pixels for `other`, which is this camera turned about its axis or resized."""
        old, new = self.lens, other.lens
        normalised = (pixels - [old.cx, old.cy]) / [old.fx, old.fy]
        roll = self.pose[:3, :2].T @ other.pose[:3, :2]
        return (normalised @ roll) * [new.fx, new.fy] + [new.cx, new.cy]

    def in_frustum(self, pixels: Array, depths: Array) -> Array:
        """Which of the projected points are in its frustum."""
        return (depths > 0) & (pixels >= 0).all(1) & (pixels < [self.lens.width, self.lens.height]).all(1)


def fit_within(size: tuple[int, int], longest: float) -> tuple[int, int]:
    scale = min(1.0, longest / max(size))
    return max(2, round(size[0] * scale)), max(2, round(size[1] * scale))


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("...d,...d->...", vectors, vectors)[..., None] + 1e-36)


def fibonacci_sphere(count: int) -> Array:
    """Evenly spread directions, from the top down."""
    golden_angle = np.pi * (3 - np.sqrt(5))
    heights = 1 - (np.arange(count) + 0.5) * 2 / count
    azimuths = np.arange(count) * golden_angle
    ring_radii = np.sqrt(1 - heights**2)
    return np.column_stack([ring_radii * np.cos(azimuths), ring_radii * np.sin(azimuths), heights])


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
