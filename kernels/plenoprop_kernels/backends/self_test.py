"""The self-test: a card is trusted only after it has trained on a small random scene as the CPU does."""

import torch
from torch import Tensor

from ..device import Device
from ..maths.lens import picture_ray
from ..sparse import background_start, dilate, make_grid, make_optimiser_state
from ..tables import (
    BACKGROUND_MIN_X,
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

RESULTS = ("rays", "colours", "gradients", "steps")
TOLERANCE = 0.03  # of the relative L1 error in each result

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
        x = origin[0] + 2 / side * torch.arange(shape[0])
        occupied[(x - BACKGROUND_MIN_X).abs() < 0.1] = False
    if kind == "distance":  # its colours are read half a stride back, so its voxels keep clear of the lattice's edge
        occupied = torch.nn.functional.pad(occupied[2:-2, 2:-2, 2:-2], [2] * 6)
    grid, row_cells = make_grid(device, occupied, origin, 2 / side, space, RULES.get(kind, SOFTPLUS))
    grid.density[row_cells[1:]] = uniform(-4, 4, len(row_cells) - 1)
    grid.colours[1:, : Voxel.DENSITY] = uniform(-1.5, 1.5, len(row_cells) - 1, Voxel.DENSITY)
    rays = uniform(0, 1, count, Ray.COLUMNS)
    origins = uniform(-2.5, 2.5, len(rays), 3)
    targets = uniform(-1, 1, len(rays), 3)
    if space.depth:
        origins = origins / 10
        targets[:, 2] = 2
    rays[:, Ray.ORIGIN : Ray.ORIGIN + 3] = origins
    rays[:, Ray.DIRECTION : Ray.DIRECTION + 3] = torch.nn.functional.normalize(targets - origins)
    rays[:, Ray.COLOUR_GRADIENT : Ray.TRANSMITTANCE_GRADIENT + 1] = 0
    rays[:, Ray.GAIN : Ray.GAIN + 3] += 0.5
    rays[:, Ray.SPARSE_DEPTH] = uniform(-3, 4, len(rays)).clamp(min=0)
    return grid, make_optimiser_state(device, row_cells), rays


def run_step(device: Device, side: int = 24, count: int = 256) -> list[Tensor]:
    """Train for one step, and make a picture's rays. Returns what RESULTS names."""
    grid, optimiser, rays = random_scene(device, "360", 0, side, count)
    objective = Objective(
        huber=f32(0.3),
        distortion=f32(0.1),
        sparse_depth=f32(0.1),
        sparse_depth_scale=f32(0.2),
        sparsity=f32(0.01),
        beta=f32(0.01),
    )
    rates = LearningRates(
        density=f32(0.1),
        base=f32(0.1),
        harmonic=f32(0.1),
        decay=f32(0.01),
        background_decay=f32(0.1),
        background=background_start(grid),
    )
    colours_before = grid.colours.clone()
    device.forward_backward(grid, optimiser, objective, 0, rays)
    device.total_variation_step(grid, optimiser, TvWeights(*[f32(0.001)] * 4), 1, len(grid.colours) // 2)
    gradient = optimiser.gradient.clone()
    device.rmsprop_step(grid, optimiser, rates)

    picture_rays = torch.zeros_like(rays)
    camera = device.zeros(Camera.COLUMNS)
    camera[: Camera.POSITION] = torch.eye(3).flatten()
    camera[[Camera.FX, Camera.FY, Camera.WIDTH]] = 16
    device.each(picture_ray, len(picture_rays), camera, 3, picture_rays)

    colours = rays[:, Ray.COLOUR : Ray.COLOUR + 3]
    steps = grid.colours - colours_before
    return [picture_rays.cpu(), colours.cpu(), gradient.cpu(), steps.cpu()]


def compare(device: Device, trusted: Device) -> None:
    for name, actual, expected in zip(RESULTS, run_step(device), run_step(trusted), strict=True):
        if not (actual - expected).abs().sum() <= TOLERANCE * expected.abs().sum():
            raise ArithmeticError(f"its {name} differ from the CPU's")
