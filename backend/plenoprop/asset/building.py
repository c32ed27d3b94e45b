"""The asset stage: decimate, unwrap, bake, and hold the result against the photos."""

from dataclasses import dataclass, replace

import numpy as np

from plenoprop_kernels.device import Device

from ..capture.photos import decode
from ..geometry import Array, fit_within, frame_at, scale_of, spread_out, transform
from ..progress import Meter
from ..protocol.errors import JobError
from ..surface.extraction import Surface
from .baking import Mesh, Shot, bake
from .casting import Caster
from .simplify import simplify
from .unwrap import unwrap

TEXTURE_SIZES = {"draft": 1024, "standard": 2048, "high": 4096}
MOST_SHOTS = 150
CHECKED_SHOTS, CHECK_PIXELS = 8, 400
WORST_PSNR = 12.0


@dataclass
class Asset:
    """A textured mesh in the solve's frame."""

    mesh: Mesh
    texture: Array


def spread_shots(shots: list[Shot], count: int) -> list[Shot]:
    return [shots[number] for number in spread_out(np.array([shot.camera.position for shot in shots]), count)]


def likeness(mesh: Mesh, texture: Array, shots: list[Shot]) -> float:
    """PSNR of the textured mesh against the photos, where it covers them."""
    caster, errors, size = Caster(mesh.vertices, mesh.faces), [], len(texture)
    for shot in spread_shots(shots, CHECKED_SHOTS):
        hits = caster.look(shot.camera.resized(*fit_within(shot.photo.size, CHECK_PIXELS)))
        u, v = (hits.blend(mesh.uvs) * size).astype(int).clip(0, size - 1).T
        wanted = decode(shot.photo, CHECK_PIXELS).reshape(-1, 4)[hits.hit, :3]
        errors.append((np.minimum(texture[size - 1 - v, u] * np.array(shot.gain), 255) - wanted) / 255)
    error = np.concatenate(errors)
    return float(-10 * np.log10(np.mean(error**2) + 1e-10)) if len(error) else 0.0


def build_asset(
    device: Device, surface: Surface, shots: list[Shot], triangles: int, size: int, meter: Meter
) -> tuple[Asset, dict[str, float]]:
    """The asset, and figures about it for the report."""
    # A data set may sit far from its origin, where float32 is too coarse.
    local_from_solve = frame_at(surface.vertices.mean(0), 1 / np.ptp(surface.vertices, axis=0).max())
    shots = [replace(shot, camera=shot.camera.moved(local_from_solve)) for shot in spread_shots(shots, MOST_SHOTS)]
    meter.part(0, 0.1, "decimating")
    vertices, cell = transform(local_from_solve, surface.vertices), surface.cell * scale_of(local_from_solve)
    light = simplify(vertices, surface.faces, triangles, cell)
    meter.part(0.1, 0.3, "unwrapping")
    sources, faces, uvs = unwrap(light, size)
    mesh = Mesh(np.array(light.vertices[sources]), np.array(light.vertex_normals[sources]), faces, uvs)
    texture, seen_share = bake(device, mesh, shots, size, meter.part(0.3, 0.95, "texturing"))
    psnr = likeness(mesh, texture, shots)
    if psnr < WORST_PSNR:
        raise JobError(f"The textured prop does not look like the photos ({psnr:.1f} dB). Check their poses and masks.")
    mesh.vertices = transform(np.linalg.inv(local_from_solve), mesh.vertices)
    return Asset(mesh, texture), {"seen_share": round(seen_share, 3), "training_photo_psnr": round(psnr, 2)}
