"""Which parts of the photos show the prop, so that most rays go there."""

import numpy as np
from scipy import ndimage

from plenoprop_kernels.tables import TILE

from ..geometry import Array, Camera, scale_of, transform
from ..layout.scene_layout import refine_layout
from .model import Field
from .ray_sampler import tile_counts


def tile_camera(camera: Camera) -> Camera:
    """With one pixel to a tile."""
    across, down = tile_counts(camera)
    return Camera(camera.lens.cropped(0, 0, TILE * across, TILE * down), camera.pose).resized(across, down)


def prop_tiles(field: Field, cameras: list[Camera]) -> Array:
    """For each tile, whether it or a neighbour shows the foreground, less the floor and walls."""
    hits = [field.hits(tile_camera(camera)) for camera in cameras]
    cloud = np.concatenate([picture.reshape(-1, 3) for picture in hits])
    placed = [camera.moved(field.field_from_solve) for camera in cameras]
    layout = refine_layout(placed, cloud[np.isfinite(cloud[:, 0])][:: len(cloud) // 150_000 + 1], prop_only=False)
    margin = float(field.grid.voxel) * scale_of(layout.object_from_solve)
    tiles = []
    for picture in hits:
        clear = layout.clear_of_supports(transform(layout.object_from_solve, picture), margin)
        tiles.append(ndimage.maximum_filter(clear & (np.linalg.norm(picture, axis=2) < 1), 3).ravel())
    return np.concatenate(tiles)
