"""Chooses the pairs of photos worth matching, and matches them, by matrix products of their descriptors.

VLAD (Jégou et al. 2010) shortlists pairs, and pre-emptive matching of the largest features (Wu 2013) ranks them.
A match is a pair of mutual nearest neighbours that passes the ratio test (Lowe 2004).
"""

import importlib
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from ..capture.photos import in_threads
from ..geometry import Array, unit
from ..progress import Meter
from .problem import Pair

PREEMPTIVE_FEATURES = 400  # the largest features of a photo, which score its pairs
SPANNING_TREES = 3
MOST_RATIO = 0.8  # Lowe's test, on the angle between descriptors
WIDEST_ANGLE = 0.7  # radians, between matched descriptors
SHORTLIST = 24  # partners for each photo
VISUAL_WORDS = 64
BATCH = 32  # pairs that a thread scores at once


def vlad_similarity(descriptors: list[Array]) -> Array:
    """The cosine between each two photos' VLAD vectors, on a vocabulary that k-means learns from the capture itself."""
    random = np.random.default_rng(0)
    stride = len(descriptors) // 20 + 1
    sample = np.concatenate([vectors[::stride] for vectors in descriptors])
    words = sample[random.integers(len(sample), size=VISUAL_WORDS)]

    def aggregate(vectors: Array) -> tuple[Array, Array]:
        """The sum and the count of the vectors that are nearest to each word."""
        nearest_word = (vectors @ unit(words).T).argmax(1)
        members = (nearest_word == np.arange(VISUAL_WORDS)[:, None]).astype(np.float32)
        return members @ vectors, members.sum(1, keepdims=True)

    for _ in range(8):
        total, count = aggregate(sample)
        words = np.where(count > 0, total / np.maximum(count, 1), words)
    vlads = np.stack([unit(total - count * words).ravel() for total, count in map(aggregate, descriptors)])
    vlads = unit(vlads - vlads.mean(0))
    return vlads @ vlads.T


def strongest_pairs(scores: Array, partners: int) -> set[Pair]:
    """Each photo's best partners, and spanning trees so that the view graph stays connected."""
    scores = scores.astype(float)
    np.fill_diagonal(scores, -np.inf)
    pairs = {(a, int(b)) for a, row in enumerate(np.argsort(-scores, 1, kind="stable")[:, :partners]) for b in row}
    costs = np.triu(np.where(np.isfinite(scores), scores.max() + 1 - scores, 0))
    for _ in range(SPANNING_TREES):
        rows, columns = minimum_spanning_tree(costs).nonzero()
        pairs |= set(zip(rows.tolist(), columns.tolist(), strict=True))
        costs[rows, columns] = 0
    return {(min(pair), max(pair)) for pair in pairs if np.isfinite(scores[pair])}


class Matcher:
    """The same lines run on NumPy's arrays on a CPU, and on PyTorch's on a card."""

    def __init__(self, descriptors: list[Array], device: str) -> None:
        self.vlad_similarity = vlad_similarity(
            [unit(vectors[: 2 * PREEMPTIVE_FEATURES].astype(np.float32)) for vectors in descriptors]
        )
        self.xp: Any = np if device == "numpy" else importlib.import_module("torch")  # the array namespace
        self.device = "cpu" if device == "numpy" else device
        self.descriptors = [self.xp.asarray(vectors, device=self.device) for vectors in descriptors]
        self.inverse_norms = [
            1 / self.xp.linalg.vector_norm(self.to_float(vectors), axis=1)[:, None] for vectors in self.descriptors
        ]

    def to_float(self, descriptors: Any) -> Any:
        return self.xp.asarray(descriptors, dtype=self.xp.float32)

    def unit_descriptors(self, number: int, most: int | None) -> Any:
        return self.to_float(self.descriptors[number][:most]) * self.inverse_norms[number][:most]

    def match(self, pair: Pair, most: int | None = None) -> Array:
        """Index pairs of features that are each other's clear best, among the `most` largest."""
        xp = self.xp
        first, second = (self.unit_descriptors(number, most) for number in pair)
        if min(len(first), len(second)) < 2:
            return np.zeros((0, 2), np.uint32)
        cosines = first @ second.T
        rows = xp.arange(len(first), device=self.device)
        columns = cosines.argmax(1)
        best = cosines[rows, columns]
        mutual = best >= xp.amax(cosines, 0)[columns]

        cosines[rows, columns] = -1
        angle = xp.arccos(best.clip(-1, 1))
        second_angle = xp.arccos(xp.amax(cosines, 1).clip(-1, 1))
        accepted = (angle < MOST_RATIO * second_angle) & (angle < WIDEST_ANGLE) & mutual

        on_device = xp.stack([rows[accepted], columns[accepted]], 1)
        matches = np.asarray(xp.asarray(on_device, device="cpu"), np.uint32)
        first_of_ties = np.unique(matches[:, 1], return_index=True)[1]
        return matches[np.sort(first_of_ties)]

    def choose_pairs(self, partners: int, meter: Meter) -> list[Pair]:
        """A shortlist of a fixed length for each photo is scored. Neighbours by name are always on it."""

        def preemptive_scores(batch: list[Pair]) -> list[int]:
            return [len(self.match(pair, PREEMPTIVE_FEATURES)) for pair in batch]

        count = len(self.descriptors)
        consecutive = {(a, a + 1) for a in range(count - 1)}
        shortlist = sorted(strongest_pairs(self.vlad_similarity, SHORTLIST) | consecutive)
        batches = [shortlist[start : start + BATCH] for start in range(0, len(shortlist), BATCH)]
        scored = meter.track(in_threads(preemptive_scores, batches), len(batches))
        scores = np.full((count, count), -np.inf)
        a, b = np.array(shortlist).T
        scores[a, b] = scores[b, a] = np.concatenate(list(scored))
        return sorted(strongest_pairs(scores, partners))

    def recovery_pairs(self, unposed: Array, partners: int) -> set[Pair]:
        """From each photo that dropped out to the posed ones that it most resembles."""
        posed = np.flatnonzero(~unposed)
        ranking = np.argsort(-self.vlad_similarity[unposed][:, posed], 1, kind="stable")
        most_similar = posed[ranking[:, : 3 * partners]]
        rows = zip(np.flatnonzero(unposed).tolist(), most_similar.tolist(), strict=True)
        return {(min(a, b), max(a, b)) for a, row in rows for b in row}
