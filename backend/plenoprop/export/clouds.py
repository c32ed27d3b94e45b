"""Coloured point clouds, as binary PLY."""

from pathlib import Path

import numpy as np

from ..geometry import Array

PLY_HEADER = (
    "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
    "property uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"
)


def write_cloud(path: Path, points: Array, colours: Array) -> None:
    """By hand, because trimesh cannot write a cloud with no points, which is what some data sets have."""
    rows = np.empty(len(points), [("point", "<f4", 3), ("colour", "u1", 3)])
    rows["point"] = points
    rows["colour"] = colours
    path.write_bytes(PLY_HEADER.format(len(rows)).encode() + rows.tobytes())
