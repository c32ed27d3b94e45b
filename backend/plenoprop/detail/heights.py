"""One level's heights along the normals, by Gauss-Newton: the stereo kernel's equations, and a thin plate."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.stereo import match_patch
from plenoprop_kernels.maths.thin_plate import graph_laplacian
from plenoprop_kernels.tables import Consensus, PatchBatch, Patches, Rings, Tap, Views

from ..geometry import Array
from ..views import to_device
from .patches import SLOTS, Partition

BATCH = 4096  # patches in a launch on a CPU
ANCHOR = 2e-4  # the pull of each height towards 0
MAX_STEP = 1.0  # units of height
CONJUGATE_STEPS = 10
VALENCE = 6


class HeightField:
    """Its tensors are in the partition's order, and so are the heights that it is asked about."""

    def __init__(self, device: Device, points: Array, directions: Array, rings: csr_array, parts: Partition) -> None:
        """`directions` are how far a unit of height moves each point."""
        self.device = device
        count = len(points)
        self.ranks = np.empty(count, np.int32)
        self.ranks[parts.order] = np.arange(count, dtype=np.int32)
        rows = rings[parts.order]
        self.rings = Rings(to_device(device, rows.indptr.astype(np.int32)), to_device(device, self.ranks[rows.indices]))
        self.patches = Patches(
            to_device(device, parts.starts),
            to_device(device, points.take(parts.order, 0)),
            to_device(device, directions.take(parts.order, 0)),
            heights=device.zeros(count),
            hessian=device.zeros(count),
            gradient=device.zeros(count),
        )
        self.batch_size = BATCH * device.batch_scale
        width = int(np.diff(np.append(parts.starts[:: self.batch_size], count)).max())
        self.taps = device.zeros(Tap.PLANES, SLOTS, width)
        self.consensus = device.zeros(Consensus.ROWS, width)

    def in_mesh_order(self, values: Tensor) -> Array:
        return values.cpu().numpy()[self.ranks]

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
        """Solve the last equations by conjugate gradients, with Jacobi's preconditioner."""
        heights = self.patches.heights
        diagonal = self.patches.hessian + ANCHOR
        preconditioner = 1 / (diagonal + stiffness * VALENCE * (VALENCE + 1))
        residual = -self.patches.gradient - ANCHOR * heights - stiffness * self.bending(heights)
        step = torch.zeros_like(heights)
        direction = preconditioner * residual
        size = residual @ direction
        for _ in range(CONJUGATE_STEPS):
            image = self.bending(direction).mul_(stiffness).addcmul_(diagonal, direction)
            length = size / (direction @ image + 1e-30)
            step.addcmul_(direction, length)
            residual.addcmul_(image, -length)
            preconditioned = torch.mul(preconditioner, residual, out=image)
            previous_size = size
            size = residual @ preconditioned
            direction = preconditioned.addcmul_(direction, size / (previous_size + 1e-30))
        heights += step.clamp_(-MAX_STEP, MAX_STEP)
