"""Where the prop is, which way is up, and what it rests against: from the cameras and any cloud of points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..geometry import Array, Camera, frame_at, transform, unit
from ..poses.aim import aimed_points, convergence_point, half_fov_tangents
from .markers import Sheet
from .supports import INLIER_DISTANCE, Support, find_supports

# Lengths are in radii of what the cameras frame.
CLUSTER_CELL = 0.05  # points this close belong to one thing
LEAST_RADIUS = 0.45  # of the sphere round the prop
MOST_RADIUS = 1.15
RADIUS_MARGIN = 1.1  # times the radius of the prop's points
FEWEST_PROP_POINTS = 100
FLIPPED_COSINE = -0.2  # between the tops of two pictures
STEEP_COSINE = np.cos(np.radians(55))  # between a wall's normal and the floor's


@dataclass(frozen=True)
class SceneLayout:
    """The object frame has Z up, and its unit sphere holds the prop."""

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
        return SceneLayout(
            object_from_solve=similarity @ self.object_from_solve,
            framed_from_solve=self.framed_from_solve,
            floor=self.floor.moved(similarity) if self.floor else None,
            walls=[wall.moved(similarity) for wall in self.walls],
            aimed=transform(similarity, self.aimed),
        )

    def clear_of_supports(self, points: Array, margin: float) -> Array:
        clear = np.ones(points.shape[:-1], bool)
        for support in self.supports:
            clear &= support.height(points) > margin + 2.5 * support.roughness
        return clear


def cameras_up(cameras: list[Camera]) -> Array:
    """People hold a camera level however they pitch it, so up is square to the pictures' rows.

    It is the least eigenvector of the rows' scatter matrix, reweighted with Cauchy weights.
    """
    rights = np.array([camera.pose[:3, 0] for camera in cameras])
    tops = np.array([-camera.pose[:3, 1] for camera in cameras])
    early_top = unit(tops[: len(tops) // 4 + 1].mean(0))
    if (tops @ early_top < FLIPPED_COSINE).mean() > 0.2:
        # The prop was turned over between passes, and the first has it upright.
        first_pass = len(tops) // 3 + 1
        rights = rights[:first_pass]
        tops = tops[:first_pass]
    mean_top = unit(tops.mean(0))
    weights = np.ones(len(tops))
    for _ in range(5):
        scatter = (rights * weights[:, None]).T @ rights / weights.sum()
        up = np.linalg.eigh(scatter - 0.02 * np.outer(mean_top, mean_top)).eigenvectors[:, 0]
        weights = 1 / (1 + (rights @ up / 0.1) ** 2)
    return up if up @ mean_top > 0 else -up


def rotation_to_z(up: Array) -> Array:
    """The smallest rotation that takes `up` to Z."""
    return Rotation.align_vectors([[0, 0, 1]], [up])[0].as_matrix()


def frame_from_cameras(cameras: list[Camera], aimed: Array, up: Array) -> Array:
    """`framed_from_solve`: centred where the optical axes meet, with `up` as Z."""
    centre = convergence_point(cameras, aimed)
    distances = np.linalg.norm(np.array([camera.position for camera in cameras]) - centre, axis=1)
    half_angles = np.arctan([half_fov_tangents(camera)[1] for camera in cameras])
    radius = float(np.quantile(distances * np.sin(half_angles), 0.7))
    return frame_at(centre, 1 / max(radius, 1e-12), rotation_to_z(up))


def framed_depth(cameras: list[Camera]) -> float:
    """How far down from the origin the Z axis stays in half of the pictures."""
    depths = np.linspace(0, 2, 101)
    on_axis = depths[:, None] * [0, 0, -1]
    share_in_view = np.mean([camera.in_frustum(*camera.project(on_axis)) for camera in cameras], 0)
    return float(depths[share_in_view >= share_in_view.max() / 2].max())


def on_prop(layout: SceneLayout, points: Array) -> Array:
    """Which points are in the connected components that the cameras look at, clear of the floor and walls."""

    def cells_of(cloud: Array) -> tuple[Array, ...]:
        return tuple(((cloud + MOST_RADIUS) / CLUSTER_CELL).astype(int).T)

    chosen = (np.linalg.norm(points, axis=1) < MOST_RADIUS) & layout.clear_of_supports(points, CLUSTER_CELL)
    points = points[chosen]
    aimed = layout.aimed[np.linalg.norm(layout.aimed, axis=1) < MOST_RADIUS]
    cells = cells_of(points)
    counts = np.zeros((int(2 * MOST_RADIUS / CLUSTER_CELL) + 1,) * 3, int)
    np.add.at(counts, cells, 1)
    labels = ndimage.label(counts > len(points) // 5000, np.ones((3, 3, 3)))[0]
    votes = np.bincount(labels[cells_of(aimed)], minlength=labels.max() + 1)
    votes[0] = 0  # empty space
    is_prop = votes > 0.1 * votes.max()
    chosen[chosen] = is_prop[labels[cells]]
    return chosen


def prop_points(layout: SceneLayout, points: Array) -> Array:
    return points[on_prop(layout, points)]


def fit_bounding_sphere(layout: SceneLayout, points: Array) -> SceneLayout:
    """Shrink the unit sphere round the prop, so that the voxels go to it."""
    prop = prop_points(layout, points)
    if len(prop) < FEWEST_PROP_POINTS:
        return layout
    if layout.floor:  # plain parts have no points, but the prop reaches the floor, and about as far above the aim
        floor_z = layout.floor.point[2]
        footprint = prop[prop[:, 2] < floor_z + 3 * CLUSTER_CELL] * [1, 1, 0] + [0, 0, floor_z]
        prop = np.vstack([prop, footprint, [[0, 0, floor_z], [0, 0, -floor_z]]])
    centre = (prop.min(0) + prop.max(0)) / 2
    radius = RADIUS_MARGIN * np.linalg.norm(prop - centre, axis=1).max()
    return layout.moved(frame_at(centre, 1 / np.clip(radius, LEAST_RADIUS, MOST_RADIUS)))


def floor_on(sheet: Sheet) -> Support | None:
    """In a frame with the prop at its origin. None if the sheet is not beneath that."""
    if not sheet.lies_under(np.zeros(3)):
        return None
    return Support(sheet.normal, sheet.middle, INLIER_DISTANCE / 5)


def estimate_layout(
    cameras: list[Camera],
    points: Array,
    prop_only: bool,
    up: Array | None = None,
    sparse_points: Array | None = None,
    outlined: Callable[[Array], Array] | None = None,
    sheet: Sheet | None = None,
) -> SceneLayout:
    """A prop alone has no supports. `up` is the cameras', unless it is given.

    `points` may be a field's depth, which shows plain floors and props but is less reliable than the `sparse_points`.
    A floor among those then stands, unless the depth shows a lower one. Points that are `outlined` as the
    prop's are no support's. A marker `sheet` gives up, and is the floor if the prop stands on it.
    """
    aimed = aimed_points(cameras, points)
    up = sheet.normal if sheet else up
    framed_from_solve = frame_from_cameras(cameras, aimed, cameras_up(cameras) if up is None else up)
    aimed = transform(framed_from_solve, aimed)
    sheet_floor = floor_on(sheet.moved(framed_from_solve)) if sheet else None
    if prop_only:
        return SceneLayout(framed_from_solve, framed_from_solve, sheet_floor, [], aimed)

    positions = transform(framed_from_solve, np.array([camera.position for camera in cameras]))
    depth = framed_depth([camera.moved(framed_from_solve) for camera in cameras])

    def supports_among(cloud: Array) -> tuple[Support | None, list[Support]]:
        cloud = cloud[~outlined(cloud)] if outlined else cloud
        return find_supports(transform(framed_from_solve, cloud), positions, aimed, depth)

    floor, walls = supports_among(points)
    if sparse_points is not None:
        sparse_floor, sparse_walls = supports_among(sparse_points)
        if sparse_floor:
            has_lower_floor = floor is not None and sparse_floor.height(floor.point) < -2 * CLUSTER_CELL
            if not has_lower_floor:
                floor = sparse_floor
            if not sparse_walls:  # a plain or shiny floor sags in the field, and its slope would cut the prop
                walls = [wall for wall in walls if wall.normal @ sparse_floor.normal < STEEP_COSINE]

    if sheet:
        floor = sheet_floor or (floor and replace(floor, normal=np.array([0.0, 0, 1])))
    layout = SceneLayout(framed_from_solve, framed_from_solve, floor, walls, aimed)
    if floor:
        layout = layout.moved(frame_at(np.zeros(3), 1, rotation_to_z(floor.normal)))
    return fit_bounding_sphere(layout, transform(layout.object_from_solve, points))
