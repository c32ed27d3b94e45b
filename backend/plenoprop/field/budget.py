"""The memory budget: fits the photos and the voxels to the memory, before any is allocated."""

from dataclasses import dataclass

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import Voxel

from ..capture.photos import Photo
from ..protocol.errors import Refusal

GIGABYTE = 1e9
FREE_SHARE = 0.7  # of the free memory, where the settings give no limit
MIN_SPARE_BYTES = 0.2e9
PHOTO_SHARE = 0.4  # of the spare memory
PIXEL_BYTES = 4.2
VOXEL_BYTES = 2 * 4 * Voxel.COLUMNS + 80  # its values and their gradient; then indices, and its part of a checkpoint
POINT_BYTES = 12  # a lattice point's link and density, and masks while resampling
MAX_LATTICE_POINTS = 2e9  # what a 32-bit index reaches


def _total_bytes(device: Device, gigabytes: float) -> float:
    return gigabytes * GIGABYTE if gigabytes else FREE_SHARE * device.free_memory()


@dataclass
class Budget:
    total: float  # bytes
    spare: float  # of those, what is left for photos, voxels and cells

    @classmethod
    def for_training(cls, device: Device, gigabytes: float) -> "Budget":
        total = _total_bytes(device, gigabytes)
        needed = device.reserved_bytes + MIN_SPARE_BYTES
        if total < needed:
            raise Refusal(
                f"Training needs {needed / GIGABYTE:.2f} GB of memory or more, and may use {total / GIGABYTE:.2f}. "
                "Raise the memory setting, or close other programs."
            )
        return cls(total, total - device.reserved_bytes)

    @classmethod
    def after_training(cls, device: Device, gigabytes: float) -> "Budget":
        """For a stage after training, which is not refused: it needs less, and the work so far would be wasted."""
        total = _total_bytes(device, gigabytes)
        return cls(total, max(total - device.reserved_bytes, MIN_SPARE_BYTES))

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
        def bytes_of(photo: Photo) -> float:
            width, height = photo.size
            scale = min(1, longest / max(width, height))
            return PIXEL_BYTES * width * height * scale**2

        return sum(map(bytes_of, photos))

    def min_voxel_ratio(self, voxels: float, lattice_points: float, used_bytes: float) -> float:
        """The least share of its size that a voxel can shrink to, in a grid of so many voxels and lattice points."""
        grid_bytes = voxels * VOXEL_BYTES + lattice_points * POINT_BYTES
        growth = min((self.spare - used_bytes) / grid_bytes, MAX_LATTICE_POINTS / lattice_points)
        return float(growth ** (-1 / 3))
