"""Opens the checkpoints of svox2, the code of Plenoxels' authors (Fridovich-Keil et al. 2022)."""

import zipfile
from pathlib import Path

import numpy as np
import torch

from plenoprop_kernels.device import Device
from plenoprop_kernels.sparse import dilate, make_grid
from plenoprop_kernels.tables import LANES, RELU, STRIDE, Space, Voxel

from ..geometry import Array, frame_at
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Topic
from .grid import interpolate_onto
from .model import Field

SPHERICAL_HARMONICS = 1  # svox2's basis_type
NDC_MARGIN = 250  # pixels
SH_ROW_SHAPES = ((3,), (12,), (27,))  # three channels of degree 0, 1 or 2


def is_forward_facing(arrays: dict[str, Array]) -> bool:
    """Its box is then the unit cube of NDC, widened by a margin on photos of a whole number of pixels."""
    radius = np.broadcast_to(arrays.get("radius", 1.0), 3).astype(float)
    if radius[2] != 1 or radius[:2].min() <= 1 or np.any(arrays.get("center", 0)):
        return False
    sides = 2 * NDC_MARGIN / (radius[:2] - 1)
    return bool(np.allclose(sides, sides.round(), rtol=0, atol=0.02))


def read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            arrays = dict(stored)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise Refusal(
            f"{path} is not a whole .npz file of plain arrays. Give svox2's ckpt.npz, or a job folder."
        ) from error
    for name in ("links", "density_data", "sh_data"):
        if name not in arrays:
            raise Refusal(f"{path} has no {name}, so it is not svox2's ckpt.npz. Give that, or a job folder.")
    links = arrays["links"]
    density = arrays["density_data"]
    harmonics = arrays["sh_data"]
    basis = arrays.get("basis_type", SPHERICAL_HARMONICS)
    if basis != SPHERICAL_HARMONICS or harmonics.shape[1:] not in SH_ROW_SHAPES:
        raise Refusal(f"{path} does not hold spherical harmonics of degree 2 or less. Train it with sh_dim 9.")
    if links.ndim != 3 or min(links.shape) < 2 or links.max() >= len(harmonics) or density.size != len(harmonics):
        raise Refusal(f"{path} is damaged: its links do not fit its voxels. Save it again.")
    if is_forward_facing(arrays):
        raise Refusal(
            f"{path} is of a forward-facing scene, and does not hold the lens that its warp needs. "
            "Train its LLFF folder with `plenoprop train` instead."
        )
    return arrays


def open_checkpoint(device: Device, path: Path, scene_scale: float, meter: Meter) -> Field:
    """svox2 trains on a data set's poses times `scene_scale`. The field is given back in the data set's own frame."""
    arrays = read_arrays(path)
    if "background_data" in arrays:
        meter.caution(
            Topic.SKIPPED_INPUT,
            f"{path.name} has background layers, which are not read. Its foreground is rendered alone.",
        )
    radius = np.broadcast_to(arrays.get("radius", 1.0), 3).astype(float)
    centre = arrays.get("center", np.zeros(3))
    links = torch.from_numpy(arrays["links"]).to(device.torch)
    occupied = links >= 0
    rows = links[occupied].long()
    spacing = 2 * radius / links.shape
    voxel = float(spacing.min())
    # Values sit at the middles of svox2's cells. The field's unit is the longest radius.
    origin = (spacing / 2 - radius) / radius.max()
    grid, row_cells = make_grid(device, occupied, origin.tolist(), voxel / radius.max(), Space(), rule=RELU)
    density = torch.from_numpy(arrays["density_data"]).to(device.torch)[rows].float()
    harmonics = torch.from_numpy(arrays["sh_data"]).to(device.torch)[rows].float()
    grid.density[row_cells[1:]] = density.flatten() * (STRIDE * voxel)
    for channel, coefficients in enumerate(harmonics.chunk(3, 1)):
        grid.colours[1:, Voxel.SH_DC + channel] = coefficients[:, 0]
        grid.colours[1:, channel * LANES : channel * LANES + coefficients.shape[1] - 1] = coefficients[:, 1:]
    if spacing.max() > 1.0001 * voxel:  # our voxels are cubes
        axes = [
            torch.arange(0, size - 1 + 1e-3, voxel / step, device=device.torch)
            for size, step in zip(links.shape, spacing, strict=True)
        ]
        grid, row_cells = interpolate_onto(device, grid, dilate(occupied), axes, float(grid.voxel))
    field_from_solve = frame_at(centre / scene_scale, scene_scale / radius.max())
    return Field(device, grid, row_cells, field_from_solve, near=0.0, gains={})
