"""Props that are hard to scan, each for one reason. They are modelled as SDFs, so that each is one clean surface."""

from collections.abc import Callable, Sequence

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from plenoprop.geometry import Array

VOXEL_SIZE = 1 / 256
GRID_ORIGIN = np.array([-0.625, -0.625, -0.01])
GRID_SHAPE = (320, 320, 300)
MARGIN = 4  # voxels round a primitive's bounding box
Point = Sequence[float] | Array


class Solid:
    """Constructive solid geometry on an SDF grid: primitives are added to it, or cut from it. It stands on z = 0."""

    def __init__(self) -> None:
        self.sdf = np.ones(GRID_SHAPE, np.float32)

    def combine(self, sdf: Callable[[Array], Array], centre: Point, half: Point | float, cut: bool = False) -> None:
        """`sdf` takes offsets from the centre, and `half` is the half extent of its bounding box."""
        low = (np.array(centre) - np.array(half) - GRID_ORIGIN) / VOXEL_SIZE - MARGIN
        high = (np.array(centre) + np.array(half) - GRID_ORIGIN) / VOXEL_SIZE + MARGIN
        box = tuple(map(slice, low.astype(int).clip(0), np.minimum(high.astype(int), GRID_SHAPE)))
        offsets = (np.moveaxis(np.mgrid[box], 0, -1) * VOXEL_SIZE + GRID_ORIGIN - centre).astype(np.float32)
        distances = sdf(offsets)
        self.sdf[box] = np.maximum(self.sdf[box], -distances) if cut else np.minimum(self.sdf[box], distances)

    def capsule(self, start: Point, end: Point, radius: float, cut: bool = False) -> None:
        half = (np.array(end) - start) / 2 + 1e-6

        def sdf(offsets: Array) -> Array:
            along = (offsets @ half / (half @ half)).clip(-1, 1)
            return np.linalg.norm(offsets - along[..., None] * half, axis=-1) - radius

        self.combine(sdf, start + half, np.abs(half) + radius, cut)

    def box(self, centre: Point, half: Point, rounding: float = 0.01, cut: bool = False) -> None:
        def sdf(offsets: Array) -> Array:
            beyond = np.abs(offsets) - half + rounding
            return np.linalg.norm(beyond.clip(0), axis=-1) + beyond.max(-1).clip(max=0) - rounding

        self.combine(sdf, centre, half, cut)

    def ellipsoid(self, centre: Point, radii: Point, degrees: Point = (0, 0, 0)) -> None:
        rotation = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()

        def sdf(offsets: Array) -> Array:
            return (np.linalg.norm(offsets @ rotation / radii, axis=-1) - 1) * min(radii)

        self.combine(sdf, centre, max(radii))

    def lathe(self, profile: Sequence[tuple[float, float]], axis: Point = (0, 0), cut: bool = False) -> None:
        """The profile is of (height, radius), rising."""
        heights, radii = np.array(profile).T
        middle = (heights[-1] + heights[0]) / 2
        half = (heights[-1] - heights[0]) / 2

        def sdf(offsets: Array) -> Array:
            radial = np.hypot(offsets[..., 0], offsets[..., 1]) - np.interp(offsets[..., 2] + middle, heights, radii)
            return np.maximum(0.7 * radial, np.abs(offsets[..., 2]) - half)

        self.combine(sdf, (*axis, middle), (radii.max(), radii.max(), half), cut)

    def mesh(self) -> trimesh.Trimesh:
        heights = np.arange(GRID_SHAPE[2], dtype=np.float32) * VOXEL_SIZE + GRID_ORIGIN[2]
        above_floor = np.maximum(self.sdf, -heights)
        vertices, faces, *_ = marching_cubes(above_floor, 0)
        return trimesh.Trimesh(vertices * VOXEL_SIZE + GRID_ORIGIN, faces)


