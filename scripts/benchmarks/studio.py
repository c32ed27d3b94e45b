"""Photographs a model by hand on a paved floor, and writes its true mesh and cameras beside the photos.

Diffuse light is traced once, for each vertex and for the floor. Each photo then costs one ray a sample, so that
hundreds of photos take minutes where a path tracer would take hours. Gloss mirrors the surroundings, not the prop.
"""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numba
import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from plenoprop.geometry import Array, unit
from plenoprop.layout import sheet
from plenoprop.mesh.ray_casting import RayCaster

from . import models

Colour = tuple[float, float, float]
FLOOR_HALF_WIDTH = 3.0  # of the part that takes shadows
ROOM_RADIUS = 9.0
LIGHT_MAP_SIZE = 600  # texels across that floor
SKY_RAYS = 24  # for each hemisphere
GOLDEN_ANGLE = 2.39996  # radians
SHARP_WIDTH = 2000  # pixels: narrower photos are supersampled
FOCAL = 1.15  # in picture widths
RING_ELEVATIONS = (12, 32, 55)  # degrees above the floor
CAMERA_GAMMA = 2.2
SHEET_SCALE = 0.15  # metres to a unit, in a scene with a sheet
INK, PAPER = 0.03, 0.8

# The columns of a vertex's attributes, after its position.
NORMAL = 3
IRRADIANCE = 6
SUNLIGHT = 7
REST_POSITION = 8  # where its paint is looked up

# The columns of a material, after its dark colour.
PALE = 3
GLOSS = 6


@dataclass(frozen=True)
class Scene:
    model: Callable[[models.Solid], None]  # the length of its name seeds the random numbers
    dark: Colour
    pale: Colour
    gloss: float = 0.0
    low_sun: bool = False
    photos: int = 60
    width: int = 1152
    flipped: bool = False  # whether it is turned over for as many photos again
    sheet: str = ""  # the paper of a marker sheet that it stands on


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
    "sheet": Scene(models.lantern, *STONE, photos=45, sheet="a4"),
    "flipped": Scene(models.mortar, (0.1, 0.04, 0.03), (0.75, 0.45, 0.3), photos=36, flipped=True),
}


@numba.njit(fastmath=True)
def value_noise(table: Array, x: float, y: float, z: float, frequency: float, footprint: float) -> float:
    """Fractal solid noise from 0 to 1, without the octaves that a sample `footprint` wide cannot hold."""
    total = 0.0
    amplitude = 1.0
    while amplitude > 0.2 and frequency * footprint < 1:
        a, b, c = x * frequency + 4096.3, y * frequency + 4096.6, z * frequency + 4096.4
        i, j, k = int(a), int(b), int(c)
        for corner in range(8):
            di, dj, dk = corner & 1, corner >> 1 & 1, corner >> 2
            weight = abs(1 - di - a + i) * abs(1 - dj - b + j) * abs(1 - dk - c + k)
            hashed = ((i + di) * 73856093 ^ (j + dj) * 19349663 ^ (k + dk) * 83492791) * 2654435761 >> 20
            total += amplitude * min(1.0, 2 - 2 * frequency * footprint) * weight * table[hashed & 4095]
        x, y = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x
        frequency *= 2.3
        amplitude *= 0.8
    return min(max(0.5 + 0.55 * total, 0.0), 1.0)


