"""A mesh with UVs, and its tangent space, which follows MikkTSpace (Mikkelsen, 2008)."""

from dataclasses import dataclass

import numpy as np

from ..geometry import Array, transform, unit


@dataclass
class UvMesh:
    vertices: Array
    normals: Array
    tangents: Array  # along u; the fourth column is -1 where the UVs are mirrored
    uvs: Array  # from the texture's bottom left corner
    faces: Array

    def moved(self, similarity: Array) -> "UvMesh":
        linear = similarity[:3, :3]
        normals = unit(self.normals @ linear.T)
        tangents = np.column_stack([unit(self.tangents[:, :3] @ linear.T), self.tangents[:, 3]])
        return UvMesh(transform(similarity, self.vertices), normals, tangents, self.uvs, self.faces)


def uv_areas(uvs: Array, faces: Array) -> Array:
    """Negative where a face is mirrored."""
    first_side = uvs[faces[:, 1]] - uvs[faces[:, 0]]
    second_side = uvs[faces[:, 2]] - uvs[faces[:, 0]]
    return (first_side[:, 0] * second_side[:, 1] - first_side[:, 1] * second_side[:, 0]) / 2


def in_tangent_plane(vectors: Array, normals: Array) -> Array:
    """Projected, and of unit length."""
    return unit(vectors - normals * (vectors * normals).sum(-1, keepdims=True))


def with_tangents(vertices: Array, normals: Array, uvs: Array, faces: Array) -> UvMesh:
    """Each face's tangent is laid in a vertex's tangent plane, and weighted by the face's angle there.

    A vertex that both mirrored and unmirrored faces use is split in two.
    """
    mirrored = uv_areas(uvs, faces) < 0
    keys, faces = np.unique(2 * faces.astype(np.int64) + mirrored[:, None], return_inverse=True)
    faces = faces.reshape(-1, 3)
    source_vertices = keys // 2
    handedness = 1 - 2 * (keys % 2)
    vertices = vertices[source_vertices]
    normals = unit(normals[source_vertices])
    uvs = uvs[source_vertices]

    triangles = vertices[faces]
    v = uvs[faces, 1]
    face_tangents = (triangles[:, 1] - triangles[:, 0]) * (v[:, 2] - v[:, 0])[:, None]
    face_tangents -= (triangles[:, 2] - triangles[:, 0]) * (v[:, 1] - v[:, 0])[:, None]
    face_tangents = np.where(mirrored[:, None], -face_tangents, face_tangents)

    corner_normals = normals[faces]
    to_previous = in_tangent_plane(np.roll(triangles, 1, 1) - triangles, corner_normals)
    to_next = in_tangent_plane(np.roll(triangles, -1, 1) - triangles, corner_normals)
    angles = np.arccos((to_previous * to_next).sum(2, keepdims=True).clip(-1, 1))
    tangents = 1e-9 * np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])  # for faces with no area in the atlas
    np.add.at(tangents, faces, angles * in_tangent_plane(face_tangents[:, None], corner_normals))
    return UvMesh(vertices, normals, np.column_stack([unit(tangents), handedness]), uvs, faces)


def into_tangent_space(vectors: Array, normals: Array, tangents: Array) -> Array:
    """The inverse of what shaders do, which use the interpolated normal and tangent as they come, unnormalised."""
    handedness = np.sign(tangents[:, 3:])
    tangents = tangents[:, :3]
    bitangents = handedness * np.cross(normals, tangents)
    adjugate = np.cross(bitangents, normals), np.cross(normals, tangents), np.cross(tangents, bitangents)
    return unit(handedness * np.stack([np.einsum("nd,nd->n", vectors, row) for row in adjugate], 1))


def from_tangent_space(vectors: Array, normals: Array, tangents: Array) -> Array:
    bitangents = np.sign(tangents[:, 3:]) * np.cross(normals, tangents[:, :3])
    return unit(vectors[:, :1] * tangents[:, :3] + vectors[:, 1:2] * bitangents + vectors[:, 2:] * normals)
