"""UV charts, by xatlas."""

import numpy as np
import trimesh
import xatlas

from ..geometry import Array

PIECE = 4000  # triangles; xatlas slows down steeply on larger pieces, and runs several side by side
PADDING = 3  # texels


def split(centres: Array, chosen: Array) -> list[Array]:
    if len(chosen) <= PIECE:
        return [chosen]
    order = chosen[np.argsort(centres[chosen, np.ptp(centres[chosen], axis=0).argmax()])]
    return split(centres, order[: len(order) // 2]) + split(centres, order[len(order) // 2 :])


def unwrap(mesh: trimesh.Trimesh, size: int) -> tuple[Array, Array, Array]:
    """Each new vertex's old number, the new faces, and UVs from 0 to 1."""
    # Charts follow a smoothed copy, since every bump would otherwise start a new one.
    smooth = trimesh.smoothing.filter_taubin(mesh.copy(), nu=0.53, iterations=10)
    points = ((smooth.vertices - smooth.centroid) / smooth.edges_unique_length.mean()).astype(np.float32)
    atlas, members = xatlas.Atlas(), []
    for piece in split(mesh.triangles_center, np.arange(len(mesh.faces))):
        used, local = np.unique(mesh.faces[piece], return_inverse=True)
        atlas.add_mesh(points[used], local.reshape(-1, 3).astype(np.uint32))
        members.append(used)
    charting, packing = xatlas.ChartOptions(), xatlas.PackOptions()
    charting.max_cost, charting.fix_winding = 8, True
    packing.resolution, packing.padding, packing.rotate_charts = size, PADDING, False
    atlas.generate(charting, packing)
    sources, faces, uvs, count = [], [], [], 0
    for number, used in enumerate(members):
        source, own_faces, own_uvs = atlas[number]
        sources.append(used[source])
        faces.append(own_faces.astype(np.int64) + count)
        uvs.append(own_uvs)
        count += len(source)
    return np.concatenate(sources), np.concatenate(faces), np.concatenate(uvs)
