"""Delaunay triangulation of a mask, from samples along its contours and on a grid inside it."""

import cv2
import numpy as np

from ..geometry import Array
from ..protocol.settings import CutoutSettings


def sample_contours(mask: Array, step: float) -> tuple[Array, Array]:
    """Pixels evenly along every contour, holes' too; and for each, the offset out to the mask's true edge."""
    pixels = [np.zeros((0, 2), np.int32)]
    chords = [np.zeros((0, 2))]
    for contour in cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        chain = contour[:, 0]
        arc_lengths = np.hypot(*np.diff(chain, axis=0, append=chain[:1]).T).cumsum()
        perimeter = arc_lengths[-1]
        if perimeter >= step:
            count = max(4, round(perimeter / step))
            chosen = np.searchsorted(arc_lengths, np.arange(count) * (perimeter / count), "right")
            pixels.append(chain[chosen])
            chords.append(chain[chosen - 2] - chain[(chosen + 2) % len(chain)])
    tangents = np.concatenate(chords)
    offsets = tangents[:, ::-1] * [0.49, -0.49] / np.abs(tangents).max(1, keepdims=True).clip(1)
    return np.concatenate(pixels), offsets


def sample_interior(mask: Array, corner: Array, step: int) -> Array:
    """Pixels away from the mask's edge. The grid is the whole picture's, where the mask is at `corner`."""
    left, top = (step // 2 - corner) % step
    window = step // 4 * 2 + 1
    eroded = cv2.erode(mask.view(np.uint8), np.ones((window, window)), borderValue=(0,))
    return np.argwhere(eroded[top::step, left::step])[:, ::-1] * step + [left, top]


def delaunay_corners(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Each triangle's three pixels."""
    extent = 30 * max(shape)  # Subdiv2D's three virtual vertices must be far away, or faces at the hull go missing
    subdivision = cv2.Subdiv2D((-extent, -extent, 2 * extent, 2 * extent))
    if len(pixels):
        subdivision.insert(pixels.astype(float).tolist())
    corners = np.reshape(subdivision.getTriangleList(), (-1, 3, 2)).astype(np.int32)
    return corners[((corners >= 0) & (corners < shape[::-1])).all((1, 2))]


def triangulate(mask: Array, corner: Array, settings: CutoutSettings) -> tuple[Array, Array]:
    """Positions in the mask's pixels, and the faces whose centroids are in the mask, all wound one way."""
    boundary, offsets = sample_contours(mask, settings.outline_step)
    interior = sample_interior(mask, corner, settings.grid_step)
    pixels = np.concatenate([interior, boundary])
    positions = pixels + 0.5
    positions[len(interior) :] += offsets

    vertex_ids = np.empty(mask.shape, np.int32)
    vertex_ids[pixels[:, 1], pixels[:, 0]] = np.arange(len(pixels))
    corners = delaunay_corners(pixels, mask.shape)
    faces = vertex_ids[corners[..., 1], corners[..., 0]]

    first_edges = corners[:, 1] - corners[:, 0]
    second_edges = corners[:, 2] - corners[:, 0]
    signed_areas = first_edges[:, 0] * second_edges[:, 1] - first_edges[:, 1] * second_edges[:, 0]  # doubled
    faces = np.where(signed_areas[:, None] < 0, faces, faces[:, ::-1])
    x, y = (corners.sum(1) / 3 + 0.5).astype(int).T
    return positions, faces[mask[y, x] & (signed_areas != 0)]
