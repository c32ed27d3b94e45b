"""Relief from photos of a carved ball, whose surface is given smooth and whose cameras are given a little out."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import synthetic
from plenoprop.asset.building import Scan, build_asset, fitting_texture
from plenoprop.asset.low_poly import AssetOptions
from plenoprop.asset.viewing import Viewer
from plenoprop.capture.cropping import crop_photo, warp_at
from plenoprop.capture.model import Shot, Solve
from plenoprop.capture.photos import inspect
from plenoprop.detail.alignment import sparse_ties
from plenoprop.detail.refinement import Detail, refine_detail
from plenoprop.field.budget import Budget
from plenoprop.geometry import Camera, Lens, look_at, unit
from plenoprop.material.model import Material
from plenoprop.mesh.intersections import crossing_faces
from plenoprop.mesh.normals import vertex_normals
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.mesh.topology import adjacency
from plenoprop.progress import Meter
from plenoprop.report.pattern import pattern_match
from plenoprop.surface.extraction import Surface
from plenoprop.views import to_device
from plenoprop_kernels.maths.relief_shading import shade_relief, shade_relief_transposed
from plenoprop_kernels.tables import Rings

RADIUS = 0.5
LENS = Lens(320, 320, 560, 560, 160, 160)
PIXEL = 1.6 / 560  # on the ball's nearest point
CELL = 6 * PIXEL
ROOMY = Budget(8e9, 8e9)


def relief(directions):
    """Bumps about 14 pixels apart, which no lattice of CELL holds."""
    return 1.5 * PIXEL * np.sin(directions * 50).prod(1) * 2


def ball(subdivisions, heights):
    sphere = trimesh.creation.icosphere(subdivisions)
    directions = np.array(sphere.vertices)
    return directions * (RADIUS + heights(directions))[:, None], np.array(sphere.faces)


def orbit():
    cameras = []
    for number in range(40):
        azimuth = number * 2.4
        elevation = np.radians(-10 + 2 * number)
        direction = [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
        cameras.append(Camera(LENS, look_at(2.1 * np.array(direction), np.zeros(3))))
    return cameras


def photograph(folder, mesh, paint):
    """With a highlight from a lamp on the camera, drifting exposure, and sensor noise."""
    random = np.random.default_rng(0)
    caster = RayCaster(*mesh)
    shots = []
    for number, camera in enumerate(orbit()):
        hits = caster.cast_from_camera(camera)
        points = hits.interpolate(mesh[0])
        highlight = 0.4 * (unit(points) * unit(camera.position - points)).sum(1, keepdims=True).clip(0) ** 120
        picture = np.full((len(hits.hit), 3), 0.2)
        picture[hits.hit] = paint(points) + highlight
        gain = random.uniform(0.85, 1.15)
        picture = gain * cv2.GaussianBlur(picture.reshape(LENS.height, LENS.width, 3), (0, 0), 0.6)
        synthetic.save(folder / f"{number}.png", picture + random.normal(0, 0.005, picture.shape))
        shots.append(Shot(inspect(str(number), folder / f"{number}.png"), camera, [gain] * 3))
    return shots


def refine(device, mesh, shots, budget=ROOMY):
    surface = Surface(*mesh, np.zeros(0), np.zeros(0), CELL, np.eye(4))
    solve = Solve({shot.photo.name: shot.camera for shot in shots})
    return refine_detail(device, surface, shots, solve, "draft", budget, Meter())


def knocked(shot, random):
    """By about a pixel."""
    pose = shot.camera.pose.copy()
    pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(random.normal(0, 0.8 / LENS.fx, 3)).as_matrix()
    return replace(shot, camera=Camera(LENS, pose))


def upper_half(vertices):
    return vertices[vertices[:, 2] > 0]


class Carved(NamedTuple):
    true_shots: list[Shot]
    shots: list[Shot]
    detail: Detail


@pytest.fixture(scope="module")
def carved(device, tmp_path_factory):
    true_shots = photograph(tmp_path_factory.mktemp("carved"), ball(7, relief), lambda at: synthetic.paint(3 * at))
    random = np.random.default_rng(1)
    shots = [knocked(shot, random) for shot in true_shots]
    return Carved(true_shots, shots, refine(device, ball(5, lambda at: np.zeros(len(at))), shots)[0])


def test_relief_finer_than_the_lattice_is_found(carved):
    points = upper_half(carved.detail.vertices)
    true_heights = relief(unit(points))
    errors = np.linalg.norm(points, axis=1) - RADIUS - true_heights
    assert errors.var() < 0.1 * true_heights.var()


def test_the_mesh_stays_closed_and_is_fine_only_where_photos_see_it(carved):
    detail = carved.detail
    mesh = trimesh.Trimesh(detail.vertices, detail.faces, process=False)
    assert (mesh.is_watertight, mesh.is_winding_consistent, mesh.euler_number) == (True, True, 2)
    assert len(crossing_faces(detail.vertices, detail.faces)) == 0
    heights = mesh.triangles_center[:, 2] / RADIUS
    assert np.sqrt(2 * mesh.area_faces[heights > 0].mean()) < 1.3 * PIXEL
    assert np.sqrt(2 * mesh.area_faces[heights < -0.95].mean()) > 3 * PIXEL


def test_the_photos_are_aligned(carved):
    def misses(shots):
        for shot, true in zip(shots, carved.true_shots, strict=True):
            middle = RADIUS * unit(true.camera.position)[None]
            pixels = shot.camera.project(middle)[0]
            yield np.linalg.norm(pixels + warp_at(shot, pixels) - true.camera.project(middle)[0])

    assert np.mean(list(misses(carved.shots))) > 0.8
    assert np.mean(list(misses(carved.detail.aligned(carved.shots)))) < 0.3


def test_plain_paint_gains_no_noise_and_loses_its_orange_peel(device, tmp_path):
    def roughness(vertices, faces):
        upper = vertices[:, 2] > 0
        return np.linalg.norm(vertex_normals(vertices, faces) - unit(vertices), axis=1)[upper].mean()

    shots = photograph(tmp_path, ball(6, lambda at: np.zeros(len(at))), lambda at: np.full(at.shape, 0.5))
    peeling = ball(5, lambda at: 0.05 * CELL * np.sin(at * 25).prod(1) * 2)
    detail, _ = refine(device, peeling, shots)
    assert roughness(detail.vertices, detail.faces) < 0.7 * roughness(*peeling)


def test_a_thin_shell_is_not_pushed_through_itself(device, carved):
    """Its wall is thinner than the carving is deep."""
    outer, faces = ball(5, lambda at: np.zeros(len(at)))
    shell = np.vstack([outer, outer * (1 - PIXEL / RADIUS)]), np.vstack([faces, faces[:, ::-1] + len(outer)])
    detail, _ = refine(device, shell, carved.true_shots[::2])
    assert len(crossing_faces(detail.vertices, detail.faces)) == 0
    assert np.linalg.norm(detail.vertices, axis=1).max() > RADIUS + PIXEL


def test_the_shading_kernels_are_each_other_s_transpose(device):
    points, faces = ball(2, relief)
    matrix = adjacency(faces, len(points))
    random = np.random.default_rng(0)
    rings = Rings(*(to_device(device, part.astype(np.int32)) for part in (matrix.indptr, matrix.indices)))
    points, lights, x, y = (
        to_device(device, np.float32(array))
        for array in (points, random.normal(size=(len(points), 4)), *random.normal(size=(2, len(points))))
    )
    forward, backward = device.zeros(2, len(points))
    device.each(shade_relief, len(points), rings, points, lights, x, forward)
    device.each(shade_relief_transposed, len(points), rings, points, lights, y, backward)
    assert float(forward @ y) == pytest.approx(float(backward @ x), rel=1e-4)
    assert forward.abs().sum() > 0


def test_paint_on_a_smooth_surface_is_not_embossed(device, tmp_path):
    def is_light(points):
        return synthetic.paint(2 * points)[:, :1] > 0.45

    smooth = ball(6, lambda at: np.zeros(len(at)))
    shots = photograph(tmp_path, smooth, lambda at: 0.15 + 0.6 * is_light(at))
    detail, facts = refine(device, smooth, shots)
    assert facts["shading_share"] < 0.05
    points = upper_half(detail.vertices)
    radii = np.linalg.norm(points, axis=1)
    light = is_light(points)[:, 0]
    assert abs(radii[light].mean() - radii[~light].mean()) < 0.1 * PIXEL
    assert radii.std() < 0.4 * PIXEL  # the paint's edges are jagged by half a pixel


def test_tracks_that_are_wrong_or_behind_a_camera_are_no_ties(carved):
    shot = carved.true_shots[0]
    points = np.array([[0, 0, 0], [0, 0, 0], 2 * shot.camera.position])
    keypoints = np.array([[160.5, 160], [10, 300], [160, 160]])
    solve = Solve({}, points, track_ids={"0": np.arange(3)}, keypoints={"0": keypoints})
    assert sparse_ties(solve, [shot], np.eye(4)).point_numbers.tolist() == [0]


def test_little_memory_makes_it_coarser_and_says_so(device, carved):
    detail, facts = refine(device, ball(5, lambda at: np.zeros(len(at))), carved.shots, Budget(1e9, 2e7))
    assert len(detail.faces) < len(carved.detail.faces) / 4
    assert facts["memory_limit"] == 1


@pytest.fixture(scope="module")
def asset(device, carved):
    scan = Scan(carved.detail.vertices, carved.detail.faces, CELL, np.eye(4))
    shots = carved.detail.aligned(carved.shots)
    return build_asset(device, scan, Material.none(), shots, AssetOptions(1000, 1024), Meter())[0]


def test_the_height_map_displaces_the_asset_onto_the_relief(asset):
    hits = RayCaster(asset.vertices, asset.faces).cast_from_camera(orbit()[30])
    u, v = (hits.interpolate(asset.uvs) * 1024).astype(int).T
    heights = (asset.height_map[1023 - v, u] / 65535 - 0.5) * asset.height_range
    points = upper_half(hits.interpolate(asset.vertices) + heights[:, None] * unit(hits.interpolate(asset.normals)))
    true_heights = relief(unit(points))
    assert np.var(np.linalg.norm(points, axis=1) - true_heights) < 0.15 * true_heights.var()


def test_the_figure_for_fine_pattern_tells_sharp_from_soft_and_wrong(asset, carved):
    def figure(texture):
        return pattern_match(Viewer(asset, texture), carved.shots[20::8])

    sharp = figure(asset.base_colour)
    assert sharp > 0.75
    assert figure(cv2.GaussianBlur(asset.base_colour, (0, 0), 4)) < sharp - 0.1
    assert figure(asset.base_colour[::-1].copy()) < 0.25


def test_a_warp_is_undone_as_a_photo_is_cropped(carved):
    shot = carved.shots[0]
    camera = replace(shot.camera, lens=LENS.cropped(100, 90, 70, 50))
    warped = replace(shot, warp=np.full((4, 4, 2), [3, -2], np.float32))
    whole = cv2.imread(str(shot.photo.path))[..., ::-1]
    np.testing.assert_array_equal(crop_photo(warped, camera)[..., :3], whole[88:138, 103:173])


@pytest.mark.parametrize(("pixels", "side"), [(100, 1024), (1500, 2048), (2000, 4096), (9000, 4096)])
def test_the_texture_follows_the_pixels_up_to_a_limit(pixels, side):
    assert fitting_texture(1, 1 / pixels, 4096) == side
