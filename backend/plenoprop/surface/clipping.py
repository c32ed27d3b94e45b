"""Clips the prop's TSDF by the planes of its supports and by its region, as an intersection of signed distances."""

from collections.abc import Callable

import numpy as np

from ..geometry import Array
from ..lattice import Lattice
from ..layout.scene_layout import SceneLayout
from ..layout.supports import Support
from .volume import Volume

BUMP_HEIGHT = 1.8  # clearances, that the highest bumps of a support reach
FOOTPRINT_RISE = 3  # cells above the cut at which the footprint is taken, since the cut's edge is rounded


def heights(lattice: Lattice, support: Support) -> Array:
    return lattice.along(support.normal, -float(support.point @ support.normal))


def clearance(support: Support, cell: float) -> float:
    """The height under which a support's bumps cannot be told from the prop."""
    return cell + 2 * support.roughness


def cut_height(support: Support, voxel_size: float) -> float:
    return BUMP_HEIGHT * clearance(support, voxel_size)


def box_distance(lattice: Lattice, frame_from_box: Array) -> Array:
    """How far each point is beyond the nearest side of a box; negative inside it."""
    box_from_frame = np.linalg.inv(frame_from_box)
    half_sides = np.linalg.norm(frame_from_box[:3, :3], axis=0)
    x, y, z = (
        (np.abs(lattice.along(row[:3], row[3])) - 1) * np.float32(half_side)
        for row, half_side in zip(box_from_frame[:3], half_sides, strict=True)
    )
    return np.maximum(np.maximum(x, y), z)


def clip_distance(lattice: Lattice, supports: list[Support], region: Array | None, voxel_size: float) -> Array:
    """The signed distance to the space that is clear of the supports, and in the region."""
    distances = np.full(lattice.shape, -np.inf, np.float32) if region is None else box_distance(lattice, region)
    for support in supports:
        below_cut = np.float32(cut_height(support, voxel_size)) - heights(lattice, support)
        np.maximum(distances, below_cut, out=distances)
    return distances


def extrude_to_floor(
    volume: Volume,
    layout: SceneLayout,
    region: Array | None,
    confines: Callable[[Lattice], Array],
    voxel_size: float,
    truncation: float,
) -> Volume:
    """The prop is carried straight down from where it was cut, through the floor's bumps, to a flat base.

    The base stays within the signed distance `confines`, and the result is clipped to the region.
    """
    lattice = volume.lattice
    floor = layout.floor
    footprint_layer = 0
    if floor:
        cut_z = floor.point[2] + cut_height(floor, voxel_size)
        footprint_layer = int((cut_z - lattice.low[2]) / lattice.cell) + FOOTPRINT_RISE

    def fill(first: Array, last: Array) -> Array:
        chunk = lattice.part(first, last)
        values = volume.read(first, last)
        if floor and first[2] < footprint_layer < lattice.shape[2]:
            footprint = volume.read(np.append(first[:2], footprint_layer), np.append(last[:2], footprint_layer + 1))
            base = np.maximum(footprint, confines(chunk) / np.float32(truncation))
            below = slice(footprint_layer - first[2])
            values[..., below] = base[..., below]
            values = np.maximum(values, heights(chunk, floor) / np.float32(-truncation))
        if region is not None:
            values = np.maximum(values, box_distance(chunk, region) / np.float32(truncation))
        return values

    return Volume.build(lattice, fill)
