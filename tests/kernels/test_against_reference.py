"""The kernels against the PyTorch reference, and against its gradients by autograd."""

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


def differentiable(grid):
    """A copy in float64 that autograd follows."""
    return grid._replace(density=grid.density.double().requires_grad_(), colours=grid.colours.double().requires_grad_())


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@KINDS
@pytest.mark.parametrize("seed", [0, 1])
def test_colour_transmittance_and_depth(device, kind, seed):
    grid, _, rays = random_scene(device, kind, seed)
    expected = reference.render(differentiable(grid), rays.double())
    device.render(grid, 0, rays)
    assert (expected.transmittance < 0.5).sum() > 50
    assert (expected.transmittance > 0.9).sum() > 10
    torch.testing.assert_close(colours(rays), expected.colour.float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(rays[:, Ray.TRANSMITTANCE], expected.transmittance.float(), atol=1e-3, rtol=0)
    rays[:, Ray.DEPTH] = -1
    device.find_depths(grid, rays)
    torch.testing.assert_close(rays[:, Ray.DEPTH], expected.depth.float(), atol=1e-3, rtol=5e-3)


@KINDS
@pytest.mark.parametrize("term", TERMS)
def test_gradients(device, kind, term):
    grid, optimiser, rays = random_scene(device, kind)
    twin = differentiable(grid)
    reference.loss(reference.render(twin, rays.double()), rays.double(), objective(term)).backward()
    device.forward_backward(grid, optimiser, objective(term), 0, rays)
    assert relative_error(optimiser.gradient[1:, Voxel.DENSITY], twin.density.grad[optimiser.row_cells[1:]]) < 1e-3
    torch.testing.assert_close(
        optimiser.gradient[1:, : Voxel.DENSITY], twin.colours.grad[1:, : Voxel.DENSITY].float(), atol=2e-5, rtol=1e-3
    )
    assert not optimiser.gradient[0].any()


@KINDS
def test_total_variation(device, kind):
    grid, optimiser, _ = random_scene(device, kind)
    twin = differentiable(grid)
    tv_weights = TvWeights(*map(f32, (1, 2, 3, 5)))
    rows = len(grid.colours)
    reference.total_variation(twin, tv_weights).backward()
    device.total_variation_step(grid, optimiser, tv_weights, 1, 100)
    assert optimiser.touched.nonzero()[:, 0].tolist() == list(range(1, 101))
    device.total_variation_step(grid, optimiser, tv_weights, 101, rows - 101)
    assert relative_error(optimiser.gradient[1:, Voxel.DENSITY], twin.density.grad[optimiser.row_cells[1:]]) < 1e-5
    assert relative_error(optimiser.gradient[1:, : Voxel.DENSITY], twin.colours.grad[1:, : Voxel.DENSITY]) < 1e-5


@KINDS
def test_skipping_empty_space_changes_nothing(device, kind):
    grid, _, rays = random_scene(device, kind, side=150)
    rays = rays.repeat(40, 1)
    direction = rays[:, Ray.DIRECTION : Ray.DIRECTION + 3]
    direction += 0.2 * torch.randn(direction.shape, generator=torch.Generator().manual_seed(0)).to(device.torch)
    direction /= direction.norm(dim=1, keepdim=True)
    unskipped = rays.clone()
    device.render(grid, 0, rays)
    device.render(grid._replace(skip_grid=torch.zeros_like(grid.skip_grid)), 0, unskipped)
    assert grid.skip_grid.max() > 8
    assert (rays[:, Ray.SAMPLE_COUNT] > 0).sum() > 200
    assert torch.equal(rays, unskipped)


def test_russian_roulette_gives_the_same_gradient_on_average(device):
    grid, whole, rays = random_scene(device, "360")
    device.forward_backward(grid, whole, objective("all"), 0, rays)
    many = rays.repeat(64, 1)
    thinned = make_optimiser_state(device, whole.row_cells)
    many[:, Ray.PHASE] = ((torch.arange(64, device=device.torch) + 0.5) / 64).repeat_interleave(len(rays))
    device.forward_backward(grid, thinned, objective("all"), 1 / 32, many)
    assert many[:, Ray.SAMPLE_COUNT].mean() < 0.7 * rays[:, Ray.SAMPLE_COUNT].mean()
    assert relative_error(thinned.gradient / 64, whole.gradient) < 0.03
    assert relative_error(thinned.gradient[:, Voxel.DENSITY] / 64, whole.gradient[:, Voxel.DENSITY]) < 0.06


def test_a_long_foggy_ray_is_not_cut_short(device):
    occupied = torch.ones(1500, 2, 2, dtype=torch.bool, device=device.torch)
    grid, _ = make_grid(device, occupied, [0, 0, 0], 0.001, Space())
    grid.density[:] = -6.9
    grid.density[-8:] = 10
    grid.colours[-8:, Voxel.SH_DC] = 20
    ray = device.zeros(1, Ray.COLUMNS)
    ray[0, : Ray.NEAR] = torch.tensor([-1, 0.0005, 0.0005, 1, 0, 0])
    ray[0, Ray.GAIN : Ray.GAIN + 3] = 1
    ray[0, Ray.PHASE] = 0.5
    expected = reference.render(differentiable(grid), ray.double())
    device.render(grid, 1 / 64, ray)
    assert ray[0, Ray.SAMPLE_COUNT] <= 65
    assert ray[0, Ray.COLOUR] > 0.8  # the red wall at the far end shows
    torch.testing.assert_close(colours(ray), expected.colour.float(), atol=0.02, rtol=0)


def test_a_step_is_rmsprop_on_touched_voxels(device):
    grid, optimiser, rays = random_scene(device, "bounded")
    rates = LearningRates(
        density=f32(0.3),
        base=f32(0.1),
        harmonic=f32(0.04),
        decay=f32(0.01),
        background_decay=f32(0.2),
        background=u32(7000),
    )
    moments = device.zeros(len(grid.colours), 2)  # of colour, and of density
    for batch in (rays[:100], rays[50:]):
        device.forward_backward(grid, optimiser, objective("all"), 0, batch)
        touched = optimiser.touched > 0
        gradient = optimiser.gradient.clone()
        d_harmonics = gradient[:, : Voxel.SH_DC]
        d_dc = gradient[:, Voxel.SH_DC : Voxel.DENSITY]
        d_density = gradient[:, Voxel.DENSITY]
        squares = torch.stack([d_dc.square().mean(1), d_density**2], 1)
        moments[touched] = torch.where(moments == 0, squares, 0.95 * moments + 0.05 * squares)[touched]
        scale = (moments + 1e-14).rsqrt()
        expected_colours = grid.colours.clone()
        expected_density = grid.density.clone()
        expected_colours[touched, : Voxel.SH_DC] *= torch.where(optimiser.row_cells[touched] < 7000, 0.99, 0.8)[:, None]
        expected_colours[:, : Voxel.SH_DC] -= 0.04 * scale[:, :1] * d_harmonics
        expected_colours[:, Voxel.SH_DC : Voxel.DENSITY] -= 0.1 * scale[:, :1] * d_dc
        expected_density[optimiser.row_cells[touched]] -= (0.3 * scale[:, 1] * d_density)[touched]
        device.rmsprop_step(grid, optimiser, rates)
        assert 0 < touched.sum() < len(touched) - 1
        torch.testing.assert_close(grid.colours, expected_colours, atol=1e-4, rtol=0)
        torch.testing.assert_close(grid.density, expected_density, atol=1e-4, rtol=0)
        assert not optimiser.touched.any()
        assert not optimiser.gradient[:, : Voxel.DENSITY + 1].any()
        assert optimiser.max_weight[touched].all()