def chair(solid: Solid) -> None:
    solid.box((0, 0, 0.46), (0.23, 0.22, 0.016))
    for side in (-1, 1):
        for end in (-1, 1):
            solid.capsule((0.18 * side, 0.17 * end, 0.45), (0.23 * side, 0.22 * end, 0), 0.018)
        solid.capsule((0.21 * side, -0.2, 0.18), (0.21 * side, 0.2, 0.18), 0.009)
    solid.capsule((-0.21, 0, 0.18), (0.21, 0, 0.18), 0.009)
    for across in np.linspace(-0.2, 0.2, 6):
        solid.capsule((across * 0.9, 0.19, 0.46), (across, 0.27, 0.94), 0.016 if abs(across) > 0.19 else 0.008)
    solid.box((0, 0.27, 0.95), (0.24, 0.014, 0.045))


def jug(solid: Solid) -> None:
    solid.lathe([(height, 0.2 + 0.09 * np.sin(height * 7.2 - 0.3)) for height in np.linspace(0, 0.8, 60)])
    solid.ellipsoid((0, 0, 0.8), (0.12, 0.12, 0.06))
    solid.ellipsoid((0, 0, 0.88), (0.04, 0.04, 0.04))
    handle = [(0.16 + 0.25 * np.sin(angle), 0, 0.54 + 0.2 * np.cos(angle)) for angle in np.linspace(-0.2, 2.9, 16)]
    for number in range(15):
        solid.capsule(handle[number], handle[number + 1], 0.03)
    solid.capsule((-0.22, 0, 0.3), (-0.42, 0, 0.62), 0.04)


def plant(solid: Solid) -> None:
    random = np.random.default_rng(3)
    solid.lathe([(0, 0.13), (0.24, 0.18), (0.25, 0.2), (0.29, 0.2)])
    solid.capsule((0, 0, 0.2), (0, 0, 0.85), 0.013)
    for number, height in enumerate(np.linspace(0.36, 0.85, 22)):
        azimuth = number * 2.4
        elevation = random.uniform(0.1, 0.8)
        length = random.uniform(0.1, 0.14)
        direction = np.array(
            [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
        )
        root = np.array([0, 0, height])
        stalk = random.uniform(0.06, 0.18)
        solid.capsule(root, root + (stalk + length) * direction, 0.006)
        degrees = (random.uniform(-35, 35), -np.degrees(elevation), np.degrees(azimuth))
        solid.ellipsoid(root + (stalk + 0.9 * length) * direction, (length, 0.45 * length, 0.007), degrees)


def mortar(solid: Solid) -> None:
    solid.lathe([(0, 0.24), (0.05, 0.24), (0.1, 0.2), (0.22, 0.33), (0.36, 0.39), (0.48, 0.4)])
    solid.capsule((0, 0, 0.45), (0, 0, 0.7), 0.335, cut=True)
    solid.capsule((0, 0, 0.5), (0.5, 0, 0.51), 0.06, cut=True)


def car(solid: Solid) -> None:
    solid.box((0, 0, 0.19), (0.52, 0.22, 0.11), 0.08)
    solid.box((-0.06, 0, 0.33), (0.26, 0.19, 0.12), 0.1)
    for along in (-0.32, 0.32):
        for side in (-1, 1):
            solid.ellipsoid((along, 0.21 * side, 0.105), (0.11, 0.05, 0.11))


def group(solid: Solid) -> None:
    solid.box((-0.25, -0.1, 0.15), (0.17, 0.22, 0.15))
    solid.lathe([(0, 0.11), (0.38, 0.11), (0.52, 0.04), (0.7, 0.04)], (0.15, 0.25))
    solid.ellipsoid((0.27, -0.22, 0.115), (0.12, 0.12, 0.12))


def lantern(solid: Solid) -> None:
    solid.lathe([(0, 0.26), (0.08, 0.26), (0.14, 0.11), (0.4, 0.09), (0.46, 0.24), (0.5, 0.24)])
    solid.box((0, 0, 0.62), (0.15, 0.15, 0.13))
    solid.capsule((-0.3, 0, 0.62), (0.3, 0, 0.62), 0.07, cut=True)
    solid.lathe([(0.74, 0.33), (0.77, 0.33), (0.84, 0.17), (0.93, 0.04)])
    solid.ellipsoid((0, 0, 0.97), (0.06, 0.06, 0.07))
