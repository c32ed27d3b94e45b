"""The solved light as a Radiance picture, mapped as Blender's world textures are."""

from pathlib import Path

import cv2
import numpy as np

from ..geometry import Array
from ..material.light import map_directions, map_positions
from ..material.microfacets import normalised


def write_light(path: Path, light: Array, local_from_world: Array) -> None:
    """Blender has +X in the middle of the picture, and its azimuth runs the other way."""
    rows, columns = light.shape[:2]
    directions = map_directions(rows)[0]
    local_from_picture = directions.new_tensor(local_from_world[:3, :3] * [-1, 1, 1])
    x, y = (
        position.view(rows, columns).numpy() for position in map_positions(normalised(local_from_picture @ directions))
    )
    y = (y * rows - 0.5).clip(0, rows - 1)
    picture = cv2.remap(np.ascontiguousarray(light), x * columns - 0.5, y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    path.write_bytes(cv2.imencode(".hdr", picture[..., ::-1])[1].tobytes())
