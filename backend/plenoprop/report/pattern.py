"""A figure for detail that needs no truth: the correlation of the asset's fine pattern with the photos'.

Tiles of the asset are rendered at a photo's full resolution, and both are high-passed. Each tile may slide a little,
so that what is judged is the asset, and not the photo's pose.
"""

from dataclasses import replace

import cv2
import numpy as np

from ..asset.viewing import Viewer, as_picture
from ..capture.model import Shot
from ..capture.photos import decode, in_threads
from ..geometry import Array, Camera, farthest_point_sample, unit

TILE = 48  # pixels
TILES = 32  # in a photo
MIN_COSINE = 0.6  # between the view and the surface at a tile
MIN_COVER = 0.98  # of a tile, by the asset
HIGH_PASS_SIGMA = 2.0  # pixels
SLIDE = 0.002  # of the photo's longer side
MIN_SLIDE = 2  # pixels


def facing_pixels(viewer: Viewer, camera: Camera) -> Array:
    """Where the photo shows the vertices that face it."""
    mesh = viewer.mesh
    facing = np.einsum("nd,nd->n", unit(camera.position - mesh.vertices), mesh.normals) > MIN_COSINE
    pixels, depths = camera.project(mesh.vertices[facing])
    return pixels[camera.in_frustum(pixels, depths)]


def fine_pattern(colours: Array) -> Array:
    grey = colours.mean(2, dtype=np.float32)
    return grey - cv2.GaussianBlur(grey, (0, 0), HIGH_PASS_SIGMA)


def tile_matches(viewer: Viewer, shot: Shot) -> list[tuple[float, float]]:
    """For each tile, its correlation, and the photo's contrast there."""
    slide = max(MIN_SLIDE, round(SLIDE * max(shot.photo.size)))
    corners = (facing_pixels(viewer, shot.camera) - TILE / 2).astype(int)
    corners = corners[((corners >= slide) & (corners + TILE + slide <= shot.photo.size)).all(1)]
    if not len(corners):
        return []
    photo = decode(shot.photo)[..., :3]
    matches = []
    for left, top in corners[farthest_point_sample(corners, TILES)].tolist():
        view = viewer.render(replace(shot.camera, lens=shot.camera.lens.cropped(left, top, TILE, TILE)))
        if view.covered.mean() >= MIN_COVER:
            observed = photo[top - slide : top + TILE + slide, left - slide : left + TILE + slide]
            rendered = fine_pattern(as_picture(view.covered, view.textured, view.textured.mean(0)))
            pattern = fine_pattern(observed)
            correlation = cv2.matchTemplate(pattern, rendered, cv2.TM_CCORR_NORMED).max()
            matches.append((float(correlation), float(pattern.std())))
    return matches


def pattern_match(viewer: Viewer, shots: list[Shot]) -> float | None:
    """From 0 to 1, with tiles counted by their contrast. None if the prop fills no tile, or has no pattern at all."""
    matches = [match for matches in in_threads(lambda shot: tile_matches(viewer, shot), shots, 4) for match in matches]
    correlations, contrasts = np.reshape(matches, (-1, 2)).T
    return round(float(np.average(correlations, weights=contrasts)), 3) if contrasts.any() else None
