"""The mesh that the maps are baked onto: the scan within its budget, or the artist's own, with UVs."""

from dataclasses import dataclass

import numpy as np

from ..geometry import Array, transform
from ..mesh.decimation import decimate
from ..mesh.holes import hole_patches
from ..mesh.normals import vertex_normals
from ..mesh.polygons import Polygons
from ..mesh.quad_remeshing import remesh_as_quads
from ..mesh.unwrap import unwrap
from ..mesh.uv_mesh import UvMesh, with_tangents
from ..progress import Meter
from ..protocol.events import Topic
from .supplied import SuppliedMesh

EDIT_ALLOWANCE = 1.1  # of the budget, under which an edit keeps its faces
NO_FLOW = (
    "The prop has parts too thin for an even grid of quads, so its quads are uneven and follow no flow. "
    "More triangles may allow one."
)


@dataclass(frozen=True)
class AssetOptions:
    """What is asked of an asset."""

    triangles: int
    size: int  # of each map
    supplied: tuple[SuppliedMesh, Array] | None = None  # with `solve_from_world`, for the frame that it is in
    quads: bool = False


@dataclass
class LowPoly:
    mesh: UvMesh
    quads: int = 0
    edit: Polygons | None = None  # closed, and with all its faces
    patches: int = 0  # the faces that closed it


def within_budget(vertices: Array, faces: Array, order: AssetOptions, meter: Meter) -> Polygons:
    if order.quads:
        meter.part(0, 0.5, "making quads")
        polygons, flowing = remesh_as_quads(vertices, faces, order.triangles)
        if not flowing:
            meter.caution(Topic.TRIANGLE_BUDGET, NO_FLOW)
        return polygons
    meter.part(0, 0.5, "decimating")
    if len(faces) < 0.98 * order.triangles:
        text = f"The full surface has only {len(faces):,} triangles, which is under the budget. All are kept."
        meter.caution(Topic.TRIANGLE_BUDGET, text)
    return Polygons(*decimate(vertices, faces, order.triangles))


def unwrapped(polygons: Polygons, size: int, meter: Meter) -> UvMesh:
    meter.part(0.5, 1, "unwrapping")
    source_vertices, faces, uvs = unwrap(polygons, size)
    normals = vertex_normals(polygons.vertices, polygons.faces)
    return with_tangents(polygons.vertices[source_vertices], normals[source_vertices], uvs, faces)


def make_low_poly(vertices: Array, faces: Array, local_from_solve: Array, order: AssetOptions, meter: Meter) -> LowPoly:
    """From the scan, in its local frame."""
    if not order.supplied:
        polygons = within_budget(vertices, faces, order, meter)
        return LowPoly(unwrapped(polygons, order.size, meter), polygons.quads)

    supplied, solve_from_world = order.supplied
    local_from_file = supplied.frame_on_scan(local_from_solve @ solve_from_world, vertices)
    if supplied.unwrapped:
        return LowPoly(supplied.unwrapped.moved(local_from_file))
    polygons = supplied.polygons._replace(vertices=transform(local_from_file, supplied.polygons.vertices))
    if not supplied.is_edit:
        return LowPoly(unwrapped(polygons, order.size, meter), polygons.quads)

    patches = hole_patches(polygons.vertices, polygons.faces)
    edit = polygons = polygons._replace(faces=np.vstack([polygons.faces, patches]))
    if len(edit.faces) > EDIT_ALLOWANCE * order.triangles:
        polygons = within_budget(edit.vertices, edit.faces, order, meter)
    return LowPoly(unwrapped(polygons, order.size, meter), polygons.quads, edit, len(patches))
