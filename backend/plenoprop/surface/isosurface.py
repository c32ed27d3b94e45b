"""Marching cubes (Lorensen and Cline, 1987) chunk by chunk, and the removal of components that are not the prop."""

import numpy as np
from skimage.measure import marching_cubes

from ..geometry import Array
from ..mesh.normals import face_area_normals
from ..mesh.topology import compact_vertices, component_labels
from .volume import Volume

MIN_MAGNITUDE = 2e-3  # of the TSDF: a vertex on a lattice point would be made several times over
MIN_FLOATING_VOLUME = 0.002  # of the prop's
MIN_RESTING_VOLUME = 0.08  # of the largest component's, for one that rests on a support
MIN_SEEN_SHARE = 0.05  # of a component: if less of it was seen, it is an inner shell


def weld_seams(vertices: Array, faces: Array, on_seam: Array) -> tuple[Array, Array]:
    """Merge the vertices that neighbouring chunks both made."""
    seam = np.flatnonzero(on_seam)
    _, representatives, groups = np.unique(vertices[seam], axis=0, return_index=True, return_inverse=True)
    merged_into = np.arange(len(vertices))
    merged_into[seam] = seam[representatives][groups]
    used, faces = compact_vertices(merged_into[faces], len(vertices))
    return vertices[used], faces


def extract_isosurface(volume: Volume) -> tuple[Array, Array]:
    """Vertices in the lattice's frame, and faces. The surface is closed, since all beyond the lattice is outside."""
    lattice = volume.lattice
    vertices = [np.zeros((0, 3))]
    faces = [np.zeros((0, 3), np.int32)]
    on_seam = [np.zeros(0, bool)]
    vertex_count = 0
    for first, last in lattice.chunks():
        # Each chunk overlaps the one before it by a point, and the outermost reach a point beyond the lattice.
        first = first - 1
        last = np.where(last == lattice.shape, last + 1, last)
        if volume.is_uniform(first, last):
            continue
        values = volume.read(first, last)
        values[np.abs(values) < MIN_MAGNITUDE] = MIN_MAGNITUDE
        if values.min() < 0 < values.max():
            chunk_vertices, chunk_faces, _, _ = marching_cubes(values, 0)
            on_seam.append(((chunk_vertices == 0) | (chunk_vertices == last - first - 1)).any(1))
            vertices.append(chunk_vertices + first)
            faces.append(chunk_faces + vertex_count)
            vertex_count += len(chunk_vertices)
    coordinates, welded_faces = weld_seams(np.concatenate(vertices), np.concatenate(faces), np.concatenate(on_seam))
    return lattice.low + coordinates * lattice.cell, welded_faces


def faces_to_keep(vertices: Array, faces: Array, seen: Array, resting: Array) -> Array:
    """For each face: not of a floater, a loose scrap of a support, a cavity, or a shell that no photo saw.

    `seen` and `resting` say of each vertex whether a photo shows it, and whether it is on a support.
    """
    vertex_components = component_labels(faces, len(vertices))
    face_components = vertex_components[faces[:, 0]]
    centred = vertices - vertices.mean(0)
    # In proportion to the signed volume, by the divergence theorem. A cavity's is negative.
    volumes = np.bincount(
        face_components, np.einsum("nd,nd->n", centred[faces[:, 0]], face_area_normals(centred, faces))
    )
    is_resting = np.bincount(vertex_components, resting) > 0
    min_volumes = np.where(is_resting, MIN_RESTING_VOLUME * volumes.max(), MIN_FLOATING_VOLUME * volumes.clip(0).sum())
    is_seen = np.bincount(vertex_components, seen) > MIN_SEEN_SHARE * np.bincount(vertex_components)
    return ((volumes > min_volumes) & is_seen)[face_components]
