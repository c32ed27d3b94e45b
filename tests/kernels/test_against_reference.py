import pytest
import torch

from plenoprop_kernels import reference
from plenoprop_kernels.layout import Objective, Rates, Ray, Space, Variation, Voxel, f32, u32
from plenoprop_kernels.sparse import make_grid, start_learning
from plenoprop_kernels.trial import SCENES, random_scene

KINDS = pytest.mark.parametrize("kind", SCENES)
TERMS = {
    "squared": {"huber": 10},
    "huber": {"huber": 0.1},
    "distortion": {"distortion": 1},
    "anchor": {"anchor": 1},
    "sparsity": {"sparsity": 1},
    "beta": {"beta": 1},
    "outline": {"outline": 1},
    "all": {"huber": 0.2, "distortion": 0.3, "anchor": 0.2, "sparsity": 0.003, "beta": 0.002},
}


def objective(term):
    return Objective(anchor_reach=f32(0.15), **{name: f32(value) for name, value in TERMS[term].items()})


def colours(rays):
    return rays[:, Ray.COLOUR : Ray.COLOUR + 3]


def exact(grid):
    return grid._replace(density=grid.density.double().requires_grad_(), colours=grid.colours.double().requires_grad_())


def distance(found, wanted):
    return float((found - wanted).norm() / wanted.norm())


@KINDS
@pytest.mark.parametrize("seed", [0, 1])
def test_colour_light_and_depth(device, kind, seed):
    grid, _, rays = random_scene(device, kind, seed)
    wanted = reference.render(exact(grid), rays.double())
    device.render(grid, 0, rays)
    assert (wanted.light < 0.5).sum() > 50
    assert (wanted.light > 0.9).sum() > 10
    torch.testing.assert_close(colours(rays), wanted.colour.float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(rays[:, Ray.LIGHT], wanted.light.float(), atol=1e-3, rtol=0)
    rays[:, Ray.DEPTH] = -1
    device.find_depths(grid, rays)
    torch.testing.assert_close(rays[:, Ray.DEPTH], wanted.depth.float(), atol=1e-3, rtol=5e-3)


@KINDS
@pytest.mark.parametrize("term", TERMS)
def test_gradients(device, kind, term):
    grid, learning, rays = random_scene(device, kind)
    twin = exact(grid)
    reference.loss(reference.render(twin, rays.double()), rays.double(), objective(term)).backward()
    device.learn(grid, learning, objective(term), 0, rays)
    assert distance(learning.gradient[1:, Voxel.DENSITY], twin.density.grad[learning.places[1:]]) < 1e-3
    torch.testing.assert_close(
        learning.gradient[1:, : Voxel.DENSITY], twin.colours.grad[1:, : Voxel.DENSITY].float(), atol=2e-5, rtol=1e-3
    )
    assert not learning.gradient[0].any()


@KINDS
def test_total_variation(device, kind):
    grid, learning, _ = random_scene(device, kind)
    twin, variation, rows = exact(grid), Variation(*map(f32, (1, 2, 3, 5))), len(grid.colours)
    reference.total_variation(twin, variation).backward()
    device.smooth(grid, learning, variation, 1, 100)
    assert learning.touched.nonzero()[:, 0].tolist() == list(range(1, 101))
    device.smooth(grid, learning, variation, 101, rows - 101)
    assert distance(learning.gradient[1:, Voxel.DENSITY], twin.density.grad[learning.places[1:]]) < 1e-5
    assert distance(learning.gradient[1:, : Voxel.DENSITY], twin.colours.grad[1:, : Voxel.DENSITY]) < 1e-5


@KINDS
def test_skipping_empty_space_changes_nothing(device, kind):
    grid, _, rays = random_scene(device, kind, side=150)
    rays = rays.repeat(40, 1)
    heading = rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]
    heading += 0.2 * torch.randn(heading.shape, generator=torch.Generator().manual_seed(0)).to(device.torch)
    heading /= heading.norm(dim=1, keepdim=True)
    walked = rays.clone()
    device.render(grid, 0, rays)
    device.render(grid._replace(gaps=torch.zeros_like(grid.gaps)), 0, walked)
    assert grid.gaps.max() > 8
    assert (rays[:, Ray.KEPT] > 0).sum() > 200
    assert torch.equal(rays, walked)


