"""What the model is asked, and how to take one answer where nothing else is known."""

from dataclasses import dataclass, field

import numpy as np

from ..geometry import Array

BACKGROUND, FOREGROUND, TOP_LEFT, BOTTOM_RIGHT = range(4)  # a point's label


def no_points() -> Array:
    return np.zeros((0, 2))


@dataclass(frozen=True)
class Prompt:
    """Points are shares of the picture's width and height."""

    positives: Array = field(default_factory=no_points)
    negatives: Array = field(default_factory=no_points)
    box: Array = field(default_factory=no_points)  # two corners, or none

    @property
    def points(self) -> Array:
        return np.vstack([self.box, self.positives, self.negatives])

    @property
    def labels(self) -> list[int]:
        corners = [TOP_LEFT, BOTTOM_RIGHT][: len(self.box)]
        return corners + [FOREGROUND] * len(self.positives) + [BACKGROUND] * len(self.negatives)


def rim_share(masks: Array) -> Array:
    return np.concatenate([masks[:, 0], masks[:, -1], masks[:, :, 0], masks[:, :, -1]], 1).mean(1)


def wholeness(logits: Array, scores: Array) -> Array:
    """A click may mean a part, its whole or the scene. This favours a sure, large mask that stays in the picture."""
    masks = logits > 0
    return scores**2 * np.sqrt(masks.mean((1, 2))) * (1 - rim_share(masks)) ** 4


def whole_thing(logits: Array, scores: Array) -> int:
    return int(wholeness(logits, scores).argmax())
