"""High-to-low-poly baking: where each texel lies on the full surface, and that one's normal and occlusion."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from ..capture.photos import in_threads
from ..geometry import Array, unit
from ..mesh.normals import mean_spacing, vertex_normals
from ..mesh.ray_casting import RayCaster
from ..mesh.topology import adjacency, diffused
from ..mesh.uv_mesh import UvMesh, into_tangent_space
from ..pictures import as_bytes

TEXELS_PER_BATCH = 1 << 18
CAGE = 0.06  # of the prop's size: how far from the mesh the full surface is looked for
OCCLUSION_RAYS = 3_000_000  # in all
MIN_RAYS_PER_VERTEX = 2
OCCLUSION_SAMPLES = 200  # rays in each vertex's average
OCCLUSION_DISTANCE = 0.35  # of the prop's size


class SurfaceSamples(NamedTuple):
    """What lies along the normal at each of some points of the low-poly mesh."""

    points: Array
    normals: Array
    occlusion: Array
    heights: Array
    on_scan: Array  # elsewhere a mesh that stands for the scan has no colour of its own


class BakeSource(Protocol):
    def sample(self, points: Array, normals: Array) -> SurfaceSamples: ...


class FullSurface:
    """In a frame in which the prop's longest side is 1."""

    def __init__(self, vertices: Array, faces: Array, cell: float) -> None:
        self.vertices = vertices.astype(np.float32)
        self.faces = faces
        self.cell = cell
        self.normals = vertex_normals(self.vertices, faces)
        self.caster = RayCaster(vertices, faces)

    def ambient_occlusion(self, total_rays: int = OCCLUSION_RAYS) -> Array:
        """At each vertex, with 1 for open sky: a few rays from each, pooled over its neighbours, so free of seams."""
        count = len(self.vertices)
        rays = int(np.clip(total_rays // count, MIN_RAYS_PER_VERTEX, OCCLUSION_SAMPLES))
        origins = self.vertices + self.normals * np.float32(mean_spacing(self.vertices, self.faces) / 2)

        def blocking(seed: int) -> Array:
            scatter = unit(np.random.default_rng(seed).standard_normal((count, 3), np.float32))
            distances = self.caster.hit_distances(origins, unit(self.normals + scatter))  # cosine-weighted
            return (2 - 2 * distances / OCCLUSION_DISTANCE).clip(0, 1)

        blocked = blocking(0)  # alone, since the first cast builds the caster's tree
        blocked = sum(in_threads(blocking, range(1, rays)), blocked) / rays
        rounds = round(OCCLUSION_SAMPLES / rays / 5) + 1  # each widens the pool by about five vertices
        return 1 - diffused(adjacency(self.faces, count), blocked, rounds)

    def sample_along_normals(self, points: Array, normals: Array, per_vertex: Array) -> tuple[Array, Array]:
        """Values at the nearest surface along each normal that faces the same way; and where there is one."""
        values = np.zeros((len(points), per_vertex.shape[1]), np.float32)
        nearest = np.full(len(points), CAGE, np.float32)
        offset = np.float32(self.cell)
        pending = np.arange(len(points))
        for sign in (-1, 1):  # from just outside, the inward ray resolves nearly all
            hits = self.caster.cast(points[pending] + offset * normals[pending], sign * normals[pending])
            indices = pending[hits.hit]
            distances = np.abs(offset + sign * hits.distances)
            same_facing = np.einsum("nd,nd->n", self.normals[hits.corners[:, 0]], normals[indices]) > 0
            better = same_facing & (distances < nearest[indices])
            values[indices[better]] = hits.interpolate(per_vertex)[better]
            nearest[indices[better]] = distances[better]
            pending = np.flatnonzero(nearest > offset)
        return values, nearest < CAGE

    def sampler(self) -> "ScanSampler":
        return ScanSampler(self, np.column_stack([self.vertices, self.normals, self.ambient_occlusion()]))


@dataclass
class ScanSampler:
    surface: FullSurface
    attributes: Array  # each vertex's position, normal and occlusion

    def sample(self, points: Array, normals: Array) -> SurfaceSamples:
        values, found = self.surface.sample_along_normals(points, normals, self.attributes)
        values[~found] = np.column_stack([points[~found], normals[~found], np.ones((~found).sum())])
        heights = np.einsum("nd,nd->n", values[:, :3] - points, normals)
        return SurfaceSamples(values[:, :3], values[:, 3:6], values[:, 6], heights, found)


@dataclass
class Atlas:
    """Arrays have a row for each covered texel, in row-major order."""

    covered: Array
    points: Array  # on the full surface
    normals: Array  # of the low-poly mesh
    surface_normals: Array  # of the full surface, as bytes
    tangent_normals: Array  # the full surface's normals in tangent space, as bytes
    ambient_occlusion: Array  # as bytes
    heights: Array  # of the full surface, along the low-poly mesh's normals
    on_scan: Array  # whether its point is

    def to_map(self, values: Array) -> Array:
        """Texels between the charts repeat the nearest in one, so that filtering and mipmaps find no holes."""
        return values[self.nearest]

    @cached_property
    def nearest(self) -> Array:
        """For every texel of the map, the row of the nearest covered one."""
        gutter = (~self.covered).view(np.uint8)
        return cv2.distanceTransformWithLabels(gutter, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1


def rasterise_atlas(mesh: UvMesh, source: BakeSource, size: int) -> Atlas:
    """A ray straight down onto the UV layout finds each texel's triangle."""
    uv_caster = RayCaster(np.pad(mesh.uvs, ((0, 0), (0, 1))), mesh.faces)
    texel_centres = (np.arange(size, dtype=np.float32) + 0.5) / size
    mesh_attributes = np.hstack([mesh.vertices, mesh.normals, mesh.tangents]).astype(np.float32)
    rows_per_batch = max(1, TEXELS_PER_BATCH // size)

    def rasterise_rows(top: int) -> tuple[Array, ...]:
        u, v = np.meshgrid(texel_centres, 1 - texel_centres[top : top + rows_per_batch])
        hits = uv_caster.cast(np.stack([u.ravel(), v.ravel(), np.ones_like(u.ravel())], 1), np.array([0, 0, -1]))
        points, interpolated_normals, tangents = np.split(hits.interpolate(mesh_attributes), [3, 6], 1)
        normals = unit(interpolated_normals)
        surface_points, surface_normals, ambient_occlusion, heights, on_scan = source.sample(points, normals)
        tangent_normals = into_tangent_space(surface_normals, interpolated_normals, tangents)
        tangent_normals[:, 2] = tangent_normals[:, 2].clip(0.05)  # engines rebuild it from the other two
        return (
            hits.hit.reshape(-1, size),
            surface_points,
            normals,
            as_bytes(unit(surface_normals) / 2 + 0.5),
            as_bytes(unit(tangent_normals) / 2 + 0.5),
            as_bytes(ambient_occlusion),
            heights,
            on_scan,
        )

    # Room for every texel: the part that is never written takes no memory, whereas joining batches would double it.
    shapes = [*[((3,), np.float32)] * 2, *[((3,), np.uint8)] * 2, ((), np.uint8), ((), np.float32), ((), bool)]
    columns = [np.empty((size * size, *shape), dtype) for shape, dtype in shapes]
    covered = []
    count = 0
    for rows, *parts in in_threads(rasterise_rows, range(0, size, rows_per_batch)):
        covered.append(rows)
        for column, part in zip(columns, parts, strict=True):
            column[count : count + len(part)] = part
        count += int(rows.sum())
    return Atlas(np.concatenate(covered), *(column[:count] for column in columns))
