"""Chooses the pairs of photos worth matching, and matches them, by matrix products of their descriptors.

VLAD (Jégou et al. 2010) shortlists pairs, and pre-emptive matching of the most salient features (Wu 2013) ranks them.
A match is a pair of mutual nearest neighbours, among descriptors that are partly whitened for the capture (Mukundan et
al. 2017). It must move as those round it do (after Cavalli et al. 2020), so the ratio test (Lowe 2004) can be lax.
"""

import importlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from ..capture.photos import in_threads
from ..geometry import Array, Camera, unit
from ..progress import Meter
from .features import Features
from .problem import Pair

PREEMPTIVE_FEATURES = 400  # the most salient features of a photo, which score its pairs
DIMENSIONS = 64  # of a whitened descriptor
WHITENING = 0.3  # the power of each variance that is divided out; 0.5 would whiten fully
NEIGHBOURHOOD = 0.15  # of the picture's longer side
LEAST_SEPARATION = 3.0  # pixels: nearer keypoints are one feature in two orientations
MOST_STRAIN = 0.4  # of a neighbour's offset: how far it may lie from where a match's scale and turn put it
FEWEST_SUPPORTERS = 3
MOST_SUPPORTERS = 600  # that are asked
GUIDE_BAND = 4.0  # pixels on either side of an epipolar line
VISUAL_WORDS = 64
BATCH = 32  # pairs that a thread scores at once


def vlad_similarity(descriptors: list[Array]) -> Array:
    """The cosine between each two photos' VLAD vectors, on a vocabulary that k-means learns from the capture itself."""
    random = np.random.default_rng(0)
    stride = len(descriptors) // 20 + 1
    sample = np.concatenate([np.eye(1, 128, dtype=np.float32), *(vectors[::stride] for vectors in descriptors)])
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


def strongest_pairs(scores: Array, partners: int, trees: int = 3) -> set[Pair]:
    """Each photo's best partners, and spanning trees so that the view graph stays connected."""
    scores = scores.astype(float)
    np.fill_diagonal(scores, -np.inf)
    pairs = {(a, int(b)) for a, row in enumerate(np.argsort(-scores, 1, kind="stable")[:, :partners]) for b in row}
    costs = np.triu(np.where(np.isfinite(scores), scores.max() + 1 - scores, 0))
    for _ in range(trees):
        rows, columns = minimum_spanning_tree(costs).nonzero()
        pairs |= set(zip(rows.tolist(), columns.tolist(), strict=True))
        costs[rows, columns] = 0
    return {(min(pair), max(pair)) for pair in pairs if np.isfinite(scores[pair])}


def whitening_of(descriptors: list[Array]) -> tuple[Array, Array]:
    """Their mean, and their leading principal axes, each scaled. What all of a pattern shares counts for less."""
    stride = len(descriptors) // 10 + 1
    sample = np.concatenate([np.eye(128), *(vectors[::stride] for vectors in descriptors)])
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    scaled_axes = axes[:, -DIMENSIONS:] * variances[-DIMENSIONS:] ** -WHITENING
    return sample.mean(0).astype(np.float32), scaled_axes.astype(np.float32)