@numba.njit(fastmath=True)
def environment(table: Array, light_map: Array, origin: Array, direction: Array, cone_angle: float) -> Colour:
    """The radiance of the floor, and of a round room that is bright above."""
    along = origin[0] * direction[0] + origin[1] * direction[1] + origin[2] * direction[2]
    to_room = np.sqrt(along**2 + ROOM_RADIUS**2 - origin[0] ** 2 - origin[1] ** 2 - origin[2] ** 2) - along
    on_floor = direction[2] < 0 and -origin[2] / direction[2] < to_room
    distance = -origin[2] / direction[2] if on_floor else to_room
    x = origin[0] + distance * direction[0]
    y = origin[1] + distance * direction[1]
    z = origin[2] + distance * direction[2]
    if on_floor:
        row = int(min(max((x / FLOOR_HALF_WIDTH + 1) / 2, 0), 0.999) * LIGHT_MAP_SIZE)
        column = int(min(max((y / FLOOR_HALF_WIDTH + 1) / 2, 0), 0.999) * LIGHT_MAP_SIZE)
        footprint = distance * cone_angle / np.sqrt(-direction[2])
        tone = (0.06 + 0.4 * value_noise(table, x, y, 0.0, 4.0, footprint)) * light_map[row, column]
    else:
        lamp = 4.0 if z > 0.6 * ROOM_RADIUS and np.sin(x) > 0.5 else 0.0
        tone = 0.1 + 0.5 * value_noise(table, x, y, z, 0.8, distance * cone_angle) + lamp
    tint = value_noise(table, y, x, z + 7, 1.3, 0.2)
    return tone * (0.8 + 0.4 * tint), tone, tone * (1.15 - 0.4 * tint)


@numba.njit(fastmath=True, parallel=True)
def shade(
    table: Array,
    light_map: Array,
    material: Array,
    sun: Array,
    origin: Array,
    directions: Array,
    hit_rows: Array,
    hit_attributes: Array,
    cone_angle: float,
) -> Array:
    """`hit_rows` gives each ray's row of `hit_attributes`, or -1 if it missed the prop."""
    colours = np.empty((len(directions), 3), np.float32)
    for ray in numba.prange(len(directions)):
        direction = directions[ray]
        if hit_rows[ray] < 0:
            background = environment(table, light_map, origin, direction, cone_angle)
            colours[ray, 0], colours[ray, 1], colours[ray, 2] = background
        else:
            hit = hit_attributes[hit_rows[ray]]
            nx, ny, nz = hit[NORMAL], hit[NORMAL + 1], hit[NORMAL + 2]
            cosine = -(direction[0] * nx + direction[1] * ny + direction[2] * nz)
            reflected = (direction[0] + 2 * cosine * nx, direction[1] + 2 * cosine * ny, direction[2] + 2 * cosine * nz)
            reflection = environment(table, light_map, hit, reflected, 0.02)
            fresnel = material[GLOSS] * (0.05 + 0.6 * (1 - abs(cosine)) ** 5)
            paleness = value_noise(
                table, hit[REST_POSITION], hit[REST_POSITION + 1], hit[REST_POSITION + 2], 12.0, 2 * cone_angle
            )
            towards_sun = reflected[0] * sun[0] + reflected[1] * sun[1] + reflected[2] * sun[2]
            highlight = 150 * hit[SUNLIGHT] * max(towards_sun, 0.0) ** 90
            for channel in range(3):
                albedo = material[channel] + paleness * (material[PALE + channel] - material[channel])
                colours[ray, channel] = albedo * hit[IRRADIANCE] + fresnel * (reflection[channel] + highlight)
    return colours


def pixel_directions(pose: Array, width: int, height: int) -> Array:
    """A unit vector for each pixel, in the world."""
    x, y = ((np.arange(side, dtype="f") + 0.5 - side / 2) / (FOCAL * width) for side in (width, height))
    right, up, back = pose[:3, :3].T.astype("f")
    lengths = np.sqrt(x**2 + y[:, None] ** 2 + 1)
    directions = (x[None, :, None] * right - (y[:, None, None] * up + back)) / lengths[..., None]
    return directions.reshape(-1, 3)


