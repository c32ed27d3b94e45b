"""Camera paths for rendering: an orbit or a spiral, round the prop or before a forward-facing scene."""

import numpy as np

from ..geometry import Array, Camera, Lens, fit_within, look_at

MAX_FRAME_PIXELS = 960  # along the longer side
MAX_AZIMUTH_GAP = np.radians(90)  # a wider one between the photos leaves that side open
FORWARD_FOCUS_DEPTH = 2.2  # in near distances
DEFAULT_CAMERA = Camera(Lens(800, 800, 1100, 1100, 400, 400), look_at(np.array([2.4, 0, 1.2]), np.zeros(3)))


def inward_facing_path(eyes: Array, angles: Array, spiral: bool) -> list[Array]:
    """At the photos' median distance. Where they leave a side open, it swings to and fro."""
    photo_elevations = np.arctan2(eyes[:, 2], np.hypot(eyes[:, 0], eyes[:, 1]))
    if len(eyes) > 1:
        low, middle, high = np.quantile(photo_elevations, [0.1, 0.5, 0.9])
    else:
        low, middle, high = photo_elevations + np.array([-0.4, 0, 0.4])
    elevations = low + (high - low) * (1 - np.cos(angles)) / 2 if spiral else np.full(len(angles), middle)

    azimuths = 2 * angles if spiral else angles
    photo_azimuths = np.sort(np.arctan2(eyes[:, 1], eyes[:, 0]))
    gaps = np.diff(photo_azimuths, append=photo_azimuths[0] + 2 * np.pi)
    if len(eyes) > 1 and gaps.max() > MAX_AZIMUTH_GAP:
        opposite_gap = photo_azimuths[gaps.argmax()] + gaps.max() / 2 + np.pi
        amplitude = 0.4 * (2 * np.pi - gaps.max())
        azimuths = opposite_gap + amplitude * np.sin(azimuths)

    directions = np.stack(
        [np.cos(elevations) * np.cos(azimuths), np.cos(elevations) * np.sin(azimuths), np.sin(elevations)], 1
    )
    radius = np.median(np.linalg.norm(eyes, axis=1))
    return [look_at(eye, np.zeros(3)) for eye in directions * radius]


def forward_facing_path(eyes: Array, angles: Array, spiral: bool) -> list[Array]:
    """An ellipse among the photos' positions. A spiral goes round twice, while it moves in and out."""
    radius_x, radius_y, _ = 0.8 * np.quantile(np.abs(eyes), 0.9, axis=0)
    ellipse_angles = 2 * angles if spiral else angles
    dolly = min(radius_x, radius_y, 0.3) if spiral else 0.0
    x = radius_x * np.cos(ellipse_angles)
    y = radius_y * np.sin(ellipse_angles)
    z = dolly * (1 - np.cos(angles)) / 2
    target = np.array([0, 0, FORWARD_FOCUS_DEPTH])
    return [look_at(eye, target, up=(0, -1, 0)) for eye in np.stack([x, y, z], 1)]


def orbit(cameras: list[Camera], field_from_solve: Array, forward: bool, frames: int, spiral: bool) -> list[Camera]:
    """A closed path, with the first photo's lens. Without photos, it goes round the field's unit sphere."""
    field_cameras = [camera.moved(field_from_solve) for camera in cameras] or [DEFAULT_CAMERA]
    lens = field_cameras[0].lens.pinhole()
    lens = lens.resized(*fit_within((lens.width, lens.height), MAX_FRAME_PIXELS))
    eyes = np.array([camera.position for camera in field_cameras])
    angles = np.arange(frames) * 2 * np.pi / frames
    path = forward_facing_path if forward else inward_facing_path
    solve_from_field = np.linalg.inv(field_from_solve)
    return [Camera(lens, pose).moved(solve_from_field) for pose in path(eyes, angles, spiral)]
