"""A field as a PyTorch module: autograd runs through the same kernels as training."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from plenoprop_kernels.sparse import make_optimiser_state, refresh_skip_grid
from plenoprop_kernels.tables import Grid, Objective, Ray, Voxel

from ..geometry import Array, scale_of
from ..views import near_distance
from .model import MIN_WEIGHT, Field


class Rendered(NamedTuple):
    colour: Tensor  # premultiplied: add `(1 - alpha)[..., None] * background` to it
    alpha: Tensor
    distance: Tensor  # to where half of the light is gone, or 0. It has no gradient


class _Trace(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, module: "FieldModule", rays: Tensor, density: Tensor, colours: Tensor
    ) -> tuple[Tensor, ...]:
        module.field.device.render(module.grid_of(density, colours), module.quantum, rays)
        context.module, context.rays = module, rays
        context.save_for_backward(density, colours)
        distance = rays[:, Ray.DEPTH].clone()
        context.mark_non_differentiable(distance)
        return rays[:, Ray.COLOUR : Ray.COLOUR + 3].clone(), 1 - rays[:, Ray.TRANSMITTANCE], distance

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, colour: Tensor, alpha: Tensor, distance: Tensor) -> tuple[Tensor | None, ...]:
        module, rays, field = context.module, context.rays, context.module.field
        rays[:, Ray.COLOUR_GRADIENT : Ray.COLOUR_GRADIENT + 3], rays[:, Ray.TRANSMITTANCE_GRADIENT] = colour, -alpha
        optimiser = make_optimiser_state(field.device, field.row_cells)
        field.device.forward_backward(
            module.grid_of(*context.saved_tensors), optimiser, Objective(), module.quantum, rays
        )
        return None, None, optimiser.gradient[1:, Voxel.DENSITY], optimiser.gradient[1:, : Voxel.DENSITY]


class FieldModule(nn.Module):
    """Its parameters are `density`, before activation, and `colours`, the harmonics, with a row for each voxel.

    Samples that weigh less than `quantum` are thinned: at random after `train()`, and evenly otherwise. 0 keeps all.
    """

    def __init__(self, field: Field, world_from_solve: Array) -> None:
        super().__init__()
        self.field, self.quantum = field, MIN_WEIGHT
        self.field_from_world = field.field_from_solve @ np.linalg.inv(world_from_solve)
        self.density = nn.Parameter(field.grid.density[field.row_cells[1:]])
        self.colours = nn.Parameter(field.grid.colours[1:, : Voxel.DENSITY])  # shares the kernels' memory
        self.written = self.density.detach().clone()
        self.eval()

    def grid_of(self, density: Tensor, colours: Tensor) -> Grid:
        grid = self.field.grid
        if not torch.equal(density, self.written):
            self.written[:] = grid.density[self.field.row_cells[1:]] = density.detach()
            refresh_skip_grid(grid)
        if colours.data_ptr() != grid.colours[1:].data_ptr():
            grid.colours[1:, : Voxel.DENSITY] = colours.detach()
        return grid

    def forward(self, origins: Tensor, directions: Tensor) -> Rendered:
        """Rays of any batch shape, in the job's world frame. Gradients reach the parameters, and not the rays."""
        if torch.is_grad_enabled() and (origins.requires_grad or directions.requires_grad):
            raise ValueError("gradients do not reach the rays; detach them")
        origins, directions = torch.broadcast_tensors(origins, directions)
        if origins.shape[-1:] != (3,) or not (
            origins.isfinite().all() and directions.isfinite().all() and directions.any(-1).all()
        ):
            raise ValueError("rays need finite origins and non-zero directions, of shape (..., 3)")
        where, shape, scale = self.field.device.torch, origins.shape[:-1], scale_of(self.field_from_world)
        frame = torch.from_numpy(self.field_from_world).to(where)
        origins, directions = (
            part.detach().reshape(-1, 3).to(where, torch.float64) @ frame[:3, :3].T for part in (origins, directions)
        )
        rays = torch.zeros(len(origins), Ray.COLUMNS, device=where)
        rays[:, Ray.ORIGIN : Ray.ORIGIN + 3] = origins + frame[:3, 3]
        rays[:, Ray.DIRECTION : Ray.DIRECTION + 3] = directions / directions.norm(dim=1, keepdim=True)
        rays[:, Ray.NEAR] = near_distance(self.field.near, rays[:, Ray.ORIGIN : Ray.ORIGIN + 3].norm(dim=1))
        rays[:, Ray.GAIN : Ray.GAIN + 3], rays[:, Ray.JITTER] = 1, 0.5
        rays[:, Ray.PHASE] = torch.rand(len(rays), device=where) if self.training else 0.5
        colour, alpha, distance = _Trace.apply(self, rays, self.density, self.colours)
        return Rendered(colour.view(*shape, 3), alpha.view(shape), distance.view(shape) / scale)
