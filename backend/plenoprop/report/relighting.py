"""The asset's material under a studio's light: two lamps and a plain sky, which go round with the camera."""

import torch

from .. import srgb
from ..asset.viewing import FILL_LIGHT, KEY_LIGHT, MeshRender
from ..geometry import Array, Camera
from ..material.microfacets import DIELECTRIC_F0, distribution, dot, masking, normalised, schlick

LAMPS = (KEY_LIGHT, 0.75), (FILL_LIGHT, 0.25)
LAMP_ALPHA = 0.08  # their size, as a roughness that adds to the material's
SKY = 0.12, 0.7  # its radiance below and above


def relit(view: MeshRender, camera: Camera) -> Array:
    """In sRGB, as from far away."""
    assert view.packed is not None
    normals = torch.from_numpy(view.normals @ camera.pose[:3, :3]).T
    colours = torch.from_numpy(srgb.to_linear(view.textured)).T
    occlusion, roughness, metal = torch.from_numpy(view.packed).T
    to_camera = normals.new_tensor([[0], [0], [-1]])
    view_cosines = dot(normals, to_camera).clamp(0.02, 1)
    f0 = DIELECTRIC_F0 + metal * (colours - DIELECTRIC_F0)
    paint = (1 - metal) * colours

    def sky(directions: torch.Tensor, softness: torch.Tensor | float) -> torch.Tensor:
        below, above = SKY
        return occlusion * (below + (above - below) * (directions[1] / -softness).sigmoid())

    fresnel = f0 + (1 - f0) * schlick(view_cosines) * (1 - roughness)
    radiance = paint * sky(normals, 0.5) + fresnel * sky(2 * view_cosines * normals - to_camera, roughness / 2 + 0.01)
    alpha = (roughness**4 + LAMP_ALPHA**2).sqrt().clamp(max=1)
    for direction, strength in LAMPS:
        to_lamp = normals.new_tensor(direction)[:, None]
        cosines = dot(normals, to_lamp).clamp(min=0)
        lobe = distribution(dot(normals, normalised(to_lamp + to_camera)), alpha) * masking(
            cosines, view_cosines, alpha
        )
        radiance += strength * cosines * (paint + torch.pi * f0 * lobe)
    return srgb.from_linear(radiance.T.clamp(0, 1).numpy())
