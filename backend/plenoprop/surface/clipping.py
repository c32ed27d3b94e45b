"""Cuts the prop free of what it rests against, and of all beyond its region."""

import numpy as np

from ..geometry import Array
from ..layout.scene_layout import SceneLayout
from ..layout.supports import Support
from .volume import Lattice, Volume

BUMPS = 1.8  # clearances, that the highest bumps of a support reach


def heights(lattice: Lattice, support: Support) -> Array:
    return lattice.along(support.normal, -float(support.point @ support.normal))


def clearance(support: Support, cell: float) -> float:
    """The height under which a support's own bumps cannot be told from the prop."""
    return cell + 2 * support.roughness


def cut_height(support: Support, voxel: float) -> float:
    return BUMPS * clearance(support, voxel)


def outside_region(lattice: Lattice, frame_from_box: Array) -> Array:
    """How far each point is beyond the nearest side of a box; negative inside it."""
    box_from_frame, halves = np.linalg.inv(frame_from_box), np.linalg.norm(frame_from_box[:3, :3], axis=0)
    x, y, z = (
        (np.abs(lattice.along(row[:3], row[3])) - 1) * np.float32(half)
        for row, half in zip(box_from_frame[:3], halves, strict=True)
    )
    return np.maximum(np.maximum(x, y), z)


def outside_cuts(lattice: Lattice, supports: list[Support], region: Array | None, voxel: float) -> Array:
    """The signed distance to the space that is clear of the supports, and in the region."""
    beyond = np.full(lattice.shape, -np.inf, np.float32) if region is None else outside_region(lattice, region)
    for support in supports:
        np.maximum(beyond, np.float32(cut_height(support, voxel)) - heights(lattice, support), out=beyond)
    return beyond


def grounded(volume: Volume, layout: SceneLayout, region: Array | None, voxel: float, band: float) -> Volume:
    """The prop is carried straight down from where it was cut, through the floor's bumps, to a flat base."""
    lattice, floor = volume.lattice, layout.floor
    # The cut's own edge is rounded, so the outline is taken from a little above it.
    layer = int((floor.point[2] + cut_height(floor, voxel) - lattice.low[2]) / lattice.cell) + 3 if floor else 0

    def fill(first: Array, last: Array) -> Array:
        part, values = lattice.part(first, last), volume.read(first, last)
        if floor and first[2] < layer < lattice.shape[2]:
            values[..., : layer - first[2]] = volume.read(np.append(first[:2], layer), np.append(last[:2], layer + 1))
            values = np.maximum(values, heights(part, floor) / np.float32(-band))
        return values if region is None else np.maximum(values, outside_region(part, region) / np.float32(band))

    return Volume.build(lattice, fill)
