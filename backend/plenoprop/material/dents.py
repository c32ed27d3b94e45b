"""Fills the dents that reflections leave in a shiny surface.

A reflection lies behind a convex mirror, so stereo digs there and never builds. A thin plate is laid over what shines.
It may only lift the surface, within that surface's own visual hull, and sparse points pin it to a true hollow.
The photos cannot be the judge: the dent is where they agree best.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from ..geometry import Array, unit
from ..mesh.intersections import move_without_crossing
from ..mesh.normals import mean_spacing
from ..mesh.topology import adjacency, diffused
from .samples import Samples

MIN_GLINTS = 0.45
MOST_ENCLOSURE = 0.3
RIM = 0.035  # of the prop's size: a dent's walls reach about so far past what shines
PIN_HEIGHT = 0.003  # of the prop's size: a sparse point this near the surface lies on it
PIN_DENSITY = 0.5  # of the densest that one point makes them: a lone one may be a reflection's
SPAN = 0.4  # of the prop's size: about the widest dent that the plate spans
CONTACT_ROUNDS = 6
CONTACT_STIFFENING = 8  # of a sample's spring, each time that the plate passes under it
MOST_CONTACT = 0.3
HULL_ROUNDS = 3
MIN_DEPTH = 0.003  # of the prop's size
FOLLOWED_SAMPLES = 4  # by each vertex of the full surface


def pinned(samples: Samples, sparse_points: Array) -> Array:
    distances, nearest = KDTree(samples.points).query(sparse_points)
    heights = np.einsum("nd,nd->n", sparse_points - samples.points[nearest], samples.normals[nearest])
    pins = np.zeros(len(samples.points), np.float32)
    pins[nearest[(distances < samples.spacing) & (np.abs(heights) < PIN_HEIGHT)]] = 1
    return (pins > 0) & (diffused(samples.rings, pins, 4) > PIN_DENSITY / 4)


def loose_samples(samples: Samples, glints: Array, exposed: Array) -> Array:
    """Those that shine, or are beside some that do. The `exposed` ones are well seen, and not in a deep hollow."""
    shiny = (glints > MIN_GLINTS) & exposed
    rounds = round(2 * (RIM / samples.spacing) ** 2)
    near_shine = diffused(samples.rings, shiny.astype(np.float32), rounds) > 0.15
    return near_shine & (diffused(samples.rings, exposed.astype(np.float32), rounds) > 0.7)


def plate_over(samples: Samples, loose: Array) -> Array:
    """Each sample's offset to a plate that rests on all of them, and is held by those that are not loose."""
    rings = samples.rings
    laplacian = sparse.eye_array(rings.shape[0]) - sparse.diags_array(1 / rings.sum(1).clip(1)) @ rings
    bending = laplacian.T @ laplacian
    slack = (np.pi * samples.spacing / SPAN) ** 4
    springs = np.full(len(loose), slack)
    free_bending = bending[loose][:, loose]
    forces = -(bending @ samples.points)[loose]
    offsets = np.zeros_like(samples.points)
    for _ in range(CONTACT_ROUNDS):
        offsets[loose] = splu((free_bending + sparse.diags_array(springs[loose])).tocsc()).solve(forces)
        heights = np.einsum("nd,nd->n", offsets, samples.normals)
        springs = np.where(heights < 0, CONTACT_STIFFENING * springs, springs / 3).clip(slack, MOST_CONTACT)
    return offsets * (diffused(rings, heights, 1) / MIN_DEPTH).clip(0, 1)[:, None]


def within_hull(samples: Samples, offsets: Array, positions: Array) -> Array:
    """Shortens the offsets that would change the outline in two photos, from cameras at those positions."""
    for _ in range(HULL_ROUNDS):
        rows = np.flatnonzero(np.linalg.norm(offsets, axis=1) > MIN_DEPTH)
        points = samples.points[rows] + offsets[rows]
        outside = np.zeros(len(rows))
        for position in positions:
            outside += samples.caster.misses(np.tile(position, (len(rows), 1)), unit(points - position))
        strays = np.zeros(len(offsets), np.float32)
        strays[rows] = outside > 1
        offsets = offsets * (1 - diffused(samples.rings, strays, 2)[:, None] / 2)
    return offsets


def fill_dents(samples: Samples, loose: Array, sparse_points: Array, positions: Array) -> Array:
    """Each sample's offset. With no sparse points, nothing could speak for a true hollow, and none moves."""
    if len(sparse_points):
        loose = loose & ~pinned(samples, sparse_points)
        if loose.any():
            return within_hull(samples, plate_over(samples, loose), positions)
    return np.zeros_like(samples.points)


def lifted(samples: Samples, offsets: Array, vertices: Array, faces: Array) -> tuple[Array, Array]:
    """The rows of the full surface's vertices that follow the samples, and their new places."""
    moved = np.linalg.norm(offsets, axis=1) > 0
    if not moved.any():
        return np.zeros(0, int), vertices[:0]
    reach = 2 * samples.spacing
    distances = KDTree(samples.points[moved]).query(vertices, distance_upper_bound=reach, workers=-1)[0]
    rows = np.flatnonzero(distances < reach)
    distances, nearest = KDTree(samples.points).query(vertices[rows], FOLLOWED_SAMPLES + 1, workers=-1)
    weights = (1 - (distances / (distances[:, -1:] + 1e-9)) ** 2) ** 2 + 1e-6
    wanted = vertices.copy()
    wanted[rows] += np.einsum("nk,nkd->nd", weights / weights.sum(1, keepdims=True), offsets[nearest])
    wanted[:, 2] = wanted[:, 2].clip(vertices[:, 2].min())
    rings = adjacency(faces, len(vertices))
    return rows, move_without_crossing(vertices, wanted, faces, rings, mean_spacing(vertices, faces))[rows]
