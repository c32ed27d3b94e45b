"""Marching cubes, chunk by chunk, and the removal of the pieces that are not the prop."""

import numpy as np
from skimage.measure import marching_cubes

from ..geometry import Array
from ..mesh.normals import face_area_normals
from ..mesh.topology import compact_vertices, component_labels
from .volume import Volume

CRUMB, SCRAP = 0.002, 0.08  # of the prop's volume
HIDDEN = 0.05  # of a piece: if less of it was seen, it is an inner shell


def extract_isosurface(volume: Volume) -> tuple[Array, Array]:
    """Vertices in the lattice's frame, and faces. The surface is closed, since all beyond the lattice is outside."""
    vertices, faces, seams, count = [np.zeros((0, 3))], [np.zeros((0, 3), np.int32)], [np.zeros(0, bool)], 0
    for first, last in volume.lattice.chunks():
        first, last = first - 1, last + (last == volume.lattice.shape)
        if volume.is_plain(first, last):
            continue
        values = volume.read(first, last)
        values[np.abs(values) < 2e-3] = 2e-3  # a vertex on a lattice point would be made several times over
        if values.min() < 0 < values.max():
            points, triangles, _, _ = marching_cubes(values, 0)
            seams.append(((points == 0) | (points == last - first - 1)).any(1))
            vertices.append(points + first)
            faces.append(triangles + count)
            count += len(points)
    points, shared, kept = np.concatenate(vertices), np.flatnonzero(np.concatenate(seams)), np.arange(count)
    _, firsts, twins = np.unique(points[shared], axis=0, return_index=True, return_inverse=True)
    kept[shared] = shared[firsts][twins]
    used, triangles = compact_vertices(kept[np.concatenate(faces)], count)
    return volume.lattice.low + points[used] * volume.lattice.cell, triangles


def worth_keeping(vertices: Array, faces: Array, seen: Array, resting: Array) -> Array:
    """For each face: not of a floating crumb, a loose scrap of a support, a hollow, or a shell that nobody saw."""
    pieces, centred = component_labels(faces, len(vertices)), vertices - vertices.mean(0)
    sizes = np.bincount(
        pieces[faces[:, 0]], np.einsum("nd,nd->n", centred[faces[:, 0]], face_area_normals(centred, faces))
    )
    least = np.where(np.bincount(pieces, resting) > 0, SCRAP * sizes.max(), CRUMB * sizes.clip(0).sum())
    return ((sizes > least) & (np.bincount(pieces, seen) > HIDDEN * np.bincount(pieces)))[pieces[faces[:, 0]]]
