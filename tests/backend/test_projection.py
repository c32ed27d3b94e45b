"""The kernels that go between pixels and points, against geometry that is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

import synthetic
from plenoprop.field.ray_sampler import make_sampler, rebuild_inverse_cdf
from plenoprop.geometry import Camera, Lens, transform
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.surface.fusion import FAR, fuse
from plenoprop.views import camera_row, make_views, near_distance, packed
from plenoprop_kernels.maths.lens import picture_ray
from plenoprop_kernels.maths.ray_sampling import draw_ray
from plenoprop_kernels.tables import UNKNOWN_ALPHA, Ray

DISTORTED = Lens(70, 50, 60, 63, 33, 27, k1=-0.15, k2=0.05, k3=0.01, p1=0.004, p2=-0.003)


def pixels_of(camera, rays):
    return camera.project((rays[:, :3] + 2 * rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]).cpu().numpy())[0]


LENSES = [
    DISTORTED,
    replace(DISTORTED, k4=0.1),
    replace(DISTORTED, fx=35, fy=36, k1=0.02, k2=0, k4=0.002, fisheye=True),
]


@pytest.mark.parametrize("lens", LENSES, ids=["pinhole", "k4", "fisheye"])
def test_rays_go_through_their_pixels_in_spite_of_distortion(device, lens):
    camera = synthetic.ring(5, lens)[1]
    rays = device.zeros(70 * 50, Ray.COLUMNS)
    device.each(picture_ray, len(rays), torch.from_numpy(camera_row(camera)).to(device.torch), 0, rays)
    np.testing.assert_allclose(pixels_of(camera, rays), np.argwhere(np.ones((50, 70)))[:, ::-1] + 0.5, atol=0.01)


def test_training_rays_carry_their_pixels_colour_and_follow_the_importance(device):
    cameras = [synthetic.ring(5, DISTORTED)[1], synthetic.ring(5, DISTORTED.resized(40, 57))[2]]
    random = np.random.default_rng(0)
    pictures = [random.integers(0, 256, (camera.lens.height, camera.lens.width, 4), np.uint8) for camera in cameras]
    pictures = [np.where(picture == UNKNOWN_ALPHA, 0, picture) for picture in pictures]
    views = make_views(device, cameras, map(packed, pictures), torch.int32)
    sparse_depths = np.float32([[1, 20.25, 30.75, 1.5]])
    sampler = make_sampler(device, cameras, sparse_depths, 4000)
    importance = torch.where(sampler.tiles[:, 0] == 0, 1.0, 5.0)
    rebuild_inverse_cdf(sampler, importance, 0.5)
    rays = device.zeros(4000, Ray.COLUMNS)
    device.each(draw_ray, len(rays), len(rays), 10, 5, 7, views, sampler, rays)
    np.testing.assert_allclose(pixels_of(cameras[1], rays[:10]), [[20.25, 30.75]] * 10, atol=0.01)
    assert rays[:, Ray.SPARSE_DEPTH].tolist() == [1.5] * 10 + [0] * 3990
    assert abs(float(sampler.sources[:, 0].float().mean()) - 5 * 12 / (5 * 12 + 20)) < 0.01
    for number, (camera, picture) in enumerate(zip(cameras, pictures, strict=True)):
        view_rays = rays[sampler.sources[:, 0] == number]
        u, v = pixels_of(camera, view_rays).astype(int).T
        colour, alpha = np.split(picture[v, u] / 255, [3], 1)
        expected = colour * alpha + view_rays[:, Ray.BACKDROP : Ray.BACKDROP + 3].cpu().numpy() * (1 - alpha)
        np.testing.assert_allclose(view_rays[:, Ray.TARGET : Ray.TARGET + 3].cpu(), expected, atol=1e-5)


@pytest.mark.parametrize("lens", [DISTORTED, replace(DISTORTED, fisheye=True)], ids=["pinhole", "fisheye"])
def test_fused_depth_crosses_zero_on_the_surface(device, lens):
    ball = trimesh.creation.icosphere(5, 0.3).apply_translation([0, 0, 0.45])
    cameras = synthetic.ring(24, lens.resized(350, 250))
    depth_maps = []
    for camera in cameras:
        hits = RayCaster(ball.vertices, ball.faces).cast_from_camera(camera)
        background = torch.full((len(hits.hit),), FAR)
        depth_maps.append(background.masked_scatter(torch.tensor(hits.hit), torch.tensor(hits.distances)))
    views = make_views(device, cameras, depth_maps, torch.float32)
    outward = ball.vertex_normals[ball.vertex_normals[:, 2] > 0]
    for radius, sign in ((0.5, 1), (0.306, 1), (0.294, -1), (0.1, -1)):
        votes = fuse(device, views, np.float32(radius * outward + [0, 0, 0.45]), 0.02)
        assert (np.sign(votes.distances()) == sign).all()
        assert (votes.seen + votes.hidden == 24).all()


def test_a_point_behind_or_far_beside_a_camera_is_not_seen(device):
    lens = replace(DISTORTED, k1=-0.3, k2=0, k3=0)  # folds back to the centre at a radius of 1.8
    camera = Camera(lens, np.eye(4))
    views = make_views(device, [camera], [torch.ones(50, 70)], torch.float32)
    points = transform(camera.pose, np.array([[0, 0, 1], [0, 0, -1], [1.8, 0, 1]])).astype(np.float32)
    assert fuse(device, views, points, 0.1).seen.tolist() == [1, 0, 0]


def test_a_close_up_is_not_clipped_inside_the_props_sphere():
    starts = near_distance(0.3, np.array([4, 1.2, 0.6]))
    np.testing.assert_allclose(starts, [1.2, 0.2, 0.05])
