"""Parts a prop from surroundings that no plane describes: a rumpled cloth, a corner, a shadow taken for a bump.

It is GrabCut (Rother, Kolmogorov and Blake, 2004) with colour histograms, on the surface cells of the coarse TSDF.
The pairwise term makes the cut cheap where the colour changes and along creases.
"""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from ..geometry import Array, unit

BINS = np.array([8, 24, 24])  # of L, a and b
CHROMA = 6.0  # a and b are binned finely this near to grey
ROUNDS = 3
MOST_ODDS = 2.5
COHESION, COLOUR_EDGE = 2.5, 12.0
CREASE = 2.5  # how much a concave angle of a radian weakens a link
STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


@dataclass
class SurfaceGraph:
    """The cells of a lattice in which the photos show a surface."""

    shape: tuple[int, ...]
    cells: Array
    colours: Array  # sRGB, from 0 to 1
    normals: Array


def links_of(surface_graph: SurfaceGraph, lab: Array) -> sparse.csr_array:
    numbers = np.full(np.add(surface_graph.shape, 2), -1, np.int32)
    numbers[tuple(surface_graph.cells.T + 1)] = np.arange(len(surface_graph.cells))
    others = numbers[tuple((surface_graph.cells[:, None] + STEPS + 1).transpose(2, 0, 1))]
    a, step = np.nonzero(others >= 0)
    b = others[a, step]
    hollow = np.einsum(
        "nd,nd->n", surface_graph.normals[a] - surface_graph.normals[b], unit(STEPS.astype(float))[step]
    ).clip(0)
    change = np.linalg.norm((lab[a] - lab[b]) * [0.5, 1, 1], axis=1)
    weights = COHESION / np.linalg.norm(STEPS, axis=1)[step] * np.exp(-((change / COLOUR_EDGE) ** 2) - CREASE * hollow)
    links = sparse.csr_array((weights + 0.05, (a, b)), (len(lab),) * 2)
    return links + links.T


def cheapest_cut(links: sparse.csr_array, odds: Array) -> Array:
    """Which nodes are the prop's, given what each gains by that, and what parting two costs."""
    count, (pro, contra) = len(odds), (sparse.csr_array(side.clip(0)[None]) for side in (odds, -odds))
    graph = sparse.block_array(
        [[links, None, contra.T], [pro, sparse.csr_array((1, 1)), None], [None, None, sparse.csr_array((1, 1))]]
    )
    graph = (50 * graph).tocsr().astype(np.int32)
    spare = graph - maximum_flow(graph, count, count + 1).flow
    return np.isin(np.arange(count), breadth_first_order(spare > 0, count, return_predecessors=False))


def part(surface_graph: SurfaceGraph, unary_term: Array) -> Array:
    """Which cells are the prop's. `unary_term` is the log odds from where each lies. The surest teach colours."""
    lab = cv2.cvtColor(surface_graph.colours.astype(np.float32)[None], cv2.COLOR_RGB2Lab)[0]
    shares = np.column_stack([lab[:, 0] / 100, 0.5 + np.arcsinh(lab[:, 1:] / CHROMA) / 7])
    bins, links = np.ravel_multi_index((shares * BINS).astype(int).T, BINS, "clip"), links_of(surface_graph, lab)

    def likelihood(chosen: Array) -> Array:
        counts = np.bincount(bins[chosen], minlength=BINS.prod()).reshape(BINS) / (chosen.sum() + 1)
        return np.log(ndimage.gaussian_filter(counts, 0.7).ravel()[bins] + 1e-5)

    prop, rest = unary_term > 1, unary_term < -1
    for _ in range(ROUNDS):
        prop = cheapest_cut(links, unary_term + (likelihood(prop) - likelihood(rest)).clip(-MOST_ODDS, MOST_ODDS))
        rest = ~prop
    return prop