def test_thinned_samples_give_the_same_gradient_on_average(device):
    grid, whole, rays = random_scene(device, "360")
    device.learn(grid, whole, objective("all"), 0, rays)
    many, thinned = rays.repeat(64, 1), start_learning(device, whole.places)
    many[:, Ray.PHASE] = ((torch.arange(64, device=device.torch) + 0.5) / 64).repeat_interleave(len(rays))
    device.learn(grid, thinned, objective("all"), 1 / 32, many)
    assert many[:, Ray.KEPT].mean() < 0.7 * rays[:, Ray.KEPT].mean()
    assert distance(thinned.gradient / 64, whole.gradient) < 0.03
    assert distance(thinned.gradient[:, Voxel.DENSITY] / 64, whole.gradient[:, Voxel.DENSITY]) < 0.06


def test_a_long_foggy_ray_is_not_cut_short(device):
    occupied = torch.ones(1500, 2, 2, dtype=torch.bool, device=device.torch)
    grid, _ = make_grid(device, occupied, [0, 0, 0], 0.001, Space())
    grid.density[:] = -6.9
    grid.density[-8:] = 10
    grid.colours[-8:, Voxel.BASE] = 20
    ray = device.zeros(1, Ray.COLUMNS)
    ray[0, : Ray.NEAR] = torch.tensor([-1, 0.0005, 0.0005, 1, 0, 0])
    ray[0, Ray.GAIN : Ray.GAIN + 3], ray[0, Ray.PHASE] = 1, 0.5
    wanted = reference.render(exact(grid), ray.double())
    device.render(grid, 1 / 64, ray)
    assert ray[0, Ray.KEPT] <= 65
    assert ray[0, Ray.COLOUR] > 0.8  # the red wall at the far end shows
    torch.testing.assert_close(colours(ray), wanted.colour.float(), atol=0.02, rtol=0)


def test_descent_is_rmsprop_on_touched_voxels(device):
    grid, learning, rays = random_scene(device, "bounded")
    rates, moments = (
        Rates(f32(0.3), f32(0.1), f32(0.04), f32(0.01), f32(0.2), u32(7000)),
        device.zeros(len(grid.colours), 2),
    )
    for batch in (rays[:100], rays[50:]):
        device.learn(grid, learning, objective("all"), 0, batch)
        touched, slope = learning.touched > 0, learning.gradient.clone()
        squares = torch.stack([slope[:, Voxel.BASE : Voxel.DENSITY].square().mean(1), slope[:, Voxel.DENSITY] ** 2], 1)
        moments[touched] = torch.where(moments == 0, squares, 0.95 * moments + 0.05 * squares)[touched]
        size = (moments + 1e-14).rsqrt()
        wanted, density = grid.colours.clone(), grid.density.clone()
        wanted[touched, : Voxel.BASE] *= torch.where(learning.places[touched] < 7000, 0.99, 0.8)[:, None]
        wanted[:, : Voxel.BASE] -= 0.04 * size[:, :1] * slope[:, : Voxel.BASE]
        wanted[:, Voxel.BASE : Voxel.DENSITY] -= 0.1 * size[:, :1] * slope[:, Voxel.BASE : Voxel.DENSITY]
        density[learning.places[touched]] -= (0.3 * size[:, 1] * slope[:, Voxel.DENSITY])[touched]
        device.descend(grid, learning, rates)
        assert 0 < touched.sum() < len(touched) - 1
        torch.testing.assert_close(grid.colours, wanted, atol=1e-4, rtol=0)
        torch.testing.assert_close(grid.density, density, atol=1e-4, rtol=0)
        assert not learning.touched.any()
        assert not learning.gradient[:, : Voxel.DENSITY + 1].any()
        assert learning.seen[touched].all()
