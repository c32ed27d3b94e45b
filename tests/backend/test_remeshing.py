"""Even triangles, subdivision, and meshes that cross themselves."""

import numpy as np
import pytest
import trimesh

from plenoprop.mesh.intersections import crossing_faces, move_without_crossing
from plenoprop.mesh.normals import mean_spacing
from plenoprop.mesh.remeshing import collapse_to, subdivide, with_midpoints
from plenoprop.mesh.topology import adjacency


def two_balls(apart):
    first = trimesh.creation.icosphere(3)
    second = first.copy().apply_transform(trimesh.transformations.euler_matrix(0.3, 0.5, 0.7))
    both = trimesh.util.concatenate([first, second.apply_translation([apart, 0.013, 0.027])])
    return np.array(both.vertices), np.array(both.faces)


@pytest.mark.parametrize("apart", [1.6, 1.8, 1.9])
def test_crossings_are_found_all_round_where_two_balls_meet(apart):
    vertices, faces = two_balls(apart)
    points = vertices[faces[crossing_faces(vertices, faces)]].mean(1)
    assert np.abs(points[:, 0] - apart / 2).max() < 0.15
    assert np.diff(np.sort(np.arctan2(points[:, 1], points[:, 2]))).max() < 0.7


def test_balls_that_nearly_touch_do_not_cross():
    assert len(crossing_faces(*two_balls(2.001))) == 0


def test_a_move_stops_short_of_a_crossing_and_is_whole_elsewhere():
    safe, faces = two_balls(2.05)
    wanted = two_balls(1.85)[0]
    moved = move_without_crossing(safe, wanted, faces, adjacency(faces, len(safe)), mean_spacing(safe, faces))
    assert len(crossing_faces(wanted, faces)) > 0
    assert len(crossing_faces(moved, faces)) == 0
    np.testing.assert_array_equal(moved[safe[:, 0] > 1.6], wanted[safe[:, 0] > 1.6])


@pytest.mark.parametrize("share", [0, 0.3, 0.7, 1])
def test_any_part_can_be_subdivided_and_the_shape_stays_closed(share):
    ball = trimesh.creation.icosphere(2)
    faces, edges = subdivide(np.array(ball.faces), np.random.default_rng(0).random(len(ball.vertices)) < share)
    finer = trimesh.Trimesh(with_midpoints(np.array(ball.vertices), edges), faces, process=False)
    assert (finer.is_watertight, finer.is_winding_consistent, finer.euler_number) == (True, True, 2)
    assert finer.volume == pytest.approx(ball.volume)
    assert len(faces) == len(ball.faces) + 2 * edges.shape[1]


@pytest.mark.parametrize("count", [1000, 6000])
def test_slivers_become_even_triangles(count):
    globe = trimesh.creation.uv_sphere(count=[24, 40])
    even = trimesh.Trimesh(*collapse_to(np.array(globe.vertices), np.array(globe.faces), count))
    assert len(even.faces) == count
    assert even.is_watertight
    assert even.edges_unique_length.min() > 0.3 * even.edges_unique_length.mean()
