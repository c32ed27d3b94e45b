"""Cameras and pictures as the kernels' tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels import tables
from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import Views

from .geometry import Array, Camera


def near_distance(share: float, distance: Any) -> Any:
    """Where rays start, from a camera so far from the origin. A close-up skips next to nothing of the unit sphere."""
    to_sphere = (distance - 1).clip(min=0.05)
    return (share * distance).clip(max=to_sphere)


def camera_row(camera: Camera, near: float = 0.0) -> Array:
    """Its rays start at the share `near` of the way to the origin."""
    lens = camera.lens
    columns = tables.Camera
    row = np.zeros(columns.COLUMNS, np.float32)
    row[columns.RIGHT : columns.POSITION + 3] = camera.pose[:3].T.ravel()
    row[columns.FX : columns.CY + 1] = lens.fx, lens.fy, lens.cx, lens.cy
    row[columns.K1 : columns.P2 + 1] = lens.k1, lens.k2, lens.k3, lens.k4, lens.p1, lens.p2
    row[[columns.WIDTH, columns.HEIGHT]] = lens.width, lens.height
    row[columns.NEAR] = near_distance(near, np.linalg.norm(camera.position))
    row[columns.REACH] = lens.reach
    row[columns.FISHEYE] = lens.fisheye
    return row


def to_device(device: Device, array: Array) -> Tensor:
    return torch.from_numpy(array).to(device.torch)


def packed(picture: Array) -> Tensor:
    """RGBA bytes, as one integer to a pixel."""
    return torch.from_numpy(picture.view(np.int32))


def make_views(
    device: Device, cameras: list[Camera], pictures: Iterable[Tensor], dtype: torch.dtype, near: float = 0.0
) -> Views:
    starts = np.cumsum([0, *(camera.lens.width * camera.lens.height for camera in cameras)], dtype=np.int64)
    pixels = device.zeros(int(starts[-1]), dtype=dtype)
    for number, picture in enumerate(pictures):
        pixels[starts[number] : starts[number + 1]] = picture.flatten()
    rows = np.stack([camera_row(camera, near) for camera in cameras])
    return Views(torch.from_numpy(rows).to(device.torch), torch.from_numpy(starts).to(device.torch), pixels)
