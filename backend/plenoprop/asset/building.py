"""The asset stage: decimate, unwrap, bake, and check the result against the photos."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device

from .. import srgb
from ..capture.model import Shot
from ..geometry import Array, farthest_point_sample, frame_at, scale_of, transform
from ..mesh.decimation import decimate
from ..mesh.normals import vertex_normals
from ..mesh.topology import component_labels
from ..mesh.unwrap import unwrap
from ..mesh.uv_mesh import UvMesh, uv_areas, with_tangents
from ..pictures import as_bytes
from ..progress import Meter
from ..protocol.events import Topic
from ..surface.extraction import Surface
from .baking import bake
from .supplied import SuppliedMesh
from .texels import FullSurface, rasterise_atlas
from .viewing import check_against_photos

MAX_BAKED_SHOTS = 150
CHECKED_SHOTS = 8
BOUNCE_LIGHT = 0.45  # the light that comes back from what blocks the sky


@dataclass
class Asset(UvMesh):
    """A textured mesh in the solve's frame."""

    base_colour: Array
    normal_map: Array  # green is up, as in OpenGL and glTF
    occlusion: Array


@dataclass(frozen=True)
class AssetOptions:
    """What is asked of an asset."""

    triangles: int
    size: int  # of each map
    delight: bool = False
    supplied: tuple[SuppliedMesh, Array] | None = None  # with `solve_from_world`, for the frame that it is in


def spread_shots(shots: list[Shot], count: int) -> list[Shot]:
    """By farthest-point sampling of their cameras' positions."""
    positions = np.array([shot.camera.position for shot in shots])
    return [shots[index] for index in farthest_point_sample(positions, count)]


def local_frame(surface: Surface) -> Array:
    """`local_from_solve`: the object frame, centred on the prop and scaled so that its longest side is 1.

    A data set may sit far from its origin, where float32 is too coarse.
    """
    points = transform(surface.object_from_solve, surface.vertices)
    return frame_at(points.mean(0), 1 / np.ptp(points, axis=0).max()) @ surface.object_from_solve


def low_poly_mesh(vertices: Array, faces: Array, order: AssetOptions, meter: Meter) -> UvMesh:
    meter.part(0, 0.4, "decimating")
    if len(faces) < 0.98 * order.triangles:
        text = f"The full surface has only {len(faces):,} triangles, which is under the budget. All are kept."
        meter.caution(Topic.TRIANGLE_BUDGET, text)
    vertices, faces = decimate(vertices, faces, order.triangles)
    meter.part(0.4, 1, "unwrapping")
    source_vertices, uv_faces, uvs = unwrap(vertices, faces, order.size)
    normals = vertex_normals(vertices, faces)
    return with_tangents(vertices[source_vertices], normals[source_vertices], uvs, uv_faces)


def remove_shading(colours: Array, ambient_occlusion: Array) -> Array:
    """Divide the ambient light out of sRGB colours, in linear light. The occlusion is in bytes."""
    light = BOUNCE_LIGHT + (1 - BOUNCE_LIGHT) * ambient_occlusion / np.float32(255)
    return srgb.from_linear(srgb.to_linear(colours) / light[:, None])


def build_asset(
    device: Device, surface: Surface, shots: list[Shot], order: AssetOptions, meter: Meter
) -> tuple[Asset, dict[str, Any]]:
    """The asset, and figures about it for the report."""
    local_from_solve = local_frame(surface)
    shots = [replace(shot, camera=shot.camera.moved(local_from_solve)) for shot in spread_shots(shots, MAX_BAKED_SHOTS)]
    vertices = transform(local_from_solve, surface.vertices)
    if order.supplied:
        supplied, solve_from_world = order.supplied
        mesh = supplied.on_scan(local_from_solve @ solve_from_world, vertices)
    else:
        mesh = low_poly_mesh(vertices, surface.faces, order, meter.part(0, 0.3, ""))

    meter.part(0.3, 0.6, "baking normals and occlusion")
    full = FullSurface(vertices, surface.faces, surface.cell * scale_of(local_from_solve))
    atlas = rasterise_atlas(mesh, full, order.size)
    colours, seen_share = bake(device, atlas, full, shots, meter.part(0.6, 0.95, "baking colour"))
    base_colour = atlas.to_map(as_bytes(colours))
    photo_psnr = check_against_photos(mesh, base_colour, spread_shots(shots, CHECKED_SHOTS))
    if order.delight:
        base_colour = atlas.to_map(as_bytes(remove_shading(colours, atlas.ambient_occlusion)))

    facts = {
        "charts": int(component_labels(mesh.faces, len(mesh.vertices)).max() + 1),
        "atlas_coverage": round(float(np.abs(uv_areas(mesh.uvs, mesh.faces)).sum()), 3),
        "seen_share": round(seen_share, 3),
        "training_photo_psnr": round(photo_psnr, 2),
    }
    asset = Asset(
        **vars(mesh.moved(np.linalg.inv(local_from_solve))),
        base_colour=base_colour,
        normal_map=atlas.to_map(atlas.tangent_normals),
        occlusion=atlas.to_map(atlas.ambient_occlusion),
    )
    return asset, facts
