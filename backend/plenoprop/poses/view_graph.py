"""The photos' features and verified matches. It only grows, so that trying harder costs just the pairs in doubt."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform

from ..capture.photos import Photo, in_threads
from ..geometry import Array, Camera
from ..progress import Meter
from .features import FeatureOptions, Features, find_features
from .matching import Matcher, strongest_pairs
from .problem import Pair
from .surroundings import RoomTest

FEWEST_MATCHES = 15  # in a pair
FIRM_MATCHES = 80
PROP_SIGMA = 0.14  # of a window on the middle of a picture, against its shorter side
SHORTCUT_SHARES = {PROP_SIGMA: 0.35, PROP_SIGMA / 2: 0.15}
STRENGTH_FLOOR = 0.3  # matches: where a window holds next to none, no pair is the weaker
EPIPOLAR_TOLERANCE = 3.0  # pixels
RANSAC_CONFIDENCE = 0.99
RANSAC_TRIALS = 1000


@dataclass(frozen=True)
class Effort:
    layer: int  # of the features
    most_features: int
    ratio: float  # of Lowe's test


def verified(first: Array, second: Array) -> Array:
    """Which matches obey one fundamental matrix."""
    options = cv2.USAC_DEFAULT, EPIPOLAR_TOLERANCE, RANSAC_CONFIDENCE, RANSAC_TRIALS
    with suppress(cv2.error):  # it asserts where every sample is degenerate
        if len(first) >= FEWEST_MATCHES and (found := cv2.findFundamentalMat(first, second, *options))[0] is not None:
            return np.asarray(found[1].ravel() > 0)
    return np.zeros(len(first), bool)


def merged(matches: Array, more: Array) -> Array:
    """With those of `more` whose features are not matched yet."""
    new = ~np.isin(more[:, 0], matches[:, 0]) & ~np.isin(more[:, 1], matches[:, 1])
    return np.concatenate([matches, more[new]])


class ViewGraph:
    """Features come in layers, each of one search. They are matched within a layer."""

    def __init__(
        self, photos: list[Photo], options: FeatureOptions, device: str, is_room: RoomTest | None, meter: Meter
    ) -> None:
        self.photos = photos
        self.device = device
        self.is_room = is_room
        self.layers: list[Matcher] = []
        self.raw: dict[tuple[int, Pair], Array] = {}  # by layer and pair: the matches before they are verified
        self.inliers: dict[tuple[int, Pair], Array] = {}
        self.tried: set[tuple[Effort, Pair]] = set()
        self.search(0, options, dict.fromkeys(range(len(photos))), meter)
        self.features = self.layers[0].features

    def search(self, layer: int, options: FeatureOptions, aims: Mapping[int, Array | None], meter: Meter) -> None:
        """`aims` holds the photos that the layer is to have, each with where the prop is in it if that is known."""
        if layer == len(self.layers):
            self.layers.append(Matcher(self.device))
        new = [number for number in aims if number not in self.layers[layer].features]
        found = find_features([self.photos[number] for number in new], options, [aims[number] for number in new])
        self.layers[layer].add(dict(zip(new, meter.track(found, len(new)), strict=True)))

    def features_of(self, number: int, layers: int | None = None) -> list[Features]:
        return [layer.features[number] for layer in self.layers[:layers] if number in layer.features]

    def all_features(self, number: int) -> Features:
        """The places and colours of all layers, in the order that `matches` counts them."""
        layers = self.features_of(number)
        keypoints = np.concatenate([features.keypoints for features in layers])
        return replace(layers[0], keypoints=keypoints, colours=np.concatenate([layer.colours for layer in layers]))

    def ends(self, layer: int, pair: Pair, matches: Array) -> list[Array]:
        """The keypoints that the matches join."""
        features = self.layers[layer].features
        return [features[number].keypoints[own] for number, own in zip(pair, matches.T, strict=True)]

    def match_pair(self, pair: Pair, effort: Effort, cameras: Mapping[int, Camera] | None) -> tuple[Array, Array]:
        matches = self.layers[effort.layer].match(pair, effort.most_features, effort.ratio, cameras)
        if self.is_room and len(matches):
            ends = zip(pair, self.ends(effort.layer, pair, matches), strict=True)
            first, second = (keypoints / self.features[number].size for number, keypoints in ends)
            matches = matches[~self.is_room(self.photos[pair[0]].name, self.photos[pair[1]].name, first, second)]
        return matches, matches if cameras else matches[verified(*self.ends(effort.layer, pair, matches))]

    def match(
        self, pairs: Iterable[Pair], effort: Effort, meter: Meter, cameras: Mapping[int, Camera] | None = None
    ) -> list[Pair]:
        """Returns the pairs that gained. With `cameras`, at the features' sizes, the matching is guided by them."""
        layer = effort.layer
        wanted = sorted(pair for pair in set(pairs) if self.layers[layer].features.keys() >= set(pair))
        wanted = [pair for pair in wanted if (effort, pair) not in self.tried]
        results = meter.track(in_threads(lambda pair: self.match_pair(pair, effort, cameras), wanted), len(wanted))
        gained = []
        for pair, (matches, inliers) in zip(wanted, results, strict=True):
            key = layer, pair
            self.tried.add((effort, pair))
            self.raw[key] = matches
            if cameras and key in self.inliers:
                inliers = merged(self.inliers[key], inliers)
            if len(inliers) >= max(FEWEST_MATCHES, len(self.inliers.get(key, ())) + 1):
                self.inliers[key] = inliers
                gained.append(pair)
        return gained

    def matches(self) -> dict[Pair, Array]:
        """The verified ones of all layers."""
        parts: dict[Pair, list[Array]] = {}
        for (layer, pair), inliers in sorted(self.inliers.items()):
            offsets = [sum(len(features.keypoints) for features in self.features_of(number, layer)) for number in pair]
            parts.setdefault(pair, []).append(inliers + np.array(offsets, np.uint32))
        return {pair: np.concatenate(matches) for pair, matches in parts.items()}

    def strengths(self, sigma: float | None = None) -> Array:
        """For each two photos, their verified matches. With `sigma`, each counts by its nearness to the middle."""
        counts = np.zeros((len(self.photos),) * 2)
        for (layer, pair), inliers in self.inliers.items():
            weights = np.ones(len(inliers))
            if sigma:
                sizes = [self.features[number].size for number in pair]
                ends = zip(self.ends(layer, pair, inliers), sizes, strict=True)
                offsets = np.hstack([(keypoints - np.divide(size, 2)) / min(size) for keypoints, size in ends])
                weights = np.exp(-(offsets**2).sum(1) / (4 * sigma**2))
            counts[pair] += weights.sum()
        return counts + counts.T

    def weak_links(self) -> set[Pair]:
        """Pairs that hold the graph together, or are in a row, and have few matches."""
        strengths = self.strengths()
        links = strongest_pairs(np.where(strengths > 0, strengths, -np.inf), partners=2, trees=2)
        links |= {(a, a + 1) for a in range(len(strengths) - 1)}
        return {pair for pair in links if strengths[pair] < FIRM_MATCHES}

    def shortcuts(self) -> set[Pair]:
        """Pairs that match far less on the prop than every link of some other way between them does.

        The graph holds together without them, and look-alikes are among them: a repeating wall, or a prop's two sides.
        """
        shortcuts = set()
        for sigma, share in SHORTCUT_SHARES.items():
            strengths = STRENGTH_FLOOR + self.strengths(sigma)
            tree = linkage(squareform(1 / strengths, checks=False), "single")
            bottlenecks = 1 / squareform(cophenet(tree)).clip(1e-9)  # of the widest paths
            shortcuts |= {pair for _, pair in self.inliers if strengths[pair] < share * bottlenecks[pair]}
        return shortcuts
