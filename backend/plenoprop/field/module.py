"""A field as a PyTorch module: autograd runs through the same kernels as training."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from plenoprop_kernels.sparse import make_optimiser_state, refresh_skip_grid
from plenoprop_kernels.tables import Grid, Objective, Ray, Voxel

from ..geometry import Array, scale_of
from ..views import near_distance
from .model import RENDER_MIN_WEIGHT, Field


class Rendered(NamedTuple):
    colour: Tensor  # premultiplied: add `(1 - alpha)[..., None] * background` to it
    alpha: Tensor
    distance: Tensor  # to where transmittance falls to a half, or 0. It has no gradient


class _VolumeRender(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, module: "FieldModule", rays: Tensor, density: Tensor, colours: Tensor
    ) -> tuple[Tensor, ...]:
        module.field.device.render(module.sync_grid(density, colours), module.quantum, rays)
        context.module = module
        context.rays = rays
        context.save_for_backward(density, colours)
        colour = rays[:, Ray.COLOUR : Ray.COLOUR + 3].clone()
        alpha = 1 - rays[:, Ray.TRANSMITTANCE]
        distance = rays[:, Ray.DEPTH].clone()
        context.mark_non_differentiable(distance)
        return colour, alpha, distance

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(
        context: Any, colour_gradient: Tensor, alpha_gradient: Tensor, distance_gradient: Tensor
    ) -> tuple[Tensor | None, ...]:
        module = context.module
        field = module.field
        rays = context.rays
        rays[:, Ray.COLOUR_GRADIENT : Ray.COLOUR_GRADIENT + 3] = colour_gradient
        rays[:, Ray.TRANSMITTANCE_GRADIENT] = -alpha_gradient
        optimiser = make_optimiser_state(field.device, field.row_cells)
        grid = module.sync_grid(*context.saved_tensors)
        field.device.forward_backward(grid, optimiser, Objective(), module.quantum, rays)
        return None, None, optimiser.gradient[1:, Voxel.DENSITY], optimiser.gradient[1:, : Voxel.DENSITY]


def _are_valid_rays(origins: Tensor, directions: Tensor) -> bool:
    if origins.shape[-1:] != (3,):
        return False
    return bool(origins.isfinite().all() and directions.isfinite().all() and directions.any(-1).all())


class FieldModule(nn.Module):
    """Its parameters are `density`, before activation, and `colours`, the harmonics, with a row for each voxel.

    `quantum` is the least weight of Russian roulette. Lighter samples are thinned: at random after `train()`, and
    evenly otherwise. 0 keeps all.
    """

    def __init__(self, field: Field, world_from_solve: Array) -> None:
        super().__init__()
        self.field = field
        self.quantum = RENDER_MIN_WEIGHT
        self.field_from_world = field.field_from_solve @ np.linalg.inv(world_from_solve)
        self.density = nn.Parameter(field.grid.density[field.row_cells[1:]])
        self.colours = nn.Parameter(field.grid.colours[1:, : Voxel.DENSITY])  # shares the kernels' memory
        self.synced_density = self.density.detach().clone()
        self.eval()

    def sync_grid(self, density: Tensor, colours: Tensor) -> Grid:
        """The kernels' grid, brought up to date with these parameters."""
        grid = self.field.grid
        if not torch.equal(density, self.synced_density):
            self.synced_density[:] = density.detach()
            grid.density[self.field.row_cells[1:]] = density.detach()
            refresh_skip_grid(grid)
        if colours.data_ptr() != grid.colours[1:].data_ptr():
            grid.colours[1:, : Voxel.DENSITY] = colours.detach()
        return grid

    def forward(self, origins: Tensor, directions: Tensor) -> Rendered:
        """Rays of any batch shape, in the job's world frame. Gradients reach the parameters, and not the rays."""
        if torch.is_grad_enabled() and (origins.requires_grad or directions.requires_grad):
            raise ValueError("gradients do not reach the rays; detach them")
        origins, directions = torch.broadcast_tensors(origins, directions)
        if not _are_valid_rays(origins, directions):
            raise ValueError("rays need finite origins and non-zero directions, of shape (..., 3)")
        shape = origins.shape[:-1]
        rays = self._ray_table(origins.detach().reshape(-1, 3), directions.detach().reshape(-1, 3))
        colour, alpha, distance = _VolumeRender.apply(self, rays, self.density, self.colours)
        scale = scale_of(self.field_from_world)
        return Rendered(colour.view(*shape, 3), alpha.view(shape), distance.view(shape) / scale)

    def _ray_table(self, origins: Tensor, directions: Tensor) -> Tensor:
        """Rays of the world frame, as the kernels take them in the field's."""
        device = self.field.device.torch
        field_from_world = torch.from_numpy(self.field_from_world).to(device)
        origins = origins.to(device, torch.float64) @ field_from_world[:3, :3].T + field_from_world[:3, 3]
        directions = directions.to(device, torch.float64) @ field_from_world[:3, :3].T
        rays = torch.zeros(len(origins), Ray.COLUMNS, device=device)
        rays[:, Ray.ORIGIN : Ray.ORIGIN + 3] = origins
        rays[:, Ray.DIRECTION : Ray.DIRECTION + 3] = directions / directions.norm(dim=1, keepdim=True)
        rays[:, Ray.NEAR] = near_distance(self.field.near, rays[:, Ray.ORIGIN : Ray.ORIGIN + 3].norm(dim=1))
        rays[:, Ray.GAIN : Ray.GAIN + 3] = 1
        rays[:, Ray.JITTER] = 0.5
        rays[:, Ray.PHASE] = torch.rand(len(rays), device=device) if self.training else 0.5
        return rays
