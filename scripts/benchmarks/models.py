"""Props that are hard to scan, each for one reason. They are modelled as distances, so that each is one clean skin."""

from collections.abc import Callable, Sequence

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from plenoprop.geometry import Array

CELL, CORNER, CELLS = 1 / 256, np.array([-0.625, -0.625, -0.01]), (320, 320, 300)
Point = Sequence[float] | Array


class Clay:
    """A block to which shapes are added, or from which they are cut. It stands on z = 0."""

    def __init__(self) -> None:
        self.distances = np.ones(CELLS, np.float32)

    def shape(self, distance: Callable[[Array], Array], centre: Point, reach: Point | float, cut: bool = False) -> None:
        low, high = (((np.array(centre) + side * np.array(reach) - CORNER) / CELL + 4 * side) for side in (-1, 1))
        box = tuple(map(slice, low.astype(int).clip(0), np.minimum(high.astype(int), CELLS)))
        own = distance((np.moveaxis(np.mgrid[box], 0, -1) * CELL + CORNER - centre).astype(np.float32))
        self.distances[box] = np.maximum(self.distances[box], -own) if cut else np.minimum(self.distances[box], own)

    def rod(self, start: Point, end: Point, radius: float, cut: bool = False) -> None:
        half = (np.array(end) - start) / 2 + 1e-6

        def distance(at: Array) -> Array:
            return np.linalg.norm(at - (at @ half / (half @ half)).clip(-1, 1)[..., None] * half, axis=-1) - radius

        self.shape(distance, start + half, np.abs(half) + radius, cut)

    def box(self, centre: Point, half: Point, rounding: float = 0.01, cut: bool = False) -> None:
        def distance(at: Array) -> Array:
            past = np.abs(at) - half + rounding
            return np.linalg.norm(past.clip(0), axis=-1) + past.max(-1).clip(max=0) - rounding

        self.shape(distance, centre, half, cut)

    def blob(self, centre: Point, radii: Point, degrees: Point = (0, 0, 0)) -> None:
        turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
        self.shape(lambda at: (np.linalg.norm(at @ turn / radii, axis=-1) - 1) * min(radii), centre, max(radii))

    def lathe(self, outline: Sequence[tuple[float, float]], at: Point = (0, 0), cut: bool = False) -> None:
        """The outline is of (height, radius), rising."""
        heights, radii = np.array(outline).T
        middle, half = (heights[-1] + heights[0]) / 2, (heights[-1] - heights[0]) / 2

        def distance(at: Array) -> Array:
            side = np.hypot(at[..., 0], at[..., 1]) - np.interp(at[..., 2] + middle, heights, radii)
            return np.maximum(0.7 * side, np.abs(at[..., 2]) - half)

        self.shape(distance, (*at, middle), (radii.max(), radii.max(), half), cut)

    def mesh(self) -> trimesh.Trimesh:
        above = np.maximum(self.distances, -(np.arange(CELLS[2], dtype=np.float32) * CELL + CORNER[2]))
        vertices, faces, *_ = marching_cubes(above, 0)
        return trimesh.Trimesh(vertices * CELL + CORNER, faces)


def chair(clay: Clay) -> None:
    clay.box((0, 0, 0.46), (0.23, 0.22, 0.016))
    for side in (-1, 1):
        for end in (-1, 1):
            clay.rod((0.18 * side, 0.17 * end, 0.45), (0.23 * side, 0.22 * end, 0), 0.018)
        clay.rod((0.21 * side, -0.2, 0.18), (0.21 * side, 0.2, 0.18), 0.009)
    clay.rod((-0.21, 0, 0.18), (0.21, 0, 0.18), 0.009)
    for across in np.linspace(-0.2, 0.2, 6):
        clay.rod((across * 0.9, 0.19, 0.46), (across, 0.27, 0.94), 0.016 if abs(across) > 0.19 else 0.008)
    clay.box((0, 0.27, 0.95), (0.24, 0.014, 0.045))


def jug(clay: Clay) -> None:
    clay.lathe([(height, 0.2 + 0.09 * np.sin(height * 7.2 - 0.3)) for height in np.linspace(0, 0.8, 60)])
    clay.blob((0, 0, 0.8), (0.12, 0.12, 0.06))
    clay.blob((0, 0, 0.88), (0.04, 0.04, 0.04))
    loop = [(0.16 + 0.25 * np.sin(turn), 0, 0.54 + 0.2 * np.cos(turn)) for turn in np.linspace(-0.2, 2.9, 16)]
    for number in range(15):
        clay.rod(loop[number], loop[number + 1], 0.03)
    clay.rod((-0.22, 0, 0.3), (-0.42, 0, 0.62), 0.04)


def plant(clay: Clay) -> None:
    random = np.random.default_rng(3)
    clay.lathe([(0, 0.13), (0.24, 0.18), (0.25, 0.2), (0.29, 0.2)])
    clay.rod((0, 0, 0.2), (0, 0, 0.85), 0.013)
    for number, height in enumerate(np.linspace(0.36, 0.85, 22)):
        bearing, rise, length = number * 2.4, random.uniform(0.1, 0.8), random.uniform(0.1, 0.14)
        away = np.array([np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)])
        root, stalk = np.array([0, 0, height]), random.uniform(0.06, 0.18)
        clay.rod(root, root + (stalk + length) * away, 0.006)
        degrees = (random.uniform(-35, 35), -np.degrees(rise), np.degrees(bearing))
        clay.blob(root + (stalk + 0.9 * length) * away, (length, 0.45 * length, 0.007), degrees)


def mortar(clay: Clay) -> None:
    clay.lathe([(0, 0.24), (0.05, 0.24), (0.1, 0.2), (0.22, 0.33), (0.36, 0.39), (0.48, 0.4)])
    clay.rod((0, 0, 0.45), (0, 0, 0.7), 0.335, cut=True)
    clay.rod((0, 0, 0.5), (0.5, 0, 0.51), 0.06, cut=True)


def car(clay: Clay) -> None:
    clay.box((0, 0, 0.19), (0.52, 0.22, 0.11), 0.08)
    clay.box((-0.06, 0, 0.33), (0.26, 0.19, 0.12), 0.1)
    for along in (-0.32, 0.32):
        for side in (-1, 1):
            clay.blob((along, 0.21 * side, 0.105), (0.11, 0.05, 0.11))


def group(clay: Clay) -> None:
    clay.box((-0.25, -0.1, 0.15), (0.17, 0.22, 0.15))
    clay.lathe([(0, 0.11), (0.38, 0.11), (0.52, 0.04), (0.7, 0.04)], (0.15, 0.25))
    clay.blob((0.27, -0.22, 0.115), (0.12, 0.12, 0.12))


def lantern(clay: Clay) -> None:
    clay.lathe([(0, 0.26), (0.08, 0.26), (0.14, 0.11), (0.4, 0.09), (0.46, 0.24), (0.5, 0.24)])
    clay.box((0, 0, 0.62), (0.15, 0.15, 0.13))
    clay.rod((-0.3, 0, 0.62), (0.3, 0, 0.62), 0.07, cut=True)
    clay.lathe([(0.74, 0.33), (0.77, 0.33), (0.84, 0.17), (0.93, 0.04)])
    clay.blob((0, 0, 0.97), (0.06, 0.06, 0.07))
