"""Cameras and solves as plain arrays, for the job folder."""

from dataclasses import astuple

import numpy as np

from ..capture.model import Solve
from ..geometry import Array, Camera, Lens


def pack_cameras(cameras: dict[str, Camera]) -> dict[str, Array]:
    return {
        "names": np.array(list(cameras)),
        "lenses": np.array([astuple(camera.lens) for camera in cameras.values()]),
        "poses": np.array([camera.pose for camera in cameras.values()]),
    }


def unpack_cameras(arrays: dict[str, Array]) -> dict[str, Camera]:
    lenses = [Lens(int(width), int(height), *rest) for width, height, *rest in arrays["lenses"].tolist()]
    return dict(zip(arrays["names"].tolist(), map(Camera, lenses, arrays["poses"]), strict=True))


def pack_solve(solve: Solve) -> dict[str, Array]:
    sightings = [solve.sightings.get(name, np.zeros(0, np.int32)) for name in solve.cameras]
    return pack_cameras(solve.cameras) | {
        "nearest": np.array(solve.nearest or 0.0),
        "points": solve.points,
        "colours": solve.colours,
        "sightings": np.concatenate(sightings),
        "sighting_ends": np.cumsum([len(own) for own in sightings]),
    }


def unpack_solve(arrays: dict[str, Array]) -> Solve:
    cameras = unpack_cameras(arrays)
    sightings = dict(zip(cameras, np.split(arrays["sightings"], arrays["sighting_ends"][:-1]), strict=True))
    return Solve(cameras, arrays["points"], arrays["colours"], sightings, float(arrays["nearest"]) or None)
