"""Chooses the pairs of photos worth matching, and matches them, by matrix products of their descriptors."""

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
RATIO = 0.8  # Lowe's test, on the angle between descriptors
WIDEST_ANGLE = 0.7
SHORTLIST = 24
WORDS = 64
BATCH = 32  # pairs that a thread scores at once


def vlad_similarity(descriptors: list[Array]) -> Array:
    """How alike each two photos are at a glance: VLAD, on words learned from the capture itself."""
    random, pool = np.random.default_rng(0), np.concatenate([own[:: len(descriptors) // 20 + 1] for own in descriptors])
    words = pool[random.integers(len(pool), size=WORDS)]

    def sums(vectors: Array) -> tuple[Array, Array]:
        members = ((vectors @ unit(words).T).argmax(1) == np.arange(WORDS)[:, None]).astype(np.float32)
        return members @ vectors, members.sum(1, keepdims=True)

    for _ in range(8):
        total, count = sums(pool)
        words = np.where(count > 0, total / np.maximum(count, 1), words)
    summaries = np.stack([unit(total - count * words).ravel() for total, count in map(sums, descriptors)])
    summaries = unit(summaries - summaries.mean(0))
    return summaries @ summaries.T


def strongest(scores: Array, each: int) -> set[Pair]:
    """Each photo's best partners, and spanning trees so that no group of close photos stays an island."""
    scores = scores.astype(float)
    np.fill_diagonal(scores, -np.inf)
    pairs = {(a, int(b)) for a, row in enumerate(np.argsort(-scores, 1, kind="stable")[:, :each]) for b in row}
    costs = np.triu(np.where(np.isfinite(scores), scores.max() + 1 - scores, 0))
    for _ in range(SPANNING_TREES):
        tree = minimum_spanning_tree(costs).nonzero()
        pairs |= set(zip(tree[0].tolist(), tree[1].tolist(), strict=True))
        costs[tree] = 0
    return {(min(pair), max(pair)) for pair in pairs if np.isfinite(scores[pair])}


class Matcher:
    """The same lines run on NumPy's arrays on a CPU, and on PyTorch's on a card."""

    def __init__(self, descriptors: list[Array], device: str) -> None:
        self.vlad_similarity = vlad_similarity(
            [unit(own[: 2 * PREEMPTIVE_FEATURES].astype(np.float32)) for own in descriptors]
        )
        self.library: Any = np if device == "numpy" else importlib.import_module("torch")
        self.device = "cpu" if device == "numpy" else device
        self.descriptors = [self.library.asarray(own, device=self.device) for own in descriptors]
        self.scales = [
            1 / self.library.linalg.vector_norm(self.floats(own), axis=1)[:, None] for own in self.descriptors
        ]

    def floats(self, descriptors: Any) -> Any:
        return self.library.asarray(descriptors, dtype=self.library.float32)

    def match(self, pair: Pair, most: int | None = None) -> Array:
        """Index pairs of features that are each other's clear best, among the `most` largest."""
        first, second = (self.floats(self.descriptors[n][:most]) * self.scales[n][:most] for n in pair)
        if min(len(first), len(second)) < 2:
            return np.zeros((0, 2), np.uint32)
        library, likeness = self.library, first @ second.T
        rows, columns = library.arange(len(first), device=self.device), likeness.argmax(1)
        best, column_best = likeness[rows, columns], library.amax(likeness, 0)
        likeness[rows, columns] = -1
        angle, next_angle = library.arccos(best.clip(-1, 1)), library.arccos(library.amax(likeness, 1).clip(-1, 1))
        clear = (angle < RATIO * next_angle) & (angle < WIDEST_ANGLE) & (best >= column_best[columns])
        matches = np.asarray(library.asarray(library.stack([rows[clear], columns[clear]], 1), device="cpu"), np.uint32)
        return matches[np.sort(np.unique(matches[:, 1], return_index=True)[1])]

    def choose_pairs(self, partners: int, meter: Meter) -> list[Pair]:
        """A shortlist of a fixed length for each photo is scored. Neighbours by name are always on it."""
        count = len(self.descriptors)
        shortlist = sorted(strongest(self.vlad_similarity, SHORTLIST) | {(a, a + 1) for a in range(count - 1)})
        batches = [shortlist[first : first + BATCH] for first in range(0, len(shortlist), BATCH)]
        scored = in_threads(lambda batch: [len(self.match(pair, PREEMPTIVE_FEATURES)) for pair in batch], batches)
        scores, (a, b) = np.full((count, count), -np.inf), np.array(shortlist).T
        scores[a, b] = scores[b, a] = np.concatenate(list(meter.track(scored, len(batches))))
        return sorted(strongest(scores, partners))

    def bridges(self, lost: Array, partners: int) -> set[Pair]:
        """From each photo that dropped out to the posed ones that it most resembles."""
        posed = np.flatnonzero(~lost)
        nearest = posed[np.argsort(-self.vlad_similarity[lost][:, posed], 1, kind="stable")[:, : 3 * partners]]
        rows = zip(np.flatnonzero(lost).tolist(), nearest.tolist(), strict=True)
        return {(min(a, b), max(a, b)) for a, row in rows for b in row}
