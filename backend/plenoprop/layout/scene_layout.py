"""Where the prop is, which way is up, and what it rests against: from the cameras and any cloud of points."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..geometry import Array, Camera, frame_at, transform, unit
from ..poses.aim import aimed_points, half_view, meeting_point
from .supports import Support, find_supports

LINK = 0.05  # in radii of what the cameras frame: points this close belong to one thing
FLIPPED = -0.2  # the cosine between the tops of two pictures
STEEP = np.cos(np.radians(55))
TIGHTEST, LOOSEST, MARGIN = 0.45, 1.15, 1.1


@dataclass(frozen=True)
class SceneLayout:
    """The stage frame has Z up, and its unit sphere holds the prop."""

    object_from_solve: Array
    framed_from_solve: Array  # by the cameras alone: its unit sphere is what they frame
    floor: Support | None
    walls: list[Support]
    aimed: Array  # points on the prop, which cameras look at

    @property
    def supports(self) -> list[Support]:
        return [self.floor, *self.walls] if self.floor else self.walls

    def frame_for(self, prop_only: bool) -> Array:
        """Where masks or a blank backdrop hide the surroundings, the points cannot show a floor."""
        return self.framed_from_solve if prop_only else self.object_from_solve

    def moved(self, similarity: Array) -> "SceneLayout":
        floor, walls = self.floor and self.floor.moved(similarity), [wall.moved(similarity) for wall in self.walls]
        return SceneLayout(
            similarity @ self.object_from_solve, self.framed_from_solve, floor, walls, transform(similarity, self.aimed)
        )

    def clear_of_supports(self, points: Array, margin: float) -> Array:
        clear = np.ones(points.shape[:-1], bool)
        for support in self.supports:
            clear &= support.height(points) > margin + 2.5 * support.roughness
        return clear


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


def rotation_to_z(up: Array) -> Array:
    """The smallest turn that takes `up` to Z."""
    return Rotation.align_vectors([[0, 0, 1]], [up])[0].as_matrix()


def framed_depth(cameras: list[Camera]) -> float:
    """How far down from the origin the Z axis stays in half of the pictures."""
    depths = np.linspace(0, 2, 101)
    framed = np.mean([camera.holds(*camera.project(depths[:, None] * [0, 0, -1])) for camera in cameras], 0)
    return float(depths[framed >= framed.max() / 2].max())


def aimed_clump(layout: SceneLayout, points: Array) -> Array:
    """The points that hang together with those that the cameras look at, clear of the floor and walls."""
    points = points[(np.linalg.norm(points, axis=1) < LOOSEST) & layout.clear_of_supports(points, LINK)]
    aimed = layout.aimed[np.linalg.norm(layout.aimed, axis=1) < LOOSEST]
    cells, aimed_cells = (tuple(((cloud + LOOSEST) / LINK).astype(int).T) for cloud in (points, aimed))
    counts = np.zeros((int(2 * LOOSEST / LINK) + 1,) * 3, int)
    np.add.at(counts, cells, 1)
    labels = ndimage.label(counts > len(points) // 5000, np.ones((3, 3, 3)))[0]
    looks = np.bincount(labels[aimed_cells], minlength=labels.max() + 1) * (np.arange(labels.max() + 1) > 0)
    return points[(looks > 0.1 * looks.max())[labels[cells]]]


def tightened(layout: SceneLayout, points: Array) -> SceneLayout:
    """Shrink the unit sphere round the prop, so that the voxels go to it."""
    clump = aimed_clump(layout, points)
    if len(clump) < 100:
        return layout
    if layout.floor:  # plain parts have no points, but the prop reaches the floor, and about as far above the aim
        ground = layout.floor.point[2]
        feet = clump[clump[:, 2] < ground + 3 * LINK] * [1, 1, 0] + [0, 0, ground]
        clump = np.vstack([clump, feet, [[0, 0, ground], [0, 0, -ground]]])
    centre = (clump.min(0) + clump.max(0)) / 2
    radius = MARGIN * np.linalg.norm(clump - centre, axis=1).max()
    return layout.moved(frame_at(centre, 1 / np.clip(radius, TIGHTEST, LOOSEST)))


def _fit_layout(cameras: list[Camera], points: Array, masked: bool, surer: Array | None = None) -> SceneLayout:
    """A masked capture has no surroundings. A floor among the `surer` points stands, unless `points` show a lower."""
    aimed = aimed_points(cameras, points)
    centre, eyes = meeting_point(cameras, aimed), np.array([camera.position for camera in cameras])
    framed = np.linalg.norm(eyes - centre, axis=1) * np.sin(np.arctan([half_view(camera)[1] for camera in cameras]))
    rough = frame_at(centre, 1 / max(float(np.quantile(framed, 0.7)), 1e-12), rotation_to_z(cameras_up(cameras)))
    if masked:
        return SceneLayout(rough, rough, None, [], transform(rough, aimed))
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
    layout = SceneLayout(rough, rough, floor, walls, transform(rough, aimed))
    if floor:
        layout = layout.moved(frame_at(np.zeros(3), 1, rotation_to_z(floor.normal)))
    return tightened(layout, transform(layout.object_from_solve, points))


def estimate_layout(cameras: list[Camera], points: Array, prop_only: bool) -> SceneLayout:
    """A job's layout, from its sparse points."""
    return _fit_layout(cameras, points, prop_only)


def refine_layout(
    cameras: list[Camera], depth_points: Array, prop_only: bool, sparse_points: Array | None = None
) -> SceneLayout:
    """From a field's depth, which shows the plain floors and props that sparse points miss. But those are the surer."""
    return _fit_layout(cameras, depth_points, prop_only, sparse_points)
