"""Photographs a model by hand on a paved floor, and writes its true mesh and cameras beside the photos.

Diffuse light is traced once, for each vertex and for the floor. Each photo then costs one ray a sample, so that
hundreds of photos take minutes where a path tracer would take hours. Gloss mirrors the surroundings, not the prop.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numba
import numpy as np
from PIL import Image

from plenoprop.geometry import Array, unit
from plenoprop.mesh.ray_casting import RayCaster

from . import models

Colour = tuple[float, float, float]
FLOOR, ROOM, LIGHT_MAP, SKY_RAYS = 3.0, 9.0, 600, 24  # half the floor that takes shadows; the room's radius
SHARP_WIDTH = 2000  # narrower photos are supersampled
FOCAL, RINGS = 1.15, (12, 32, 55)  # in picture widths; degrees above the floor


@dataclass(frozen=True)
class Scene:
    model: Callable[[models.Clay], None]
    dark: Colour
    pale: Colour
    gloss: float = 0.0
    low_sun: bool = False
    photos: int = 60
    width: int = 1152


STONE = ((0.12, 0.11, 0.08), (0.7, 0.62, 0.5))
SCENES = {
    "thin": Scene(models.chair, (0.2, 0.07, 0.02), (0.7, 0.4, 0.15), 0.1),
    "plain": Scene(models.jug, (0.72, 0.7, 0.64), (0.73, 0.71, 0.65)),
    "leafy": Scene(models.plant, (0.02, 0.1, 0.015), (0.2, 0.45, 0.06), 0.2),
    "concave": Scene(models.mortar, (0.1, 0.04, 0.03), (0.75, 0.45, 0.3)),
    "glossy": Scene(models.car, (0.008, 0.008, 0.01), (0.012, 0.012, 0.014), 1.0),
    "group": Scene(models.group, (0.04, 0.1, 0.3), (0.8, 0.65, 0.25), 0.1),
    "sun": Scene(models.lantern, *STONE, 0.4, low_sun=True),
    "few": Scene(models.lantern, *STONE, photos=30),
    "many": Scene(models.lantern, *STONE, photos=300),
    "large": Scene(models.lantern, *STONE, photos=30, width=4000),
}


@numba.njit(fastmath=True)
def mottle(table: Array, x: float, y: float, z: float, waves: float, blur: float) -> float:
    """Solid noise from 0 to 1, without the octaves that a sample `blur` wide cannot hold."""
    total, weight = 0.0, 1.0
    while weight > 0.2 and waves * blur < 1:
        a, b, c = x * waves + 4096.3, y * waves + 4096.6, z * waves + 4096.4
        i, j, k = int(a), int(b), int(c)
        for corner in range(8):
            p, q, r = corner & 1, corner >> 1 & 1, corner >> 2
            share = abs(1 - p - a + i) * abs(1 - q - b + j) * abs(1 - r - c + k)
            cell = ((i + p) * 73856093 ^ (j + q) * 19349663 ^ (k + r) * 83492791) * 2654435761 >> 20
            total += weight * min(1.0, 2 - 2 * waves * blur) * share * table[cell & 4095]
        x, y, waves, weight = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x, waves * 2.3, weight * 0.8
    return min(max(0.5 + 0.55 * total, 0.0), 1.0)


@numba.njit(fastmath=True)
def surroundings(table: Array, shadows: Array, eye: Array, way: Array, spread: float) -> tuple[float, float, float]:
    """The floor, and a round room that is bright above."""
    along = eye[0] * way[0] + eye[1] * way[1] + eye[2] * way[2]
    far = np.sqrt(along**2 + ROOM**2 - eye[0] ** 2 - eye[1] ** 2 - eye[2] ** 2) - along
    floor = way[2] < 0 and -eye[2] / way[2] < far
    far = -eye[2] / way[2] if floor else far
    x, y, z = eye[0] + far * way[0], eye[1] + far * way[1], eye[2] + far * way[2]
    if floor:
        row, column = (
            int(min(max((x / FLOOR + 1) / 2, 0), 0.999) * LIGHT_MAP),
            int(min(max((y / FLOOR + 1) / 2, 0), 0.999) * LIGHT_MAP),
        )
        tone = (0.06 + 0.4 * mottle(table, x, y, 0.0, 4.0, far * spread / np.sqrt(-way[2]))) * shadows[row, column]
    else:
        tone = 0.1 + 0.5 * mottle(table, x, y, z, 0.8, far * spread) + 4.0 * (z > 0.6 * ROOM and np.sin(x) > 0.5)
    tint = mottle(table, y, x, z + 7, 1.3, 0.2)
    return tone * (0.8 + 0.4 * tint), tone, tone * (1.15 - 0.4 * tint)


@numba.njit(fastmath=True, parallel=True)
def shade(
    table: Array,
    shadows: Array,
    paint: Array,
    sun: Array,
    eye: Array,
    ways: Array,
    slots: Array,
    skin: Array,
    spread: float,
) -> Array:
    """`skin` has the place, normal, light and sunlight of each ray that met the prop, and `slots` gives its row."""
    colours = np.empty((len(ways), 3), np.float32)
    for ray in numba.prange(len(ways)):
        way, at = ways[ray], skin[max(slots[ray], 0)]
        if slots[ray] < 0:
            colours[ray, 0], colours[ray, 1], colours[ray, 2] = surroundings(table, shadows, eye, way, spread)
        else:
            facing = -(way[0] * at[3] + way[1] * at[4] + way[2] * at[5])
            mirrored = (way[0] + 2 * facing * at[3], way[1] + 2 * facing * at[4], way[2] + 2 * facing * at[5])
            seen = surroundings(table, shadows, at, mirrored, 0.02)
            gloss, share = (
                paint[6] * (0.05 + 0.6 * (1 - abs(facing)) ** 5),
                mottle(table, at[0], at[1], at[2], 12.0, 2 * spread),
            )
            glint = 150 * at[7] * max(mirrored[0] * sun[0] + mirrored[1] * sun[1] + mirrored[2] * sun[2], 0.0) ** 90
            for band in range(3):
                body = paint[band] + share * (paint[band + 3] - paint[band])
                colours[ray, band] = body * at[6] + gloss * (seen[band] + glint)
    return colours


class Studio:
    def __init__(self, scene: Scene) -> None:
        scene.model(clay := models.Clay())
        self.scene, self.mesh, self.random = scene, clay.mesh(), np.random.default_rng(len(scene.model.__name__))
        self.caster, self.table = RayCaster(self.mesh.vertices, self.mesh.faces), self.random.uniform(-1, 1, 4096)
        self.sun = unit(np.array([0.8, 0.5, 0.2 if scene.low_sun else 1.2]))
        normals, marks = self.mesh.vertex_normals, (np.arange(LIGHT_MAP) + 0.5) * 2 * FLOOR / LIGHT_MAP - FLOOR
        self.skin = np.column_stack([self.mesh.vertices, normals, *self.light(self.mesh.vertices, normals)]).astype("f")
        floor = np.stack(np.meshgrid(marks, marks, [0.0], indexing="ij"), -1).reshape(-1, 3)
        shadows = self.light(floor, np.broadcast_to([0, 0, 1.0], floor.shape))[0].reshape(LIGHT_MAP, -1)
        self.shadows = cv2.GaussianBlur(shadows, (0, 0), 1.2)

    def light(self, places: Array, normals: Array) -> tuple[Array, Array]:
        def open_to(ways: Array) -> Array:
            return ~self.caster.cast(places + 0.004 * normals, np.broadcast_to(ways, places.shape)).hit

        rises, bearings = np.linspace(0.98, -0.9, 2 * SKY_RAYS), 2.39996 * np.arange(2 * SKY_RAYS)
        ways = np.column_stack(
            [np.sqrt(1 - rises**2) * np.cos(bearings), np.sqrt(1 - rises**2) * np.sin(bearings), rises]
        )
        sky = (
            sum((normals @ way).clip(0) * (0.25 + 0.75 * open_to(way) if way[2] > 0 else 0.3) for way in ways)
            * 2
            / SKY_RAYS
        )
        direct = open_to(self.sun) * (normals @ self.sun > 0) * (1.0 if self.scene.low_sun else 0.15)
        return (0.35 if self.scene.low_sun else 1.0) * sky + 2.6 * direct * (normals @ self.sun), direct

    def pose(self, number: int) -> Array:
        """Camera to world, looking along -Z. The hand is never quite steady."""
        ring, turn = divmod(number * len(RINGS) / self.scene.photos, 1)
        rise, bearing = np.radians(RINGS[int(ring)] + self.random.uniform(-3, 3)), 2 * np.pi * (turn + ring / 50)
        back = np.array([np.cos(rise) * np.cos(bearing), np.cos(rise) * np.sin(bearing), np.sin(rise)])
        right = unit(np.cross([*self.random.normal(0, 0.03, 2), 1], back))
        aim = self.mesh.bounds.mean(0) + self.random.normal(0, 0.015, 3)
        eye = aim + back * self.mesh.scale * self.random.uniform(1.55, 1.7)
        return np.vstack([np.column_stack([right, np.cross(back, right), back, eye]), [0, 0, 0, 1]])

    def photograph(self, pose: Array) -> Image.Image:
        scene, size = self.scene, (self.scene.width, self.scene.width * 3 // 4)
        width, height = (side * (3 if scene.width < SHARP_WIDTH else 2) // 2 for side in size)
        x, y = ((np.arange(side, dtype="f") + 0.5 - side / 2) / (FOCAL * width) for side in (width, height))
        right, up, back = pose[:3, :3].T.astype("f")
        ways = (x[None, :, None] * right - (y[:, None, None] * up + back)) / np.sqrt(x**2 + y[:, None] ** 2 + 1)[
            ..., None
        ]
        ways, to_prop = ways.reshape(-1, 3), self.mesh.bounds.mean(0) - pose[:3, 3]
        near = np.flatnonzero(ways @ to_prop.astype("f") > np.sqrt(to_prop @ to_prop - self.mesh.scale**2 / 4))
        hits, slots = self.caster.cast(np.broadcast_to(pose[:3, 3], (len(near), 3)), ways[near]), np.full(len(ways), -1)
        slots[near[hits.hit]] = np.arange(hits.hit.sum())
        paint, skin = np.array([*scene.dark, *scene.pale, scene.gloss]), hits.blend(self.skin)
        light = shade(
            self.table, self.shadows, paint, self.sun, pose[:3, 3].copy(), ways, slots, skin, 1 / (FOCAL * width)
        )
        if scene.low_sun:  # the lens flares when it faces the sun
            light += (0.5 * (ways @ self.sun.astype("f")).clip(0) ** 12)[:, None]
        light = cv2.resize(light.reshape(height, width, 3), size, interpolation=cv2.INTER_AREA)
        levels = 255 * cv2.pow(light * np.float32(2 ** self.random.normal(0, 0.15)), 1 / 2.2)
        return Image.fromarray(
            (levels + cv2.randn(np.empty_like(levels), np.zeros(3), np.full(3, 1.5))).clip(0, 255).astype(np.uint8)
        )


def shoot(name: str, folder: Path) -> Path:
    """The scene's capture, with images/ and truth/. It is rendered unless it is there."""
    if not (truth := folder / name / "truth" / "transforms.json").exists():
        studio, frames = Studio(SCENES[name]), []
        for part in ("images", "truth"):
            (folder / name / part).mkdir(parents=True, exist_ok=True)
        for number in range(studio.scene.photos):
            pose, file = studio.pose(number), f"../images/{number:03}.jpg"
            studio.photograph(pose).save(truth.parent / file, quality=92)
            frames.append({"file_path": file, "transform_matrix": pose.tolist()})
        studio.mesh.export(truth.with_name("prop.ply"))
        truth.write_text(json.dumps({"camera_angle_x": 2 * np.arctan(0.5 / FOCAL), "frames": frames}))
    return folder / name
