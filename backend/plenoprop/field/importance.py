"""Importance sampling: which tiles of the photos show the prop, so that most rays go there."""

import numpy as np
from scipy import ndimage

from plenoprop_kernels.tables import TILE

from ..geometry import Array, Camera, scale_of, transform
from ..layout.scene_layout import estimate_layout
from ..segment.hull import Hull
from .model import Field
from .ray_sampler import tile_counts


def tile_camera(camera: Camera) -> Camera:
    """With one pixel to a tile."""
    columns, rows = tile_counts(camera)
    padded = camera.lens.cropped(0, 0, TILE * columns, TILE * rows)
    return Camera(padded, camera.pose).resized(columns, rows)


def hull_tiles(hull: Hull, cameras: list[Camera]) -> Array:
    """For each tile, whether it or a neighbour shows the hull."""
    return np.concatenate(
        [ndimage.maximum_filter(hull.silhouette(tile_camera(camera)), 3).ravel() for camera in cameras]
    )


def prop_tiles(field: Field, cameras: list[Camera]) -> Array:
    """With no hull: for each tile, whether it or a neighbour shows the foreground, less the floor and walls."""
    point_maps = [field.hits(tile_camera(camera)) for camera in cameras]
    cloud = np.concatenate([point_map.reshape(-1, 3) for point_map in point_maps])
    stride = len(cloud) // 150_000 + 1
    field_cameras = [camera.moved(field.field_from_solve) for camera in cameras]
    layout = estimate_layout(field_cameras, cloud[np.isfinite(cloud[:, 0])][::stride], prop_only=False)
    margin = float(field.grid.voxel) * scale_of(layout.object_from_solve)
    tiles = []
    for point_map in point_maps:
        clear = layout.clear_of_supports(transform(layout.object_from_solve, point_map), margin)
        in_foreground = np.linalg.norm(point_map, axis=2) < 1
        tiles.append(ndimage.maximum_filter(clear & in_foreground, 3).ravel())
    return np.concatenate(tiles)