class Studio:
    def __init__(self, scene: Scene, upside_down: bool = False) -> None:
        solid = models.Solid()
        scene.model(solid)
        self.scene = scene
        self.mesh = solid.mesh()
        self.room_from_prop = np.eye(4)
        if upside_down:
            self.room_from_prop[:3, :3] = Rotation.from_euler("xz", [180, 50], degrees=True).as_matrix()
            self.room_from_prop[:3, 3] = [0.05, -0.03, self.mesh.bounds[1, 2]]
        rest_positions = np.array(self.mesh.vertices)
        self.mesh.apply_transform(self.room_from_prop)
        self.caster = RayCaster(self.mesh.vertices, self.mesh.faces)
        self.random = np.random.default_rng(len(scene.model.__name__))
        self.noise_table = self.random.uniform(-1, 1, 4096)
        self.sun = unit(np.array([0.8, 0.5, 0.2 if scene.low_sun else 1.2]))

        normals = self.mesh.vertex_normals
        irradiance, sunlight = self.bake_light(self.mesh.vertices, normals)
        self.vertex_attributes = np.column_stack(
            [self.mesh.vertices, normals, irradiance, sunlight, rest_positions]
        ).astype("f")

        texel_centres = (np.arange(LIGHT_MAP_SIZE) + 0.5) * 2 * FLOOR_HALF_WIDTH / LIGHT_MAP_SIZE - FLOOR_HALF_WIDTH
        floor = np.stack(np.meshgrid(texel_centres, texel_centres, [0.0], indexing="ij"), -1).reshape(-1, 3)
        floor_irradiance, _ = self.bake_light(floor, np.broadcast_to([0, 0, 1.0], floor.shape))
        self.light_map = cv2.GaussianBlur(floor_irradiance.reshape(LIGHT_MAP_SIZE, -1), (0, 0), 1.2)

    def bake_light(self, points: Array, normals: Array) -> tuple[Array, Array]:
        """Each point's irradiance from the sky and the sun, and the strength of the sun that reaches it."""

        def visibility(direction: Array) -> Array:
            return ~self.caster.cast(points + 0.004 * normals, np.broadcast_to(direction, points.shape)).hit

        def irradiance_from(direction: Array) -> Array:
            radiance = 0.25 + 0.75 * visibility(direction) if direction[2] > 0 else 0.3
            return (normals @ direction).clip(0) * radiance

        heights = np.linspace(0.98, -0.9, 2 * SKY_RAYS)
        azimuths = GOLDEN_ANGLE * np.arange(2 * SKY_RAYS)
        radii = np.sqrt(1 - heights**2)
        directions = np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
        sky = sum(map(irradiance_from, directions)) * 2 / SKY_RAYS
        sky_strength = 0.35 if self.scene.low_sun else 1.0
        sun_strength = 1.0 if self.scene.low_sun else 0.15
        cosines = normals @ self.sun
        sunlight = np.where(visibility(self.sun) & (cosines > 0), sun_strength, 0.0)
        return sky_strength * sky + 2.6 * sunlight * cosines, sunlight

    def pose(self, number: int) -> Array:
        """Camera to world, looking along -Z, with the jitter of a hand-held camera."""
        ring, turn = divmod(number * len(RING_ELEVATIONS) / self.scene.photos, 1)
        elevation = np.radians(RING_ELEVATIONS[int(ring)] + self.random.uniform(-3, 3))
        azimuth = 2 * np.pi * (turn + ring / 50)
        back = np.array([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
        right = unit(np.cross([*self.random.normal(0, 0.03, 2), 1], back))
        aim = self.mesh.bounds.mean(0) + self.random.normal(0, 0.015, 3)
        position = aim + back * self.mesh.scale * self.random.uniform(1.55, 1.7)
        return np.vstack([np.column_stack([right, np.cross(back, right), back, position]), [0, 0, 0, 1]])

    def trace(self, pose: Array, width: int, height: int) -> Array:
        """Radiance, with one ray for each pixel."""
        scene = self.scene
        origin = pose[:3, 3].copy()
        directions = pixel_directions(pose, width, height)
        to_prop = self.mesh.bounds.mean(0) - origin
        tangent_length = np.sqrt(to_prop @ to_prop - self.mesh.scale**2 / 4)  # to the prop's bounding sphere
        candidates = np.flatnonzero(directions @ to_prop.astype("f") > tangent_length)
        hits = self.caster.cast(np.broadcast_to(origin, (len(candidates), 3)), directions[candidates])
        hit_rows = np.full(len(directions), -1)
        hit_rows[candidates[hits.hit]] = np.arange(hits.hit.sum())
        hit_attributes = hits.interpolate(self.vertex_attributes)
        material = np.array([*scene.dark, *scene.pale, scene.gloss])
        cone_angle = 1 / (FOCAL * width)
        radiance = shade(
            self.noise_table,
            self.light_map,
            material,
            self.sun,
            origin,
            directions,
            hit_rows,
            hit_attributes,
            cone_angle,
        )
        if scene.sheet:
            self.draw_sheet(radiance, origin, directions, hit_rows < 0)
        if scene.low_sun:  # the lens flares when it faces the sun
            radiance += (0.5 * (directions @ self.sun.astype("f")).clip(0) ** 12)[:, None]
        return radiance.reshape(height, width, 3)

    def draw_sheet(self, radiance: Array, origin: Array, directions: Array, missed_prop: Array) -> None:
        page = np.array(sheet.draw_page(self.scene.sheet).convert("L").reduce(4), "f") / 255
        rays = np.flatnonzero(missed_prop & (directions[:, 2] < 0))
        floor = origin[:2] - directions[rays, :2] * (origin[2] / directions[rays, 2:])
        millimetres = sheet.grid_middle(self.scene.sheet) + 1000 * SHEET_SCALE * floor * [1, -1]
        pixels = millimetres.T[::-1] * sheet.PIXELS_PER_MILLIMETRE / 4 - 0.5
        whiteness = ndimage.map_coordinates(page, pixels, order=1, cval=-1)
        light = ndimage.map_coordinates(self.light_map, (floor.T / FLOOR_HALF_WIDTH + 1) / 2 * LIGHT_MAP_SIZE, order=1)
        radiance[rays[whiteness >= 0]] = (light * (INK + (PAPER - INK) * whiteness))[whiteness >= 0, None]

    def photograph(self, pose: Array) -> Image.Image:
        """With a camera's varying exposure, its gamma and its noise."""
        size = (self.scene.width, self.scene.width * 3 // 4)
        supersampling = 1.5 if self.scene.width < SHARP_WIDTH else 1
        width, height = (int(side * supersampling) for side in size)
        radiance = cv2.resize(self.trace(pose, width, height), size, interpolation=cv2.INTER_AREA)
        exposure = np.float32(2 ** self.random.normal(0, 0.15))
        levels = 255 * cv2.pow(radiance * exposure, 1 / CAMERA_GAMMA)
        noise = cv2.randn(np.empty_like(levels), np.zeros(3), np.full(3, 1.5))
        return Image.fromarray((levels + noise).clip(0, 255).astype(np.uint8))


def shoot(name: str, folder: Path) -> Path:
    """The scene's capture, with images/ and truth/. It is rendered unless it is there."""
    capture = folder / name
    transforms = capture / "truth" / "transforms.json"
    if transforms.exists():
        return capture
    scene = SCENES[name]
    studios = [Studio(scene), Studio(scene, upside_down=True)] if scene.flipped else [Studio(scene)]
    for part in ("images", "truth"):
        (capture / part).mkdir(parents=True, exist_ok=True)
    frames: list[dict[str, object]] = []
    for studio, number in itertools.product(studios, range(scene.photos)):
        pose = studio.pose(number)
        file = f"../images/{len(frames):03}.jpg"
        studio.photograph(pose).save(transforms.parent / file, quality=92)
        frames.append({"file_path": file, "transform_matrix": (np.linalg.inv(studio.room_from_prop) @ pose).tolist()})
    studios[0].mesh.export(transforms.with_name("prop.ply"))
    transforms.write_text(json.dumps({"camera_angle_x": 2 * np.arctan(0.5 / FOCAL), "frames": frames}))
    return capture
