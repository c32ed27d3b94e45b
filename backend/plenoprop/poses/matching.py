"""Chooses the pairs of photos worth matching, and matches them, by matrix products of their descriptors."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from ..capture.photos import in_threads
from ..geometry import Array, unit
from ..progress import Meter

SCOUTS = 400  # the largest features of a photo, which score its pairs
SPANNING_TREES = 3
RATIO = 0.8  # Lowe's test, on the angle between descriptors
WIDEST_ANGLE = 0.7
SHORTLIST = 36
WORDS = 64


def match(first: Array, second: Array) -> Array:
    """Index pairs of unit descriptors that are each other's clear best."""
    if min(len(first), len(second)) < 2:
        return np.zeros((0, 2), np.uint32)
    likeness, rows = first @ second.T, np.arange(len(first))
    columns = likeness.argmax(1)
    best, column_best = likeness[rows, columns], likeness.max(0)
    likeness[rows, columns] = -1
    angle, next_angle = np.arccos(best.clip(-1, 1)), np.arccos(likeness.max(1).clip(-1, 1))
    clear = (angle < RATIO * next_angle) & (angle < WIDEST_ANGLE) & (best >= column_best[columns])
    once = np.unique(columns[clear], return_index=True)[1]
    return np.stack([rows[clear], columns[clear]], 1)[np.sort(once)].astype(np.uint32)


def resemblance(descriptors: list[Array]) -> Array:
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


def strongest(scores: Array, each: int) -> set[tuple[int, int]]:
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


def choose_pairs(descriptors: list[Array], partners: int, meter: Meter) -> list[tuple[int, int]]:
    """Each photo's descriptors come largest first. Neighbours by name are always scored."""
    count = len(descriptors)
    shortlist = strongest(resemblance(descriptors), SHORTLIST) | {(a, a + 1) for a in range(count - 1)}
    others = [sorted(b for b in range(a, count) if (a, b) in shortlist) for a in range(count)]

    def score(a: int) -> list[int]:
        return [len(match(descriptors[a][:SCOUTS], descriptors[b][:SCOUTS])) for b in others[a]]

    scores = np.full((count, count), -np.inf)
    for a, row in enumerate(meter.track(in_threads(score, range(count)), count)):
        scores[a, others[a]] = scores[others[a], a] = row
    return sorted(strongest(scores, partners))
