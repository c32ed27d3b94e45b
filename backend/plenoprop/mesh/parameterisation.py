"""Lays one chart flat, as rigidly as possible, by local and global steps (after Liu et al., 2008).

Points of the plane are complex numbers. On a face, the map's Jacobian splits into a conformal part, d/dz, which is a
rotation and a scale, and an anticonformal part, d/dz-bar. Its singular values are the sum and the difference of
their moduli.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..geometry import Array, unit
from .normals import face_area_normals

RIGIDITY = 0.4  # the weight on keeping areas, against keeping angles
ITERATIONS = 12  # of the local and global steps
WEIGHTING_ROUNDS = 3  # each gives more weight to the faces that the last one squeezed
MAX_STRAIN = 0.13  # as the root mean square over a chart
MIN_STRETCH = 0.15  # the smaller singular value, on any face
SMALL_CHART = 150  # faces: a chart with fewer may stretch up to twice as far, or a spiky prop would be all seams
MIN_PROJECTED_SHARE = 0.2  # of its area, along its mean normal: with less, a chart wraps too far round to lie flat


def isometric_triangles(triangles: Array) -> Array:
    """Each face laid flat by itself, anticlockwise, with its first side along the real axis."""
    first_side = triangles[:, 1] - triangles[:, 0]
    second_side = triangles[:, 2] - triangles[:, 0]
    length = np.linalg.norm(first_side, axis=1)
    dot = np.einsum("nd,nd->n", first_side, second_side)
    double_area = np.linalg.norm(np.cross(first_side, second_side), axis=1)
    apex = (dot + 1j * double_area) / length.clip(1e-12)
    return np.stack([0 * length, length + 1e-9, apex + 1j * (1e-3 * length + 1e-9)], 1)


def boundary_crosses_itself(uvs: Array, faces: Array) -> bool:
    starts, ends = faces.ravel(), np.roll(faces, -1, 1).ravel()
    on_boundary = ~np.isin(starts * len(uvs) + ends, ends * len(uvs) + starts)
    a, b = uvs[starts[on_boundary]], uvs[ends[on_boundary]]

    def sides(points: Array) -> Array:
        """Signed by which side of each edge, in rows, each point lies on."""
        return ((points - a[:, None]) * (b - a).conj()[:, None]).imag

    straddles = sides(a) * sides(b) < -1e-12
    return bool((straddles & straddles.T).any())


def planar_projection(points: Array, normal: Array) -> Array:
    u_axis = unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
    v_axis = np.cross(unit(normal), u_axis)
    return points @ u_axis + 1j * (points @ v_axis)


def unfolded(triangles: Array, faces: Array) -> Array:
    """Of one triangle, or of two that share an edge."""
    uvs = np.zeros(len(faces) + 2, complex)
    uvs[faces[0]] = triangles[0]
    if len(faces) == 2:
        apex, start, end = (np.isin(faces[1], faces[0]).argmin() + np.arange(3)) % 3
        corners = triangles[1] - triangles[1, start]
        shared_edge = uvs[faces[1, end]] - uvs[faces[1, start]]
        uvs[faces[1, apex]] = uvs[faces[1, start]] + corners[apex] / corners[end] * shared_edge
    return uvs


def parameterise(points: Array, faces: Array) -> Array | None:
    """UVs at the mesh's scale. None if it would stretch too far, fold or overlap. The mean edge should be about 1."""
    triangles = isometric_triangles(points[faces])
    if len(points) == len(faces) + 2 <= 4:
        return unfolded(triangles, faces)
    areas = triangles[:, 1].real * triangles[:, 2].imag / 2
    opposite_sides = np.roll(triangles, 1, 1) - np.roll(triangles, -1, 1)
    coefficients = 0.25j * opposite_sides / areas[:, None]
    d_dz_bar = sparse.csr_array((coefficients.ravel(), faces.ravel(), np.arange(len(faces) + 1) * 3))
    d_dz = d_dz_bar.conj()

    normal_sum = face_area_normals(points, faces).sum(0)
    if np.linalg.norm(normal_sum) < MIN_PROJECTED_SHARE * 2 * areas.sum():
        return None
    uvs = planar_projection(points, normal_sum)
    allowed_strain = MAX_STRAIN * (1 + SMALL_CHART / (SMALL_CHART + len(faces)))
    weights = areas
    for _ in range(WEIGHTING_ROUNDS):
        # The normal equations. Each operator's conjugate transpose is the other's transpose.
        rigid_term = RIGIDITY * (d_dz_bar.T * weights).tocsr()
        system = rigid_term @ d_dz + (d_dz.T * weights) @ d_dz_bar + 1e-9 * sparse.eye_array(len(points))
        factors = splu(system.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        for _ in range(ITERATIONS):
            rotations = np.exp(1j * np.angle(d_dz @ uvs))
            uvs = factors.solve(rigid_term @ rotations)
        scale = np.abs(d_dz @ uvs)
        shear = np.abs(d_dz_bar @ uvs)
        if areas @ ((scale - 1) ** 2 + shear**2) > allowed_strain**2 * areas.sum():
            return None
        squeezed = scale - shear < MIN_STRETCH
        if not squeezed.any():
            uv_area = areas @ (scale**2 - shear**2)
            uvs = (uvs - uvs.mean()) * np.sqrt(areas.sum() / uv_area)
            return None if boundary_crosses_itself(uvs, faces) else uvs
        weights = np.where(squeezed, 10 * weights + areas.mean(), weights)
    return None
