"""Up, the floor and the walls, from clouds in seeded random frames."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import synthetic
from plenoprop.geometry import frame_at, transform, unit
from plenoprop.layout.scene_layout import estimate_layout
from plenoprop.layout.supports import Support, stands_out, width_of


def box_points(low, high):
    return trimesh.sample.sample_surface(trimesh.creation.box(bounds=[low, high]), 9000, seed=0)[0]


RANDOM = np.random.default_rng(0)
CRATE = box_points([-0.45, -0.45, 0], [0.45, 0.45, 0.8])
CRATE = CRATE[(CRATE[:, 2] > 0) & (CRATE[:, 0] > -0.45)]  # its underside and back are never seen
FLOOR = RANDOM.uniform([-2, -2, -0.002], [2, 2, 0.002], (6000, 3))
WALL = RANDOM.uniform([-0.5, -2, 0], [-0.497, 2, 2], (6000, 3))


def layout_in_random_frame(cameras, points, seed):
    random = np.random.default_rng(seed)
    rotation = Rotation.random(random_state=seed).as_matrix()
    solve_from_truth = frame_at(random.normal(0, 50, 3), 10 ** random.uniform(-2, 2), rotation)
    moved_cameras = [camera.moved(solve_from_truth) for camera in cameras]
    layout = estimate_layout(moved_cameras, transform(solve_from_truth, points), prop_only=False)
    return layout, layout.object_from_solve @ solve_from_truth


@pytest.mark.parametrize("seed", range(4))
def test_the_floor_is_found_and_a_crates_sides_are_not_taken_for_supports(seed):
    layout, object_from_truth = layout_in_random_frame(synthetic.ring(30), np.vstack([CRATE, FLOOR]), seed)
    assert layout.walls == []
    assert unit(object_from_truth[:3, 2])[2] > np.cos(np.radians(0.1))
    assert abs(layout.floor.height(object_from_truth[:3, 3])) < 0.003
    assert np.linalg.norm(transform(object_from_truth, CRATE), axis=1).max() < 1


@pytest.mark.parametrize("seed", range(2))
def test_a_prop_on_a_wall(seed):
    cameras = [camera for camera in synthetic.ring(60) if camera.position[0] > 0.8]
    layout, object_from_truth = layout_in_random_frame(cameras, np.vstack([CRATE, WALL]), seed)
    assert layout.floor is None
    assert len(layout.walls) == 1
    assert layout.walls[0].normal @ unit(object_from_truth[:3, 0]) > 0.999
    assert unit(object_from_truth[:3, 2])[2] > np.cos(np.radians(2))


def test_a_table_that_runs_out_of_the_pictures_is_the_floor():
    table = box_points([-0.55, -0.55, -1.4], [0.55, 0.55, 0.1])
    prop = CRATE * [0.5, 0.5, 0.8] + [0, 0, 0.1]
    layout, object_from_truth = layout_in_random_frame(
        synthetic.ring(30), np.vstack([prop, table, FLOOR - [0, 0, 1.4]]), 0
    )
    assert abs(layout.floor.height(transform(object_from_truth, np.array([0, 0, 0.1])))) < 0.01


def test_a_slice_through_a_hanging_cloth_is_no_ledge():
    def cloth(count, top, bottom):
        turns = RANDOM.uniform(0, 2 * np.pi, count)
        return np.column_stack([0.5 * np.cos(turns), 0.5 * np.sin(turns), RANDOM.uniform(bottom, top, count)])

    above, below = cloth(4000, -0.2, -0.3), cloth(3000, -0.3, -0.4)
    above = above[np.abs(above[:, 0]) < 0.39]  # its sides have no points there, so it seems narrower
    ledge = Support(np.array([0, 0, 1.0]), np.array([0, 0, -0.33]), 0.003)
    assert width_of(below, ledge.normal) > 1.25 * width_of(above, ledge.normal)
    assert not stands_out(ledge, np.vstack([above, below]), level=True)
    assert stands_out(ledge, np.vstack([above * [0.5, 0.5, 1], below]), level=True)


def test_a_slope_that_only_the_field_shows_is_no_wall():
    slope = Rotation.from_euler("y", 30, degrees=True).apply(FLOOR)
    cameras = [camera for camera in synthetic.ring(60) if camera.position[0] > -0.8]
    sagging = np.vstack([CRATE, slope[slope[:, 0] > 0] - [0, 0, 0.2]])
    assert len(estimate_layout(cameras, sagging, False).walls) == 1
    assert estimate_layout(cameras, sagging, False, sparse_points=np.vstack([CRATE, FLOOR])).walls == []
