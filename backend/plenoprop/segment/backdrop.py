"""A smooth backdrop that stood still while the prop turned. It has no features for the poses stage to notice."""

import numpy as np

from ..capture.model import Solve
from ..geometry import Array
from .hull import Hull

FEWEST_ROOM_POINTS = 10  # that half of the photos show, where the room is fixed to the prop
ROOM_CELLS = 4  # beyond the hull
RIM = 6  # pixels of a thumbnail
APART_COSINE = np.cos(np.radians(60))
LEAST_SHADING = 4.0  # levels: a field can hold a backdrop with less, however it moves
STILL_CORRELATION = 0.97


def shows_room(solve: Solve, hull: Hull) -> bool:
    in_room = ~hull.holds(solve.points, ROOM_CELLS)
    counts = [in_room[shown].sum() for shown in solve.track_ids.values()]
    return bool(counts and np.median(counts) >= FEWEST_ROOM_POINTS)


def backdrop_is_still(solve: Solve, thumbnails: dict[str, Array], hull: Hull) -> bool:
    """Whether most photos' rims have shading, and share it with a photo from another side of the prop."""
    pictures = np.array([thumbnails[name].mean(2) for name in solve.cameras])
    on_rim = np.ones(pictures.shape[1:], bool)
    on_rim[RIM:-RIM, RIM:-RIM] = False
    rims = pictures[:, on_rim] - pictures[:, on_rim].mean(1, keepdims=True)
    rims /= np.maximum(rims.std(1, keepdims=True), LEAST_SHADING)
    axes = np.array([camera.pose[:3, 2] for camera in solve.cameras.values()])
    correlations = np.where(axes @ axes.T < APART_COSINE, rims @ rims.T / rims.shape[1], 0)
    return bool(np.median(correlations.max(1)) > STILL_CORRELATION) and not shows_room(solve, hull)
