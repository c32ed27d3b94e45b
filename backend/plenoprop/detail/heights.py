"""One level's heights along the normals, by Gauss-Newton: the stereo kernel's equations, and a thin plate."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.stereo import match_patch
from plenoprop_kernels.maths.thin_plate import graph_laplacian
from plenoprop_kernels.tables import Consensus, PatchBatch, Patches, Rings, Tap, Views

from ..geometry import Array
from ..mesh.topology import adjacency, diffused
from ..views import to_device
from .hierarchy import FineMesh
from .patches import SLOTS, Partition

BATCH = 4096  # patches in a launch on a CPU
ANCHOR = 2e-4  # the pull of each height towards 0
MAX_STEP = 1.0  # units of height
CONJUGATE_STEPS = 10
VALENCE = 6


def conjugate_gradients(
    matrix: Callable[[Tensor], Tensor], residual: Tensor, preconditioner: Tensor, steps: int
) -> Tensor:
    """From zero. `residual` is the right-hand side, and is used up."""
    solution = torch.zeros_like(residual)
    direction = preconditioner * residual
    size = residual @ direction
    for _ in range(steps):
        image = matrix(direction)
        length = size / (direction @ image + 1e-30)
        solution.addcmul_(direction, length)
        residual.addcmul_(image, -length)
        preconditioned = torch.mul(preconditioner, residual, out=image)
        previous_size = size
        size = residual @ preconditioned
        direction = preconditioned.addcmul_(direction, size / (previous_size + 1e-30))
    return solution


class HeightField:
    """Its tensors are in the partition's order, and so are the heights that it is asked about."""

    def __init__(self, device: Device, mesh: FineMesh, directions: Array, parts: Partition) -> None:
        """`directions` are how far a unit of height moves each vertex."""
        self.device = device
        self.parts = parts
        self.patch_count = len(parts.starts) - 1
        corners = parts.labels[mesh.faces]
        self.patch_rings = adjacency(corners[corners[:, 0] != corners[:, 1]], self.patch_count).sign()
        count = len(directions)
        self.ranks = np.empty(count, np.int32)
        self.ranks[parts.order] = np.arange(count, dtype=np.int32)
        rows = mesh.rings[parts.order]
        self.rings = Rings(to_device(device, rows.indptr.astype(np.int32)), to_device(device, self.ranks[rows.indices]))
        self.patches = Patches(
            to_device(device, parts.starts),
            to_device(device, mesh.smooth.take(parts.order, 0)),
            to_device(device, directions.take(parts.order, 0)),
            heights=device.zeros(count),
            hessian=device.zeros(count),
            gradient=device.zeros(count),
            pattern=device.zeros(count),
        )
        self.batch_size = BATCH * device.batch_scale
        width = int(np.diff(np.append(parts.starts[:: self.batch_size], count)).max())
        self.taps = device.zeros(Tap.PLANES, SLOTS, width)
        self.consensus = device.zeros(Consensus.ROWS, width)

    def in_mesh_order(self, values: Tensor) -> Array:
        return values.cpu().numpy()[self.ranks]

    def in_patch_order(self, values: Array) -> Tensor:
        return to_device(self.device, values[self.parts.order])

    def pooled(self, values: Tensor, rounds: int) -> Array:
        """Summed over each patch, and then diffused between patches."""
        return diffused(self.patch_rings, np.add.reduceat(values.cpu().numpy(), self.parts.starts[:-1]), rounds)

    def blended(self, per_patch: Array, rounds: int) -> Tensor:
        """Given to each patch's vertices, and then diffused between those."""
        per_vertex = per_patch.astype(np.float32).repeat(np.diff(self.parts.starts))
        return self.diffused(to_device(self.device, per_vertex), rounds)

    def centred(self, values: Tensor) -> Tensor:
        """Less the mean of each patch."""
        return values - self.blended(self.pooled(values, 0) / np.diff(self.parts.starts), 0)

    def match(self, views: Views, observations: Tensor) -> None:
        """Fill in the normal equations, and the rest of the observations."""
        self.patches.hessian.zero_()
        self.patches.gradient.zero_()
        for first in range(0, len(observations), self.batch_size):
            count = min(self.batch_size, len(observations) - first)
            batch = PatchBatch(self.taps, self.consensus, first)
            self.device.each(match_patch, count, self.patches, observations, views, batch)

    def laplacian(self, values: Tensor) -> Tensor:
        result = torch.empty_like(values)
        self.device.each(graph_laplacian, len(values), self.rings, values, result)
        return result

    def diffused(self, values: Tensor, rounds: int) -> Tensor:
        degrees = self.rings.starts.diff()
        rates = -0.75 / degrees.clamp(min=1)
        for _ in range(rounds):
            values = torch.addcmul(values, rates, self.laplacian(values))
        return values

    def bending(self, values: Tensor) -> Tensor:
        return self.laplacian(self.laplacian(values))

    def step(self, stiffness: float) -> None:
        """Solve the last match's equations, with Jacobi's preconditioner."""
        heights = self.patches.heights
        diagonal = self.patches.hessian + ANCHOR
        preconditioner = 1 / (diagonal + stiffness * VALENCE * (VALENCE + 1))
        pull = -self.patches.gradient - ANCHOR * heights - stiffness * self.bending(heights)

        def normal_matrix(step: Tensor) -> Tensor:
            return self.bending(step).mul_(stiffness).addcmul_(diagonal, step)

        heights += conjugate_gradients(normal_matrix, pull, preconditioner, CONJUGATE_STEPS).clamp_(-MAX_STEP, MAX_STEP)
