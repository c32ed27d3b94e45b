"""The synthetic prop in clay, glaze and gold, under a sky and a sun. It shares no shading code with the product."""

import numpy as np
from scipy.spatial.transform import Rotation

import synthetic
from plenoprop import srgb
from plenoprop.capture.model import Shot
from plenoprop.capture.photos import inspect
from plenoprop.geometry import fibonacci_sphere, unit

CLAY, GLAZE, GOLD = range(3)
COLOURS = np.array([[0.55, 0.3, 0.18], [0.08, 0.2, 0.45], [0.9, 0.7, 0.3]])
ROUGHNESSES = np.array([0.85, 0.3, 0.35])
SUN = unit(np.array([0.5, -0.4, 0.7]))
SUN_STRENGTH = 0.9
SKY_DIRECTIONS = fibonacci_sphere(150)
BALL_RADIANCE = 0.05  # roughly, of its underside


def kind_at(points):
    """The block is clay. The ball is glazed, but for a broad gold band."""
    on_ball = np.linalg.norm(points - synthetic.BALL, axis=1) < synthetic.RADIUS + 0.01
    return np.where(on_ball, np.where(np.abs(points[:, 1] + 0.02) < 0.08, GOLD, GLAZE), CLAY)


def colour_at(points):
    return COLOURS[kind_at(points)] * (0.85 + 0.35 * synthetic.paint(points)[:, :1])


def normals_at(points):
    sdf = synthetic.distance_to_prop
    return unit(np.stack([sdf(points + step) - sdf(points - step) for step in 1e-4 * np.eye(3)], 1))


def is_open(points, direction):
    """By sphere tracing."""
    reach = np.full(len(points), 0.01)
    for _ in range(12):
        reach += synthetic.distance_to_prop(points + reach[:, None] * direction).clip(0)
    return synthetic.distance_to_prop(points + reach[:, None] * direction) > 0.004


def sky(directions):
    return 0.08 + 0.45 / (1 + np.exp(-directions[..., 2] / 0.25))


def radiance_at(points, to_camera, sun):
    normals = normals_at(points)
    kinds = kind_at(points)
    colours = colour_at(points)
    metal = (kinds == GOLD)[:, None]
    starts = points + 0.006 * normals
    cosines = (normals @ SKY_DIRECTIONS.T).clip(0)
    to_ball = synthetic.BALL - starts
    behind_ball = to_ball @ SKY_DIRECTIONS.T > np.sqrt(np.abs((to_ball**2).sum(1, keepdims=True) - synthetic.RADIUS**2))
    skylight = (cosines * np.where(behind_ball, BALL_RADIANCE, sky(SKY_DIRECTIONS))).sum(1) / cosines.sum(1)
    sunlight = SUN_STRENGTH * (normals @ sun).clip(0) * is_open(starts, sun)

    facing = (normals * to_camera).sum(1).clip(0.05)
    alpha2 = ROUGHNESSES[kinds] ** 4
    lobe = alpha2 / (((normals * unit(sun + to_camera)).sum(1) ** 2 * (alpha2 - 1) + 1) ** 2)
    highlight = sunlight * lobe / (4 * facing * (normals @ sun).clip(0.05)).clip(1)
    mirrored = sky(2 * facing[:, None] * normals - to_camera)
    reflected = np.where(kinds == CLAY, skylight, mirrored) + highlight
    f0 = np.where(metal, colours, 0.04)
    fresnel = f0 + (1 - f0) * ((1 - facing) ** 5 * (1 - ROUGHNESSES[kinds]))[:, None]
    return fresnel * reflected[:, None] + ~metal * colours * (skylight + sunlight)[:, None]


def turned_sun(camera):
    """As a turntable's lamp, which keeps its place beside the camera."""
    return Rotation.from_euler("z", np.arctan2(camera.position[1], camera.position[0])).apply(SUN)


def shoot(folder, sun_for, count=28):
    """With masks for alpha. `sun_for` gives each camera's sun."""
    shots = []
    for number, camera in enumerate(synthetic.ring(count, synthetic.LENS.resized(240, 180))):
        rays = synthetic.rays_of(camera)
        distances = synthetic.intersect_prop(camera.position, rays)
        hit = np.isfinite(distances)
        light = np.zeros_like(rays)
        light[hit] = radiance_at(camera.position + distances[hit, None] * rays[hit], -rays[hit], sun_for(camera))
        path = folder / f"{number}.png"
        synthetic.save(path, srgb.from_linear(light).reshape(180, 240, 3), hit.reshape(180, 240))
        shots.append(Shot(inspect(path.name, path), camera, [1.0] * 3))
    return shots
