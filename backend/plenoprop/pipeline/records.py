"""Results as plain arrays, for the job folder."""

from dataclasses import astuple, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..capture.model import Solve
from ..geometry import Array, Camera, Lens

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Instance = TypeVar("Instance", bound="DataclassInstance")


def pack_cameras(cameras: dict[str, Camera]) -> dict[str, Array]:
    return {
        "names": np.array(list(cameras)),
        "lenses": np.array([astuple(camera.lens) for camera in cameras.values()]),
        "poses": np.array([camera.pose for camera in cameras.values()]),
    }


def unpack_cameras(arrays: dict[str, Array]) -> dict[str, Camera]:
    lenses = [Lens(int(width), int(height), *rest) for width, height, *rest in arrays["lenses"].tolist()]
    lenses = [replace(lens, fisheye=bool(lens.fisheye)) for lens in lenses]
    return dict(zip(arrays["names"].tolist(), map(Camera, lenses, arrays["poses"]), strict=True))


def pack_solve(solve: Solve) -> dict[str, Array]:
    track_ids = [solve.track_ids.get(name, np.zeros(0, np.int32)) for name in solve.cameras]
    return pack_cameras(solve.cameras) | {
        "nearest": np.array(solve.nearest or 0.0),
        "points": solve.points,
        "colours": solve.colours,
        "track_ids": np.concatenate(track_ids),
        "keypoints": np.concatenate([solve.keypoints.get(name, np.zeros((0, 2))) for name in solve.cameras]),
        "apart": np.array(solve.apart, str),
        "reprojection_error": np.array(solve.reprojection_error or 0.0),
        "track_ends": np.cumsum([len(ids) for ids in track_ids]),
    }


def unpack_solve(arrays: dict[str, Array]) -> Solve:
    cameras = unpack_cameras(arrays)
    track_ids, keypoints = (
        dict(zip(cameras, np.split(arrays[name], arrays["track_ends"][:-1]), strict=True))
        for name in ("track_ids", "keypoints")
    )
    nearest, error = (float(arrays[name]) or None for name in ("nearest", "reprojection_error"))
    groups = [arrays["apart"].tolist()] if arrays["apart"].size else []  # the stage's facts tell them apart
    return Solve(cameras, arrays["points"], arrays["colours"], track_ids, keypoints, nearest, error, groups)


def pack_dataclass(record: Any) -> dict[str, Array]:
    """Of a dataclass that holds arrays and numbers."""
    return {name: np.asarray(value) for name, value in vars(record).items()}


def unpack_dataclass(kind: type[Instance], arrays: dict[str, Array]) -> Instance:
    return kind(**{entry.name: arrays[entry.name][()] for entry in fields(kind)})
