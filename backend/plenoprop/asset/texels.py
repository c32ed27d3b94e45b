"""Where each texel of a mesh lies on the full surface, and the maps that come from that surface's shape."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse

from ..capture.photos import in_threads
from ..geometry import Array, unit
from ..mesh.normals import vertex_normals
from ..mesh.ray_casting import RayCaster
from ..mesh.uv_mesh import UvMesh, into_tangent_space
from ..pictures import as_bytes

TEXELS_AT_ONCE = 1 << 18
CAGE = 0.06  # of the prop's size: how far from the mesh the full surface is looked for
OCCLUSION_RAYS, LEAST_RAYS, SAMPLES = 3_000_000, 2, 200  # in all; at each vertex; and in each vertex's average
OCCLUSION_REACH = 0.35  # of the prop's size


class FullSurface:
    """In a frame in which the prop's longest side is 1."""

    def __init__(self, vertices: Array, faces: Array, cell: float) -> None:
        self.vertices, self.faces, self.cell = vertices.astype(np.float32), faces, cell
        self.normals, self.caster = vertex_normals(self.vertices, faces), RayCaster(vertices, faces)

    def ambient_occlusion(self) -> Array:
        """Ambient occlusion at each vertex: a few rays from each, pooled over its neighbours, and so free of seams."""
        count, random = len(self.vertices), np.random.default_rng(0)
        rays = int(np.clip(OCCLUSION_RAYS // count, LEAST_RAYS, SAMPLES))
        origins, blocked = self.vertices + self.normals * np.float32(self.cell / 2), np.zeros(count, np.float32)
        for _ in range(rays):
            ways = unit(self.normals + unit(random.standard_normal((count, 3), np.float32)))  # weighted by the cosine
            blocked += (2 - 2 * self.caster.reach(origins, ways) / OCCLUSION_REACH).clip(0, 1) / rays
        ends = self.faces.ravel(), np.roll(self.faces, 1, 1).ravel()
        ring = sparse.csr_array((np.ones(self.faces.size, np.float32), ends), (count, count))
        degrees = ring.sum(1)
        for _ in range(round(SAMPLES / rays / 5) + 1):  # each round widens the pool by about five vertices
            blocked = (blocked + ring @ blocked) / (1 + degrees)
        return 1 - blocked

    def under(self, points: Array, normals: Array, per_vertex: Array) -> tuple[Array, Array]:
        """Values at the nearest surface along each normal that faces the same way; and where there is one."""
        values, nearest = (
            np.zeros((len(points), per_vertex.shape[1]), np.float32),
            np.full(len(points), CAGE, np.float32),
        )
        lift, open_ = np.float32(self.cell), np.arange(len(points))
        for way in (-1, 1):  # from just outside, the first ray settles nearly all
            hits = self.caster.cast(points[open_] + lift * normals[open_], way * normals[open_])
            own, away = open_[hits.hit], np.abs(lift + way * hits.distances)
            better = (np.einsum("nd,nd->n", self.normals[hits.corners[:, 0]], normals[own]) > 0) & (away < nearest[own])
            values[own[better]], nearest[own[better]] = hits.blend(per_vertex)[better], away[better]
            open_ = np.flatnonzero(nearest > lift)
        return values, nearest < CAGE


@dataclass
class Atlas:
    """Arrays have a row for each covered texel, in reading order."""

    covered: Array
    points: Array  # on the full surface
    normals: Array  # the mesh's own
    tangent_normals: Array  # the full surface's normals in tangent space, as bytes
    ambient_occlusion: Array

    def picture(self, values: Array) -> Array:
        """Texels between the charts repeat the nearest in one, so that filtering and mipmaps find no gaps."""
        return values[self.nearest]

    @cached_property
    def nearest(self) -> Array:
        gaps = (~self.covered).view(np.uint8)
        return cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1


def lay_out(mesh: UvMesh, full: FullSurface, size: int) -> Atlas:
    flat, centres = (
        RayCaster(np.pad(mesh.uvs, ((0, 0), (0, 1))), mesh.faces),
        (np.arange(size, dtype=np.float32) + 0.5) / size,
    )
    own = np.hstack([mesh.vertices, mesh.normals, mesh.tangents]).astype(np.float32)
    detail, rows = (
        np.column_stack([full.vertices, full.normals, full.ambient_occlusion()]),
        max(1, TEXELS_AT_ONCE // size),
    )

    def band(top: int) -> tuple[Array, ...]:
        u, v = np.meshgrid(centres, 1 - centres[top : top + rows])
        hits = flat.cast(np.stack([u.ravel(), v.ravel(), np.ones_like(u.ravel())], 1), np.array([0, 0, -1]))
        points, raw, tangents = np.split(hits.blend(own), [3, 6], 1)
        normals = unit(raw)
        values, found = full.under(points, normals, detail)
        values[~found] = np.column_stack([points[~found], normals[~found], np.ones((~found).sum())])
        tangent_normals = into_tangent_space(values[:, 3:6], raw, tangents)
        tangent_normals[:, 2] = tangent_normals[:, 2].clip(0.05)  # engines rebuild it from the other two
        return (
            hits.hit.reshape(-1, size),
            values[:, :3].copy(),
            normals,
            as_bytes(unit(tangent_normals) / 2 + 0.5),
            as_bytes(values[:, 6]),
        )

    return Atlas(*map(np.concatenate, zip(*in_threads(band, range(0, size, rows)), strict=True)))
