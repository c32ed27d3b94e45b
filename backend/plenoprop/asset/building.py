"""The asset stage: decimate, unwrap, bake, and hold the result against the photos."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device

from ..capture.model import Shot
from ..geometry import Array, frame_at, scale_of, spread_out, transform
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
from .supplied import Supplied
from .texels import FullSurface, lay_out
from .viewing import check_likeness

MOST_SHOTS, CHECKED_SHOTS = 150, 8
BOUNCE = 0.45  # the light that comes back from what blocks the sky
GAMMA = 2.2


@dataclass
class Asset(UvMesh):
    """A textured mesh in the solve's frame."""

    base_colour: Array
    normal_map: Array  # green is up, as in OpenGL and glTF
    occlusion: Array


@dataclass(frozen=True)
class Order:
    """What is asked of an asset."""

    triangles: int
    size: int  # of each map
    delight: bool = False
    supplied: tuple[Supplied, Array] | None = None  # with `solve_from_world`, for the frame that it is in


def spread_shots(shots: list[Shot], count: int) -> list[Shot]:
    return [shots[number] for number in spread_out(np.array([shot.camera.position for shot in shots]), count)]


def light_mesh(vertices: Array, faces: Array, order: Order, meter: Meter) -> UvMesh:
    meter.part(0, 0.4, "decimating")
    if len(faces) < 0.98 * order.triangles:
        text = f"The full surface has only {len(faces):,} triangles, which is under the budget. All are kept."
        meter.caution(Topic.TRIANGLE_BUDGET, text)
    vertices, faces = decimate(vertices, faces, order.triangles)
    meter.part(0.4, 1, "unwrapping")
    sources, charted, uvs = unwrap(vertices, faces, order.size)
    return with_tangents(vertices[sources], vertex_normals(vertices, faces)[sources], uvs, charted)


def build_asset(
    device: Device, surface: Surface, shots: list[Shot], order: Order, meter: Meter
) -> tuple[Asset, dict[str, Any]]:
    """The asset, and figures about it for the report."""
    # A data set may sit far from its origin, where float32 is too coarse.
    upright = transform(surface.object_from_solve, surface.vertices)
    local_from_solve = frame_at(upright.mean(0), 1 / np.ptp(upright, axis=0).max()) @ surface.object_from_solve
    shots = [replace(shot, camera=shot.camera.moved(local_from_solve)) for shot in spread_shots(shots, MOST_SHOTS)]
    vertices = transform(local_from_solve, surface.vertices)
    if order.supplied:
        mesh = order.supplied[0].placed(local_from_solve @ order.supplied[1], vertices)
    else:
        mesh = light_mesh(vertices, surface.faces, order, meter.part(0, 0.3, ""))
    meter.part(0.3, 0.6, "baking normals and occlusion")
    full = FullSurface(vertices, surface.faces, surface.cell * scale_of(local_from_solve))
    atlas = lay_out(mesh, full, order.size)
    colours, seen_share = bake(device, atlas, full, shots, meter.part(0.6, 0.95, "baking colour"))
    base_colour = atlas.picture(as_bytes(colours))
    likeness = check_likeness(mesh, base_colour, spread_shots(shots, CHECKED_SHOTS))
    if order.delight:
        light = BOUNCE + (1 - BOUNCE) * atlas.ambient_occlusion / np.float32(255)
        base_colour = atlas.picture(as_bytes(colours / light[:, None] ** (1 / GAMMA)))
    facts = {
        "charts": int(component_labels(mesh.faces, len(mesh.vertices)).max() + 1),
        "atlas_coverage": round(float(np.abs(uv_areas(mesh.uvs, mesh.faces)).sum()), 3),
        "seen_share": round(seen_share, 3),
        "training_photo_psnr": round(likeness, 2),
    }
    maps = {
        "base_colour": base_colour,
        "normal_map": atlas.picture(atlas.tangent_normals),
        "occlusion": atlas.picture(atlas.ambient_occlusion),
    }
    return Asset(**vars(mesh.moved(np.linalg.inv(local_from_solve))), **maps), facts
