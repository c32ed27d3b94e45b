"""Fits the photos and the voxels to the memory, before any is taken."""

from dataclasses import dataclass

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import Voxel

from ..capture.photos import Photo
from ..protocol.errors import Refusal

GIGABYTE = 1e9
FREE_SHARE = 0.7
LEAST_SPARE = 0.2e9
PHOTO_SHARE = 0.4
VOXEL_BYTES = 2 * 4 * Voxel.COLUMNS + 80  # its values and their gradient; then indices, and its part of a checkpoint
POINT_BYTES = 12  # a lattice point's link and density, and masks while resampling
MOST_POINTS = 2e9  # what a 32-bit index reaches


@dataclass
class Budget:
    total: float  # bytes
    spare: float  # of those, what is left for photos, voxels and cells

    @classmethod
    def of(cls, device: Device, gigabytes: float) -> "Budget":
        total = gigabytes * GIGABYTE or FREE_SHARE * device.free_memory()
        least = device.reserved_bytes + LEAST_SPARE
        if total < least:
            raise Refusal(
                f"Training needs {least / GIGABYTE:.2f} GB of memory or more, and may use {total / GIGABYTE:.2f}. "
                "Raise the memory setting, or close other programs."
            )
        return cls(total, total - device.reserved_bytes)

    @classmethod
    def beside_field(cls, device: Device, gigabytes: float) -> "Budget":
        """For a stage after training, which is not refused: it needs less, and the work so far would be wasted."""
        total = gigabytes * GIGABYTE or FREE_SHARE * device.free_memory()
        return cls(total, max(total - device.reserved_bytes, LEAST_SPARE))

    def as_limit(self) -> dict[str, float]:
        """The fact by which a result says that more memory would make it finer."""
        return {"memory_limit": round(self.total / GIGABYTE, 3)}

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
