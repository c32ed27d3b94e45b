"""A mesh with UVs, and its tangent space."""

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
        normals, along = (unit(vectors @ similarity[:3, :3].T) for vectors in (self.normals, self.tangents[:, :3]))
        return UvMesh(
            transform(similarity, self.vertices),
            normals,
            np.column_stack([along, self.tangents[:, 3]]),
            self.uvs,
            self.faces,
        )


def uv_areas(uvs: Array, faces: Array) -> Array:
    """Negative where a face is mirrored."""
    first, second = (uvs[faces[:, corner]] - uvs[faces[:, 0]] for corner in (1, 2))
    return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def flattened(vectors: Array, normals: Array) -> Array:
    return unit(vectors - normals * (vectors * normals).sum(-1, keepdims=True))


def with_tangents(vertices: Array, normals: Array, uvs: Array, faces: Array) -> UvMesh:
    """By MikkTSpace's rule: each face's tangent, laid in a vertex's own plane, weighted by the face's angle there."""
    mirrored = uv_areas(uvs, faces) < 0
    kept, faces = np.unique(2 * faces.astype(np.int64) + mirrored[:, None], return_inverse=True)
    vertices, normals, uvs, faces = vertices[kept // 2], unit(normals[kept // 2]), uvs[kept // 2], faces.reshape(-1, 3)
    corners, rises, planes = vertices[faces], uvs[faces, 1], normals[faces]
    along = (corners[:, 1] - corners[:, 0]) * (rises[:, 2] - rises[:, 0])[:, None]
    along -= (corners[:, 2] - corners[:, 0]) * (rises[:, 1] - rises[:, 0])[:, None]
    sides = [flattened(np.roll(corners, way, 1) - corners, planes) for way in (1, -1)]
    angles = np.arccos((sides[0] * sides[1]).sum(2, keepdims=True).clip(-1, 1))
    tangents = 1e-9 * np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])  # for faces with no area in the atlas
    np.add.at(tangents, faces, angles * flattened(np.where(mirrored[:, None], -along, along)[:, None], planes))
    return UvMesh(vertices, normals, np.column_stack([unit(tangents), 1 - 2 * (kept % 2)]), uvs, faces)


def into_tangent_space(wanted: Array, normals: Array, tangents: Array) -> Array:
    """The inverse of what shaders do, which use the interpolated normal and tangent as they come, unnormalised."""
    along, sign = tangents[:, :3], np.sign(tangents[:, 3:])
    across = sign * np.cross(normals, along)
    rows = np.cross(across, normals), np.cross(normals, along), np.cross(along, across)
    return unit(sign * np.stack([np.einsum("nd,nd->n", wanted, row) for row in rows], 1))
