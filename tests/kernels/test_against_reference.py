import pytest
import torch

from plenoprop_kernels import reference
from plenoprop_kernels.backends.self_test import SCENES, random_scene
from plenoprop_kernels.sparse import make_grid, make_optimiser_state
from plenoprop_kernels.tables import LearningRates, Objective, Ray, Space, TvWeights, Voxel, f32, u32

KINDS = pytest.mark.parametrize("kind", SCENES)
TERMS = {
    "squared": {"huber": 10},
    "huber": {"huber": 0.1},
    "distortion": {"distortion": 1},
    "sparse_depth": {"sparse_depth": 1},
    "sparsity": {"sparsity": 1},
    "beta": {"beta": 1},
    "silhouette": {"silhouette": 1},
    "all": {"huber": 0.2, "distortion": 0.3, "sparse_depth": 0.2, "sparsity": 0.003, "beta": 0.002},
}


def objective(term):
    return Objective(sparse_depth_scale=f32(0.15), **{name: f32(value) for name, value in TERMS[term].items()})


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
    torch.testing.assert_close(rays[:, Ray.TRANSMITTANCE], wanted.light.float(), atol=1e-3, rtol=0)
    rays[:, Ray.DEPTH] = -1
    device.find_depths(grid, rays)
    torch.testing.assert_close(rays[:, Ray.DEPTH], wanted.depth.float(), atol=1e-3, rtol=5e-3)


@KINDS
@pytest.mark.parametrize("term", TERMS)
def test_gradients(device, kind, term):
    grid, optimiser, rays = random_scene(device, kind)
    twin = exact(grid)
    reference.loss(reference.render(twin, rays.double()), rays.double(), objective(term)).backward()
    device.forward_backward(grid, optimiser, objective(term), 0, rays)
    assert distance(optimiser.gradient[1:, Voxel.DENSITY], twin.density.grad[optimiser.places[1:]]) < 1e-3
    torch.testing.assert_close(
        optimiser.gradient[1:, : Voxel.DENSITY], twin.colours.grad[1:, : Voxel.DENSITY].float(), atol=2e-5, rtol=1e-3
    )
    assert not optimiser.gradient[0].any()


@KINDS
def test_total_variation(device, kind):
    grid, optimiser, _ = random_scene(device, kind)
    twin, tv_weights, rows = exact(grid), TvWeights(*map(f32, (1, 2, 3, 5))), len(grid.colours)
    reference.total_variation(twin, tv_weights).backward()
    device.total_variation_step(grid, optimiser, tv_weights, 1, 100)
    assert optimiser.touched.nonzero()[:, 0].tolist() == list(range(1, 101))
    device.total_variation_step(grid, optimiser, tv_weights, 101, rows - 101)
    assert distance(optimiser.gradient[1:, Voxel.DENSITY], twin.density.grad[optimiser.places[1:]]) < 1e-5
    assert distance(optimiser.gradient[1:, : Voxel.DENSITY], twin.colours.grad[1:, : Voxel.DENSITY]) < 1e-5


@KINDS
def test_skipping_empty_space_changes_nothing(device, kind):
    grid, _, rays = random_scene(device, kind, side=150)
    rays = rays.repeat(40, 1)
    heading = rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]
    heading += 0.2 * torch.randn(heading.shape, generator=torch.Generator().manual_seed(0)).to(device.torch)
    heading /= heading.norm(dim=1, keepdim=True)
    walked = rays.clone()
    device.render(grid, 0, rays)
    device.render(grid._replace(skip_grid=torch.zeros_like(grid.skip_grid)), 0, walked)
    assert grid.skip_grid.max() > 8
    assert (rays[:, Ray.SAMPLE_COUNT] > 0).sum() > 200
    assert torch.equal(rays, walked)


def test_thinned_samples_give_the_same_gradient_on_average(device):
    grid, whole, rays = random_scene(device, "360")
    device.forward_backward(grid, whole, objective("all"), 0, rays)
    many, thinned = rays.repeat(64, 1), make_optimiser_state(device, whole.places)
    many[:, Ray.PHASE] = ((torch.arange(64, device=device.torch) + 0.5) / 64).repeat_interleave(len(rays))
    device.forward_backward(grid, thinned, objective("all"), 1 / 32, many)
    assert many[:, Ray.SAMPLE_COUNT].mean() < 0.7 * rays[:, Ray.SAMPLE_COUNT].mean()
    assert distance(thinned.gradient / 64, whole.gradient) < 0.03
    assert distance(thinned.gradient[:, Voxel.DENSITY] / 64, whole.gradient[:, Voxel.DENSITY]) < 0.06


def test_a_long_foggy_ray_is_not_cut_short(device):
    occupied = torch.ones(1500, 2, 2, dtype=torch.bool, device=device.torch)
    grid, _ = make_grid(device, occupied, [0, 0, 0], 0.001, Space())
    grid.density[:] = -6.9
    grid.density[-8:] = 10
    grid.colours[-8:, Voxel.SH_DC] = 20
    ray = device.zeros(1, Ray.COLUMNS)
    ray[0, : Ray.NEAR] = torch.tensor([-1, 0.0005, 0.0005, 1, 0, 0])
    ray[0, Ray.GAIN : Ray.GAIN + 3], ray[0, Ray.PHASE] = 1, 0.5
    wanted = reference.render(exact(grid), ray.double())
    device.render(grid, 1 / 64, ray)
    assert ray[0, Ray.SAMPLE_COUNT] <= 65
    assert ray[0, Ray.COLOUR] > 0.8  # the red wall at the far end shows
    torch.testing.assert_close(colours(ray), wanted.colour.float(), atol=0.02, rtol=0)


def test_descent_is_rmsprop_on_touched_voxels(device):
    grid, optimiser, rays = random_scene(device, "bounded")
    rates, moments = (
        LearningRates(f32(0.3), f32(0.1), f32(0.04), f32(0.01), f32(0.2), u32(7000)),
        device.zeros(len(grid.colours), 2),
    )
    for batch in (rays[:100], rays[50:]):
        device.forward_backward(grid, optimiser, objective("all"), 0, batch)
        touched, slope = optimiser.touched > 0, optimiser.gradient.clone()
        squares = torch.stack([slope[:, Voxel.SH_DC : Voxel.DENSITY].square().mean(1), slope[:, Voxel.DENSITY] ** 2], 1)
        moments[touched] = torch.where(moments == 0, squares, 0.95 * moments + 0.05 * squares)[touched]
        size = (moments + 1e-14).rsqrt()
        wanted, density = grid.colours.clone(), grid.density.clone()
        wanted[touched, : Voxel.SH_DC] *= torch.where(optimiser.places[touched] < 7000, 0.99, 0.8)[:, None]
        wanted[:, : Voxel.SH_DC] -= 0.04 * size[:, :1] * slope[:, : Voxel.SH_DC]
        wanted[:, Voxel.SH_DC : Voxel.DENSITY] -= 0.1 * size[:, :1] * slope[:, Voxel.SH_DC : Voxel.DENSITY]
        density[optimiser.places[touched]] -= (0.3 * size[:, 1] * slope[:, Voxel.DENSITY])[touched]
        device.rmsprop_step(grid, optimiser, rates)
        assert 0 < touched.sum() < len(touched) - 1
        torch.testing.assert_close(grid.colours, wanted, atol=1e-4, rtol=0)
        torch.testing.assert_close(grid.density, density, atol=1e-4, rtol=0)
        assert not optimiser.touched.any()
        assert not optimiser.gradient[:, : Voxel.DENSITY + 1].any()
        assert optimiser.max_weight[touched].all()
