"""A small random scene. A card is trusted only after it has trained on it as the CPU does."""

import torch
from torch import Tensor

from .device import Device
from .layout import Grid, Learning, Objective, Rates, Ray, Voxel, f32
from .sparse import dilate, make_grid, start_learning


def random_scene(device: Device, shell: float, seed: int = 0, side: int = 24) -> tuple[Grid, Learning, Tensor]:
    """Scattered clumps of voxels, and rays from within and outside the unit sphere."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return (low + (high - low) * torch.rand(shape, generator=generator)).to(device.torch)

    reach = 1.05 + shell
    occupied = dilate(uniform(0, 1, side, side + 1, side + 3) < 120 / side**3)
    grid, places = make_grid(device, occupied, [-reach] * 3, 2 * reach / (side - 1), shell)
    grid.density[places[1:]] = uniform(-4, 4, len(places) - 1)
    grid.colours[1:, : Voxel.DENSITY] = uniform(-1.5, 1.5, len(places) - 1, Voxel.DENSITY)
    rays = uniform(0, 1, 256, Ray.COLUMNS)
    origins = uniform(-2.5, 2.5, len(rays), 3)
    rays[:, Ray.ORIGIN : Ray.ORIGIN + 3] = origins
    rays[:, Ray.DIRECTION : Ray.DIRECTION + 3] = torch.nn.functional.normalize(uniform(-1, 1, len(rays), 3) - origins)
    rays[:, Ray.GAIN : Ray.GAIN + 3] += 0.5
    rays[:, Ray.ANCHOR] = uniform(-3, 4, len(rays)).clamp(min=0)
    return grid, start_learning(device, places), rays


def outcome(device: Device) -> list[Tensor]:
    grid, learning, rays = random_scene(device, shell=0.5)
    before = grid.colours.clone()
    device.learn(grid, learning, Objective(f32(0.3), f32(0.1), f32(0.1), f32(0.2)), 0, rays)
    gradient = learning.gradient.clone()
    device.descend(grid, learning, Rates(f32(0.1), f32(0.1), f32(0.1), f32(0.01)))
    return [rays[:, Ray.COLOUR : Ray.COLOUR + 3].cpu(), gradient.cpu(), (grid.colours - before).cpu()]


def compare(device: Device, trusted: Device) -> None:
    for name, found, wanted in zip(("colours", "gradients", "steps"), outcome(device), outcome(trusted), strict=True):
        if not (found - wanted).abs().sum() <= 0.03 * wanted.abs().sum():
            raise ArithmeticError(f"its {name} differ from the CPU's")
