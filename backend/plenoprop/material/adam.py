"""Adam (Kingma and Ba, 2015). PyTorch's own imports its compiler, which takes longer than a fit."""

import torch
from torch import Tensor

MEAN_DECAY = 0.7
POWER_DECAY = 0.9
DAMPING = 0.1  # of a tensor's mean gradient: an entry with far less moves in proportion


class Adam:
    def __init__(self, rates: dict[Tensor, float]) -> None:
        self.rates = rates
        self.moments = {parameter: (torch.zeros_like(parameter), torch.zeros_like(parameter)) for parameter in rates}
        self.steps = 0

    def step(self, loss: Tensor, pace: float) -> None:
        self.steps += 1
        gradients = torch.autograd.grad(loss, list(self.rates))
        for (parameter, rate), gradient in zip(self.rates.items(), gradients, strict=True):
            mean, power = self.moments[parameter]
            mean.lerp_(gradient, 1 - MEAN_DECAY)
            power.lerp_(gradient.square(), 1 - POWER_DECAY)
            spread = (power / (1 - POWER_DECAY**self.steps)).sqrt()
            direction = mean / (1 - MEAN_DECAY**self.steps) / (spread + DAMPING * spread.mean() + 1e-12)
            parameter.data -= pace * rate * direction
