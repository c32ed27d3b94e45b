"""The asset stage: decimate, unwrap, bake, and check the result against the photos."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device

from ..capture.model import Shot, spread_shots
from ..geometry import Array, scale_of, transform
from ..material.model import Material
from ..mesh.normals import surface_area
from ..mesh.topology import component_labels
from ..mesh.uv_mesh import UvMesh, uv_areas
from ..pictures import as_bytes
from ..progress import Meter
from ..protocol.settings import TEXTURES
from .baking import bake, fill_unseen, prepare_views
from .edits import EditedSurface
from .low_poly import AssetOptions, make_low_poly
from .repainting import PLAIN_FINISH, repaint
from .texels import FullSurface, ScanSampler, rasterise_atlas
from .viewing import check_against_photos

CHECKED_SHOTS = 8
USUAL_COVERAGE = 0.68  # of an atlas, by its charts
MIN_TEXEL_DENSITY = 0.95  # texels along a pixel


@dataclass
class Asset(UvMesh):
    """A textured mesh in the solve's frame."""

    base_colour: Array
    normal_map: Array  # green is up, as in OpenGL and glTF
    occlusion: Array
    roughness: Array
    metal: Array
    height_map: Array  # 16 bits, with the middle level on the mesh
    height_range: float  # the length from its lowest level to its highest
    quads: int  # as in `Polygons`

    @property
    def packed_map(self) -> Array:
        """Occlusion, roughness and metal, in glTF's channels."""
        return np.dstack([self.occlusion, self.roughness, self.metal])


@dataclass
class Scan:
    """The closed mesh that is baked from, in the solve's frame."""

    vertices: Array
    faces: Array
    cell: float  # of the lattice that its shape was found on
    local_from_solve: Array  # to a frame in which its longest side is 1


def quantised_heights(heights: Array) -> tuple[Array, float]:
    """As 16-bit levels about the middle one; and the length that all the levels span."""
    span = 2 * float(np.abs(heights).max()) + 1e-9
    return (65535 * (heights / span + 0.5)).round().astype(np.uint16), span


def fitting_texture(area: float, footprint: float, largest: int) -> int:
    """The side of a map with about a texel for each pixel that photos have on a surface, or more."""
    side = math.sqrt(area / USUAL_COVERAGE) / footprint
    sides = sorted(TEXTURES.values())
    return min(largest, next((fitting for fitting in sides if fitting >= MIN_TEXEL_DENSITY * side), largest))


def build_asset(
    device: Device, scan: Scan, material: Material, shots: list[Shot], order: AssetOptions, meter: Meter
) -> tuple[Asset, dict[str, Any]]:
    """The asset, and figures about it for the report."""
    local_from_solve = scan.local_from_solve
    shots = [shot.moved(local_from_solve) for shot in shots]
    vertices = transform(local_from_solve, scan.vertices)

    def prepare_scan(vertices: Array) -> ScanSampler:
        return FullSurface(vertices, scan.faces, scan.cell * scale_of(local_from_solve)).sampler()

    with ThreadPoolExecutor(1) as pool:
        early = order.supplied and pool.submit(prepare_scan, vertices)  # beside decimating, it would add to the peak
        low_poly = make_low_poly(vertices, scan.faces, local_from_solve, order, meter.part(0, 0.3, ""))
        meter.part(0.3, 0.6, "baking normals and occlusion")
        sampler = early.result() if early else prepare_scan(vertices)
    mesh = low_poly.mesh
    full = sampler.surface
    source = EditedSurface(sampler, low_poly.edit, low_poly.patches) if low_poly.edit else sampler
    atlas = rasterise_atlas(mesh, source, order.size)
    del source, sampler, early
    views = prepare_views(device, full, shots, meter.part(0.6, 0.7, "baking colour"))
    del full, vertices  # they take about as much memory as baking does
    texel_size = math.sqrt(surface_area(mesh.vertices, mesh.faces) / len(atlas.points))
    colours, seen_share = bake(device, atlas, views, texel_size, meter.part(0.7, 0.9, "baking colour"))
    base_colour = atlas.to_map(as_bytes(colours))
    photo_psnr = check_against_photos(mesh, base_colour, spread_shots(shots, CHECKED_SHOTS))
    if material.is_solved:
        meter.part(0.9, 1, "taking the light out")
        paint, finish = repaint(device, atlas, colours, material)
        if low_poly.edit:  # the material's samples say nothing of a patch
            for values in (paint, finish):
                fill_unseen(values, atlas.points, atlas.on_scan)
        base_colour = atlas.to_map(paint)
    else:
        finish = np.broadcast_to(PLAIN_FINISH, (len(colours), 2))
    del colours

    facts = {
        "quads": low_poly.quads,
        "charts": int(component_labels(mesh.faces, len(mesh.vertices)).max() + 1),
        "atlas_coverage": round(float(np.abs(uv_areas(mesh.uvs, mesh.faces)).sum()), 3),
        "seen_share": round(seen_share, 3),
        "training_photo_psnr": round(photo_psnr, 2),
    }
    heights, height_range = quantised_heights(atlas.heights)
    asset = Asset(
        **vars(mesh.moved(np.linalg.inv(local_from_solve))),
        base_colour=base_colour,
        normal_map=atlas.to_map(atlas.tangent_normals),
        occlusion=atlas.to_map(atlas.ambient_occlusion),
        roughness=atlas.to_map(finish[:, 0]),
        metal=atlas.to_map(finish[:, 1]),
        height_map=atlas.to_map(heights),
        height_range=height_range / scale_of(local_from_solve),
        quads=low_poly.quads,
    )
    return asset, facts
