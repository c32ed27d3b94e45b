"""Fits the photos and the voxels to the memory, before any is taken."""

from dataclasses import dataclass

import psutil
import torch

from plenoprop_kernels.device import Device
from plenoprop_kernels.layout import Voxel

from ..capture.photos import Photo
from ..protocol.errors import Refusal

GIGABYTE = 1e9
FREE_SHARE = 0.7
RESERVE = {"cpu": 0.75e9, "cuda": 1.3e9}  # libraries, compiled code and rays in flight
LEAST_SPARE = 0.2e9
PHOTO_SHARE = 0.4
VOXEL_BYTES = 2 * 4 * Voxel.COLUMNS + 80  # its values and their gradient; then indices, and its part of a checkpoint
POINT_BYTES = 12  # a lattice point's link and density, and masks while resampling
MOST_POINTS = 2e9  # what a 32-bit index reaches


@dataclass
class Budget:
    spare: float  # bytes

    @classmethod
    def of(cls, device: Device, gigabytes: float) -> "Budget":
        kind = device.torch.type
        free = psutil.virtual_memory().available if kind == "cpu" else torch.cuda.mem_get_info()[0]
        total, least = gigabytes * GIGABYTE or FREE_SHARE * free, RESERVE[kind] + LEAST_SPARE
        if total < least:
            raise Refusal(
                f"Training needs {least / GIGABYTE:.2f} GB of memory or more, and may use {total / GIGABYTE:.2f}. "
                "Raise the memory setting, or close other programs."
            )
        return cls(total - RESERVE[kind])

    def photo_size(self, photos: list[Photo], longest: int) -> int:
        """The longest side at which the photos fit in their share."""
        while self.photo_bytes(photos, longest) > PHOTO_SHARE * self.spare:
            longest = int(0.95 * longest)
        return longest

    @staticmethod
    def photo_bytes(photos: list[Photo], longest: int) -> float:
        return sum(4.2 * photo.size[0] * photo.size[1] * min(1, longest / max(photo.size)) ** 2 for photo in photos)

    def finest_ratio(self, voxels: float, points: float, taken: float) -> float:
        """The least share of its size that a voxel can shrink to, in a grid of so many voxels and lattice points."""
        growth = min((self.spare - taken) / (voxels * VOXEL_BYTES + points * POINT_BYTES), MOST_POINTS / points)
        return float(growth ** (-1 / 3))
