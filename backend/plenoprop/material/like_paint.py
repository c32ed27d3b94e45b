"""Which samples have like paint, and averages over those."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..geometry import Array, farthest_point_sample
from .paint import DARK

OPPONENT_AXES = [[1 / 3, 1 / 3, 1 / 3], [0.707, -0.707, 0.0], [0.408, 0.408, -0.816]]
HUE_SIGMA = 0.16  # in log chromaticity
LIGHTNESS_SIGMA = 0.5  # in log reflectance
DOUBT_SIGMAS = (LIGHTNESS_SIGMA, 0.3, 0.3)  # of doubt, at which each feature's variance is doubled
NEIGHBOURS = 6
FURTHER_RANKS = (12, 24, 48, 96)  # among a sample's nearest
DISTANT_PARTNERS = 5
PAINTS = 16  # clusters
CLUSTERING_ROUNDS = 10


def opponent(colours: Tensor) -> Tensor:
    """Log lightness and two of log chromaticity, each in units of how much one paint varies."""
    sigmas = colours.new_tensor([[LIGHTNESS_SIGMA], [HUE_SIGMA], [HUE_SIGMA]])
    return colours.new_tensor(OPPONENT_AXES) @ (colours + DARK).log() / sigmas


def likeness(features: Tensor, partners: Tensor) -> Tensor:
    return ((features[:, partners] - features[:, None]).square().sum(0) / -2).exp()


def draw_partners(points: Array, normals: Array, spacing: float) -> Array:
    """Partner, sample: first each one's neighbours, and then others at every distance."""
    count = len(points)
    placed = np.hstack([points, spacing * normals])  # so that a sheet's other side is not the nearest
    ranks = np.minimum([*range(2, NEIGHBOURS + 2), *FURTHER_RANKS], count).tolist()
    near = KDTree(placed).query(placed, ranks, workers=-1)[1].T
    return np.vstack([near, np.random.default_rng(0).integers(count, size=(DISTANT_PARTNERS, count))])


class LikePaint:
    """Values have a row for each quantity, and a column for each sample."""

    def __init__(self, colours: Tensor, doubt: Tensor, finish: Tensor, partners: Tensor, support: Tensor) -> None:
        """`doubt` is the error in each log colour. `finish` is one more feature, in standard deviations."""
        self.neighbours = partners[:NEIGHBOURS]
        doubt, finish = (self.smoothed(values) for values in (doubt, finish))
        features = opponent(colours)
        variances = 1 + (doubt / doubt.new_tensor(DOUBT_SIGMAS)[:, None]).square()
        features = torch.cat([features, finish[None]])
        variances = torch.cat([variances, torch.ones_like(finish)[None]])

        gaps = (features[:, self.neighbours] - features[:, None]).square()
        self.links = (-(gaps / (variances[:, self.neighbours] + variances[:, None])).sum(0)).exp()

        centres = features[:, farthest_point_sample(features.T.cpu().numpy(), PAINTS)]
        shares = torch.ones_like(centres[0, :, None])
        for _ in range(CLUSTERING_ROUNDS):
            distances = ((features[:, None] - centres[..., None]).square() / variances[:, None]).sum(0)
            self.memberships = (shares.log() - distances).softmax(0)
            weights = self.memberships * support
            shares = weights.sum(1, keepdim=True) + 1e-9
            centres = features @ (weights / shares).T

    def smoothed(self, values: Tensor) -> Tensor:
        return (values + values[self.neighbours].sum(0)) / (NEIGHBOURS + 1)

    def nearby(self, values: Tensor, rounds: int) -> Tensor:
        """By diffusion, which stops at the paint's edges."""
        rows = values.T.contiguous()
        totals = 1 + self.links.sum(0)[:, None]
        for _ in range(rounds):
            rows = (rows + (self.links[..., None] * rows[self.neighbours]).sum(0)) / totals
        return rows.T

    def anywhere(self, values: Tensor) -> Tensor:
        """By a Gaussian mixture."""
        return values @ self.memberships.T / (self.memberships.sum(1) + 1e-9) @ self.memberships
