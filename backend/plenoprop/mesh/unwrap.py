"""UV charts: the mesh is halved, along creases where it has them, until each part lies flat."""

import numpy as np
import trimesh
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from ..geometry import Array, unit
from .packing import pack
from .parameterisation import flatten

MOST_FACES = 12_000  # in a chart; the test for overlap grows with the square of its outline
LARGEST_SHARE, SMALL_SHARE = 0.1, 0.008  # of the area that is left, and of all: charts of graded sizes pack well
ISLAND = 12  # faces
BEND = 6.0  # the edges that a radian of bend counts for, when faces join the nearer of two seeds
GRIDS = {1024: 512}  # cells along the side of the grid that charts are packed on, by the size of the maps
USUAL_GRID = 768


def face_graph(mesh: trimesh.Trimesh) -> sparse.csr_array:
    (a, b), centres, normals = (
        mesh.face_adjacency.T,
        mesh.triangles_center,
        unit(mesh.vertex_normals[mesh.faces].sum(1)),
    )
    costs = (
        np.linalg.norm(centres[a] - centres[b], axis=1) + BEND * np.linalg.norm(normals[a] - normals[b], axis=1) + 1e-6
    )
    graph = sparse.csr_array((costs, (a, b)), (len(centres),) * 2)
    return graph + graph.T


def halved(graph: sparse.csr_array) -> list[Array]:
    """Its connected parts; or, if it is one, the two sides of a cut between the faces that are farthest apart."""
    count, labels = connected_components(graph, directed=False)
    if count == 1:
        first = dijkstra(graph, indices=dijkstra(graph, indices=0).argmax())
        rough, links = first > dijkstra(graph, indices=first.argmax()), graph.astype(bool).astype(np.int8)
        side = rough
        for _ in range(4):  # a face with more neighbours on the other side is a tooth on the seam
            side = np.where(2 * (links @ side) == links.sum(1), side, 2 * (links @ side) > links.sum(1))
        a, b = links.nonzero()
        uncut = sparse.csr_array((side[a] == side[b], (a, b)), graph.shape)
        uncut.eliminate_zeros()
        islands = connected_components(uncut, directed=False)[1]
        side = side ^ (np.bincount(islands) < min(ISLAND, len(side) // 8))[islands]
        labels = (side if 0 < side.sum() < len(side) else rough).astype(int)
    return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]


def unwrap(vertices: Array, faces: Array, size: int) -> tuple[Array, Array, Array]:
    """Each new vertex's old number, the new faces, and UVs from 0 to 1."""
    mesh = trimesh.Trimesh(vertices - vertices.mean(0), faces, process=False)
    mesh.apply_scale(np.sqrt(len(faces) / mesh.area / 2))
    points, areas, whole = np.array(mesh.vertices), mesh.area_faces, mesh.area
    waiting, charts, sources = [(np.arange(len(faces)), face_graph(mesh))], [], []
    left = whole
    while waiting:
        members, graph = waiting.pop()
        used, local = np.unique(faces[members], return_inverse=True)
        small = len(members) == 1 or (
            len(members) <= MOST_FACES and areas[members].sum() <= max(LARGEST_SHARE * left, SMALL_SHARE * whole)
        )
        single = small and connected_components(graph, directed=False)[0] == 1
        if (flat := flatten(points[used], local.reshape(-1, 3)) if single else None) is None:
            waiting += [(members[part], graph[part][:, part]) for part in halved(graph)]
        else:
            charts.append((flat, local.reshape(-1, 3)))
            sources.append(used)
            left -= areas[members].sum()
    uvs, starts = np.concatenate(pack(charts, whole, GRIDS.get(size, USUAL_GRID))), np.cumsum([0, *map(len, sources)])
    charted = np.concatenate([own + start for (_, own), start in zip(charts, starts, strict=False)])
    return np.concatenate(sources), charted, np.column_stack([uvs.real, uvs.imag])