def coherent(first: Features, second: Features, matches: Array) -> Array:
    """Which matches have neighbours that lie where the match's own change of scale and orientation puts them."""
    a, b = matches.T
    here = (first.keypoints[a] @ [1, 1j]).astype(np.complex64)
    there = (second.keypoints[b] @ [1, 1j]).astype(np.complex64)
    changes = (second.frames[b] / first.frames[a]).astype(np.complex64)
    asked = np.arange(0, len(matches), len(matches) // MOST_SUPPORTERS + 1)
    distances = np.abs(here[:, None] - here[asked])
    rows, columns = np.nonzero((distances < NEIGHBOURHOOD * max(first.size)) & (distances > LEAST_SEPARATION))
    columns = asked[columns]
    offsets = here[rows] - here[columns]
    moved = there[rows] - there[columns]
    strains = np.maximum(np.abs(moved - changes[rows] * offsets), np.abs(moved - changes[columns] * offsets))
    agreeing = strains < MOST_STRAIN * np.abs(moved)
    rows, columns = rows[agreeing], columns[agreeing]
    supported = np.bincount(rows, minlength=len(matches)) >= FEWEST_SUPPORTERS
    return np.bincount(rows[supported[columns]], minlength=len(matches)) >= FEWEST_SUPPORTERS


def epipolar_normals(first: Camera, second: Camera, keypoints: Array) -> Array:
    """Of the planes through both cameras and the first's keypoints. The second's rays should be square to them."""
    return unit(np.cross(second.position - first.position, first.rays(keypoints)))


class Matcher:
    """The same lines run on NumPy's arrays on a CPU, and on PyTorch's on a card."""

    def __init__(self, device: str) -> None:
        self.features: dict[int, Features] = {}  # by photo
        self.descriptors: dict[int, Any] = {}
        self.xp: Any = np if device == "numpy" else importlib.import_module("torch")  # the array namespace
        self.device = "cpu" if device == "numpy" else device

    def add(self, features: dict[int, Features]) -> None:
        """The whitening is learnt from the first to be added."""
        if not self.features:
            self.whitening = whitening_of([own.descriptors for own in features.values()])
        mean, axes = self.whitening
        self.features |= features
        self.descriptors |= {
            n: self.placed(unit((own.descriptors - mean) @ axes), np.float16) for n, own in features.items()
        }

    def placed(self, values: Array, kind: type = np.float32) -> Any:
        return self.xp.asarray(values.astype(kind), device=self.device)

    @cached_property
    def vlad_similarity(self) -> Array:
        salient = (own.descriptors[: 2 * PREEMPTIVE_FEATURES] for own in self.features.values())
        return vlad_similarity([unit(vectors.astype(np.float32)) for vectors in salient])

    def match(self, pair: Pair, most: int, ratio: float, cameras: Mapping[int, Camera] | None = None) -> Array:
        """Index pairs, among the `most` salient features. With `cameras`, each is sought along its epipolar line.

        `ratio` is Lowe's: the most that the distance to the nearest descriptor may be, against that to the next.
        """
        xp = self.xp
        a, b = pair
        first, second = (xp.asarray(self.descriptors[number][:most], dtype=xp.float32) for number in pair)
        if min(len(first), len(second)) < 2:
            return np.zeros((0, 2), np.uint32)
        cosines = first @ second.T
        if cameras:
            normals = self.placed(epipolar_normals(cameras[a], cameras[b], self.features[a].keypoints[:most]))
            rays = self.placed(cameras[b].rays(self.features[b].keypoints[:most]))
            cosines *= abs(normals @ rays.T) < GUIDE_BAND / cameras[b].lens.fx
        rows = xp.arange(len(first), device=self.device)
        columns = cosines.argmax(1)
        best = cosines[rows, columns]
        mutual = (best >= xp.amax(cosines, 0)[columns]) & (best > 0)

        cosines[rows, columns] = -1
        mutual &= 1 - best < ratio**2 * (1 - xp.amax(cosines, 1))

        matches = np.asarray(xp.asarray(xp.stack([rows[mutual], columns[mutual]], 1), device="cpu"), np.uint32)
        first_of_ties = np.unique(matches[:, 1], return_index=True)[1]
        matches = matches[np.sort(first_of_ties)]
        return matches[coherent(self.features[a], self.features[b], matches)]

    def score_pairs(self, shortlist_length: int, meter: Meter) -> Array:
        """For each two photos, their pre-emptive matches; -inf off the shortlist. Photos in a row are always on it."""

        def preemptive_scores(batch: list[Pair]) -> list[int]:
            return [len(self.match(pair, PREEMPTIVE_FEATURES, ratio=1)) for pair in batch]

        count = len(self.descriptors)
        consecutive = {(a, a + 1) for a in range(count - 1)}
        shortlist = sorted(strongest_pairs(self.vlad_similarity, shortlist_length) | consecutive)
        batches = [shortlist[start : start + BATCH] for start in range(0, len(shortlist), BATCH)]
        scored = meter.track(in_threads(preemptive_scores, batches), len(batches))
        scores = np.full((count, count), -np.inf)
        a, b = np.array(shortlist).T
        scores[a, b] = scores[b, a] = np.concatenate(list(scored))
        return scores
