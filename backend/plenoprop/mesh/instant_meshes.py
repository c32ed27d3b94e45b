"""Instant Meshes (Jakob et al., 2015), to be run in a process of its own, since it prints and may crash."""

import os

import numpy as np
import pyinstantmeshes

from ..geometry import Array
from ..protocol.events import Listener


def remesh(vertices: Array, faces: Array, count: int, listener: Listener) -> tuple[Array, Array]:
    """Vertices, and about `count` quads."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    points, halves = pyinstantmeshes.remesh(
        vertices.astype(np.float32),
        faces.astype(np.int32),
        target_face_count=count // 4,  # `pure_quad` then quarters each
        extrinsic=True,
        pure_quad=True,
        deterministic=True,
    )
    return points.astype(float), halves.reshape(-1, 6)[:, :4]  # it returns a quad abcd as abc and dac
