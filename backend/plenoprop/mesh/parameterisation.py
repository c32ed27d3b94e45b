"""Lays one chart flat, as rigidly as it can. Points of the plane are complex numbers."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..geometry import Array, unit
from .normals import face_area_normals

RIGIDITY = 0.4  # the weight on keeping areas, against keeping angles
ROUNDS, MENDINGS = 12, 3
STRAIN, WORST_SQUEEZE = 0.13, 0.15  # allowed: the root mean square over a chart; and the shortest stretch of any face
SMALL = 150  # faces: a chart with fewer may stretch up to twice as far, or a spiky prop would be all seams


def local_corners(corners: Array) -> Array:
    """Each face in a plane of its own, anticlockwise, with its first side along the real axis."""
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    length = np.linalg.norm(first, axis=1)
    third = (np.einsum("nd,nd->n", first, second) + 1j * np.linalg.norm(np.cross(first, second), axis=1)) / length.clip(
        1e-12
    )
    return np.stack([0 * length, length + 1e-9, third + 1j * (1e-3 * length + 1e-9)], 1)


def crosses_itself(flat: Array, faces: Array) -> bool:
    """Whether any two edges of the outline cross."""
    starts, ends = faces.ravel(), np.roll(faces, -1, 1).ravel()
    open_ = ~np.isin(starts * len(flat) + ends, ends * len(flat) + starts)
    a, b = flat[starts[open_]], flat[ends[open_]]
    straddles = ((a - a[:, None]) * (b - a).conj()[:, None]).imag * (
        (b - a[:, None]) * (b - a).conj()[:, None]
    ).imag < -1e-12
    return bool((straddles & straddles.T).any())


def flatten(points: Array, faces: Array) -> Array | None:
    """At the mesh's own scale. None if it would stretch too far, fold or overlap. The mean edge should be about 1."""
    local = local_corners(points[faces])
    if len(faces) == 1:
        return local[0, faces[0].argsort()]
    areas, opposite = local[:, 1].real * local[:, 2].imag / 2, np.roll(local, 1, 1) - np.roll(local, -1, 1)
    # Of the map's two derivatives on a face, `turn` is a rotation and a scale, and `shear` is the rest.
    shear = sparse.csr_array(
        ((0.25j * opposite / areas[:, None]).ravel(), faces.ravel(), np.arange(len(faces) + 1) * 3)
    )
    turn, facing = shear.conj(), face_area_normals(points, faces).sum(0)
    if np.linalg.norm(facing) < 0.2 * 2 * areas.sum():  # it wraps too far round to lie flat
        return None
    across = unit(np.cross(facing, np.eye(3)[np.abs(facing).argmin()]))
    flat, weights = points @ across + 1j * (points @ np.cross(unit(facing), across)), areas
    for _ in range(MENDINGS):
        pull = RIGIDITY * (shear.T * weights).tocsr()
        system = pull @ turn + (turn.T * weights) @ shear + 1e-9 * sparse.eye_array(len(points))
        solve = splu(system.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve
        for _ in range(ROUNDS):
            flat = solve(pull @ np.exp(1j * np.angle(turn @ flat)))
        size, skew = np.abs(turn @ flat), np.abs(shear @ flat)
        if areas @ ((size - 1) ** 2 + skew**2) > (STRAIN * (1 + SMALL / (SMALL + len(faces)))) ** 2 * areas.sum():
            return None
        if not (squeezed := size - skew < WORST_SQUEEZE).any():
            flat = (flat - flat.mean()) * np.sqrt(areas.sum() / (areas @ (size**2 - skew**2)))
            return None if crosses_itself(flat, faces) else flat
        weights = np.where(squeezed, 10 * weights + areas.mean(), weights)
    return None
