"""A small random scene. A card is trusted only after it has trained on it as the CPU does."""

import torch
from torch import Tensor

from ..device import Device
from ..maths.lens import picture_ray
from ..sparse import background_start, dilate, make_grid, make_optimiser_state
from ..tables import (
    DIVIDE,
    RELU,
    SDF,
    SOFTPLUS,
    Camera,
    Grid,
    LearningRates,
    Objective,
    OptimiserState,
    Ray,
    Space,
    TvWeights,
    Voxel,
    f32,
)

RULES = {"rectified": RELU, "distance": SDF}
SCENES = {  # the warp, and the lattice's corner and sides
    "bounded": (Space(), [-1.0, -1.05, -1.1], (2, 2.1, 2.3)),
    "rectified": (Space(), [-1.0, -1.05, -1.1], (2, 2.1, 2.3)),
    "distance": (Space(), [-1.0, -1.05, -1.1], (2, 2.1, 2.3)),
    "360": (Space(shell=0.5, spread=2, zoom=0.7), [-1.1, -1.1, -1.1], (4.7, 2.2, 2.3)),
    "forward": (Space(zoom=1.6, depth=1.8), [-1.0, -1.05, 0.0], (2, 2.1, 1.9)),
}


def random_scene(
    device: Device, kind: str, seed: int = 0, side: int = 24, count: int = 256
) -> tuple[Grid, OptimiserState, Tensor]:
    """Scattered clumps of voxels, and rays from within and outside the unit sphere."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return (low + (high - low) * torch.rand(shape, generator=generator)).to(device.torch)

    space, origin, lengths = SCENES[kind]
    shape = [round(side * length / 2) + 1 for length in lengths]
    occupied = dilate(uniform(0, 1, *shape) < min(120 / side**3, 0.02))
    if space.shell:  # as in a real field, no voxels join the two balls
        occupied[(origin[0] + 2 / side * torch.arange(shape[0]) - DIVIDE).abs() < 0.1] = False
    if kind == "distance":  # its colours are read half a stride back, so its voxels keep clear of the lattice's edge
        occupied = torch.nn.functional.pad(occupied[2:-2, 2:-2, 2:-2], [2] * 6)
    grid, row_cells = make_grid(device, occupied, origin, 2 / side, space, RULES.get(kind, SOFTPLUS))
    grid.density[row_cells[1:]] = uniform(-4, 4, len(row_cells) - 1)
    grid.colours[1:, : Voxel.DENSITY] = uniform(-1.5, 1.5, len(row_cells) - 1, Voxel.DENSITY)
    rays = uniform(0, 1, count, Ray.COLUMNS)
    origins = uniform(-2.5, 2.5, len(rays), 3)
    targets = uniform(-1, 1, len(rays), 3)
    if space.depth:
        origins, targets[:, 2] = origins / 10, 2
    rays[:, Ray.ORIGIN : Ray.ORIGIN + 3] = origins
    rays[:, Ray.DIRECTION : Ray.DIRECTION + 3] = torch.nn.functional.normalize(targets - origins)
    rays[:, Ray.COLOUR_GRADIENT : Ray.TRANSMITTANCE_GRADIENT + 1] = 0
    rays[:, Ray.GAIN : Ray.GAIN + 3] += 0.5
    rays[:, Ray.SPARSE_DEPTH] = uniform(-3, 4, len(rays)).clamp(min=0)
    return grid, make_optimiser_state(device, row_cells), rays


def outcome(device: Device, side: int = 24, count: int = 256) -> list[Tensor]:
    grid, optimiser, rays = random_scene(device, "360", 0, side, count)
    before = grid.colours.clone()
    device.forward_backward(grid, optimiser, Objective(*map(f32, (0.3, 0.1, 0.1, 0.2, 0.01, 0.01))), 0, rays)
    device.total_variation_step(grid, optimiser, TvWeights(*[f32(0.001)] * 4), 1, len(before) // 2)
    gradient = optimiser.gradient.clone()
    device.rmsprop_step(
        grid, optimiser, LearningRates(f32(0.1), f32(0.1), f32(0.1), f32(0.01), f32(0.1), background_start(grid))
    )
    aimed = torch.zeros_like(rays)
    camera = device.zeros(Camera.COLUMNS)
    camera[: Camera.POSITION] = torch.eye(3).flatten()
    camera[[Camera.FX, Camera.FY, Camera.WIDTH]] = 16
    device.each(picture_ray, len(aimed), camera, 3, aimed)
    return [aimed.cpu(), rays[:, Ray.COLOUR : Ray.COLOUR + 3].cpu(), gradient.cpu(), (grid.colours - before).cpu()]


def compare(device: Device, trusted: Device) -> None:
    for name, found, wanted in zip(
        ("rays", "colours", "gradients", "steps"), outcome(device), outcome(trusted), strict=True
    ):
        if not (found - wanted).abs().sum() <= 0.03 * wanted.abs().sum():
            raise ArithmeticError(f"its {name} differ from the CPU's")
