"""Cameras on a path round the prop."""

from dataclasses import replace

import numpy as np

from ..geometry import Array, Camera, fit_within, look_at

FRAMES, LONGEST = 60, 960
OPEN_SIDE = np.radians(90)


def orbit(cameras: list[Camera], field_from_solve: Array) -> list[Camera]:
    """A circle at the photos' usual height and distance. Where they leave a side open, it swings to and fro."""
    x, y, z = np.array([camera.moved(field_from_solve).position for camera in cameras]).T
    bearings, turns = np.sort(np.arctan2(y, x)), np.arange(FRAMES) * 2 * np.pi / FRAMES
    gaps = np.diff(bearings, append=bearings[0] + 2 * np.pi)
    if gaps.max() > OPEN_SIDE:
        turns = bearings[gaps.argmax()] + gaps.max() / 2 + np.pi + 0.4 * (2 * np.pi - gaps.max()) * np.sin(turns)
    lens = cameras[0].lens
    lens = replace(lens, k1=0, k2=0, k3=0, p1=0, p2=0).resized(*fit_within((lens.width, lens.height), LONGEST))
    radius, height, solve_from_field = np.median(np.hypot(x, y)), np.median(z), np.linalg.inv(field_from_solve)
    eyes = np.stack([radius * np.cos(turns), radius * np.sin(turns), np.full(FRAMES, height)], 1)
    return [Camera(lens, look_at(eye, np.zeros(3))).moved(solve_from_field) for eye in eyes]
