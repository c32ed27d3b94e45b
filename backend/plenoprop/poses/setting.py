"""Where the prop is, which way is up, and what it rests against: from the cameras and any cloud of points."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..geometry import Array, Camera, frame_at, transform, unit
from .supports import Support, find_supports

AIM_CONE = 0.25  # the middle of a picture, as a share of its shorter side
LINK = 0.05  # in radii of what the cameras frame: points this close belong to one thing
FLIPPED = -0.2  # the cosine between the tops of two pictures
STEEP = np.cos(np.radians(55))
TIGHTEST, LOOSEST, MARGIN = 0.45, 1.15, 1.1


@dataclass(frozen=True)
class Setting:
    """The stage frame has Z up, and its unit sphere holds the prop."""

    stage_from_solve: Array
    floor: Support | None
    walls: list[Support]
    aimed: Array  # points on the prop, which cameras look at

    @property
    def supports(self) -> list[Support]:
        return [self.floor, *self.walls] if self.floor else self.walls

    def moved(self, similarity: Array) -> "Setting":
        floor, walls = self.floor and self.floor.moved(similarity), [wall.moved(similarity) for wall in self.walls]
        return Setting(similarity @ self.stage_from_solve, floor, walls, transform(similarity, self.aimed))

    def clear_of_supports(self, points: Array, margin: float) -> Array:
        clear = np.ones(points.shape[:-1], bool)
        for support in self.supports:
            clear &= support.height(points) > margin + 2.5 * support.roughness
        return clear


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


def cameras_up(cameras: list[Camera]) -> Array:
    """People hold a camera level however they pitch it, so up is square to the pictures' rows."""
    rights, tops = (np.array([sign * camera.pose[:3, axis] for camera in cameras]) for sign, axis in ((1, 0), (-1, 1)))
    first = unit(tops[: len(tops) // 4 + 1].mean(0))
    if (tops @ first < FLIPPED).mean() > 0.2:  # the prop was turned over between passes, and the first has it upright
        rights, tops = rights[: len(tops) // 3 + 1], tops[: len(tops) // 3 + 1]
    up = top = unit(tops.mean(0))
    weights = np.ones(len(tops))
    for _ in range(5):
        scatter = (rights * weights[:, None]).T @ rights / weights.sum()
        up = np.linalg.eigh(scatter - 0.02 * np.outer(top, top))[1][:, 0]
        weights = 1 / (1 + (rights @ up / 0.1) ** 2)
    return up if up @ top > 0 else -up


def upright(up: Array) -> Array:
    """The smallest turn that takes `up` to Z."""
    return Rotation.align_vectors([[0, 0, 1]], [up])[0].as_matrix()


def framed_depth(cameras: list[Camera]) -> float:
    """How far down from the origin the Z axis stays in half of the pictures."""
    depths = np.linspace(0, 2, 101)
    framed = np.mean([camera.holds(*camera.project(depths[:, None] * [0, 0, -1])) for camera in cameras], 0)
    return float(depths[framed >= framed.max() / 2].max())


def aimed_clump(setting: Setting, points: Array) -> Array:
    """The points that hang together with those that the cameras look at, clear of the floor and walls."""
    points = points[(np.linalg.norm(points, axis=1) < LOOSEST) & setting.clear_of_supports(points, LINK)]
    aimed = setting.aimed[np.linalg.norm(setting.aimed, axis=1) < LOOSEST]
    cells, aimed_cells = (tuple(((cloud + LOOSEST) / LINK).astype(int).T) for cloud in (points, aimed))
    counts = np.zeros((int(2 * LOOSEST / LINK) + 1,) * 3, int)
    np.add.at(counts, cells, 1)
    labels = ndimage.label(counts > len(points) // 5000, np.ones((3, 3, 3)))[0]
    looks = np.bincount(labels[aimed_cells], minlength=labels.max() + 1) * (np.arange(labels.max() + 1) > 0)
    return points[(looks > 0.1 * looks.max())[labels[cells]]]


def tightened(setting: Setting, points: Array) -> Setting:
    """Shrink the unit sphere round the prop, so that the voxels go to it."""
    clump = aimed_clump(setting, points)
    if len(clump) < 100:
        return setting
    if setting.floor:  # plain parts have no points, but the prop reaches the floor, and about as far above the aim
        ground = setting.floor.point[2]
        feet = clump[clump[:, 2] < ground + 3 * LINK] * [1, 1, 0] + [0, 0, ground]
        clump = np.vstack([clump, feet, [[0, 0, ground], [0, 0, -ground]]])
    centre = (clump.min(0) + clump.max(0)) / 2
    radius = MARGIN * np.linalg.norm(clump - centre, axis=1).max()
    return setting.moved(frame_at(centre, 1 / np.clip(radius, TIGHTEST, LOOSEST)))


def survey(cameras: list[Camera], points: Array, masked: bool, surer: Array | None = None) -> Setting:
    """A masked capture has no surroundings. A floor among the `surer` points stands, unless `points` show a lower."""
    aimed = aimed_points(cameras, points)
    centre, eyes = meeting_point(cameras, aimed), np.array([camera.position for camera in cameras])
    framed = np.linalg.norm(eyes - centre, axis=1) * np.sin(np.arctan([half_view(camera)[1] for camera in cameras]))
    rough = frame_at(centre, 1 / max(float(np.quantile(framed, 0.7)), 1e-12), upright(cameras_up(cameras)))
    if masked:
        return Setting(rough, None, [], transform(rough, aimed))
    depth = framed_depth([camera.moved(rough) for camera in cameras])
    floor, walls = find_supports(transform(rough, points), transform(rough, eyes), transform(rough, aimed), depth)
    if surer is not None:
        sure, sure_walls = find_supports(
            transform(rough, surer), transform(rough, eyes), transform(rough, aimed), depth
        )
        if sure and not (floor and sure.height(floor.point) < -2 * LINK):
            floor = sure
        if sure and not sure_walls:  # a plain or shiny floor sags in the field, and its slope would cut the prop
            walls = [wall for wall in walls if wall.normal @ sure.normal < STEEP]
    setting = Setting(rough, floor, walls, transform(rough, aimed))
    if floor:
        setting = setting.moved(frame_at(np.zeros(3), 1, upright(floor.normal)))
    return tightened(setting, transform(setting.stage_from_solve, points))
