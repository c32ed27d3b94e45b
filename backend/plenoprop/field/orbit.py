"""Cameras on a path round the prop."""

from dataclasses import replace

import numpy as np

from ..geometry import Array, Camera, Lens, fit_within, look_at

LONGEST = 960
OPEN_SIDE = np.radians(90)
FORWARD_FOCUS = 2.2  # in near distances
WITHOUT_PHOTOS = Camera(Lens(800, 800, 1100, 1100, 400, 400), look_at(np.array([2.4, 0, 1.2]), np.zeros(3)))


def round_the_prop(eyes: Array, turns: Array, spiral: bool) -> list[Array]:
    """At the photos' usual distance. Where they leave a side open, it swings to and fro."""
    bearings, rises = np.sort(np.arctan2(eyes[:, 1], eyes[:, 0])), np.arctan2(eyes[:, 2], np.hypot(*eyes[:, :2].T))
    low, middle, high = np.quantile(rises, [0.1, 0.5, 0.9]) if len(eyes) > 1 else rises + np.array([-0.4, 0, 0.4])
    rise = low + (high - low) * (1 - np.cos(turns)) / 2 if spiral else np.full(len(turns), middle)
    turns, skip_grid = turns * (2 if spiral else 1), np.diff(bearings, append=bearings[0] + 2 * np.pi)
    if len(eyes) > 1 and skip_grid.max() > OPEN_SIDE:
        turns = (
            bearings[skip_grid.argmax()]
            + skip_grid.max() / 2
            + np.pi
            + 0.4 * (2 * np.pi - skip_grid.max()) * np.sin(turns)
        )
    away = np.stack([np.cos(rise) * np.cos(turns), np.cos(rise) * np.sin(turns), np.sin(rise)], 1)
    return [look_at(eye, np.zeros(3)) for eye in away * np.median(np.linalg.norm(eyes, axis=1))]


def before_the_scene(eyes: Array, turns: Array, spiral: bool) -> list[Array]:
    """Among the photos' own positions. A spiral goes round twice, while it moves in and out."""
    x, y, _ = 0.8 * np.quantile(np.abs(eyes), 0.9, axis=0)
    laps = turns * (2 if spiral else 1)
    path = np.stack([x * np.cos(laps), y * np.sin(laps), spiral * min(x, y, 0.3) * (1 - np.cos(turns)) / 2], 1)
    return [look_at(eye, np.array([0, 0, FORWARD_FOCUS]), up=(0, -1, 0)) for eye in path]


def orbit(cameras: list[Camera], field_from_solve: Array, forward: bool, frames: int, spiral: bool) -> list[Camera]:
    """A closed path, with the first photo's lens. Without photos, it goes round the field's unit sphere."""
    placed = [camera.moved(field_from_solve) for camera in cameras] or [WITHOUT_PHOTOS]
    lens = replace(placed[0].lens, k1=0, k2=0, k3=0, p1=0, p2=0)
    lens = lens.resized(*fit_within((lens.width, lens.height), LONGEST))
    eyes, turns = np.array([camera.position for camera in placed]), np.arange(frames) * 2 * np.pi / frames
    poses = (before_the_scene if forward else round_the_prop)(eyes, turns, spiral)
    return [Camera(lens, pose).moved(np.linalg.inv(field_from_solve)) for pose in poses]
