"""UV charts by recursive bisection: the mesh is halved, along creases where it has them, until each part lies flat."""

import numpy as np
import trimesh
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from ..geometry import Array, unit
from .packing import Chart, pack
from .parameterisation import parameterise

MAX_CHART_FACES = 12_000  # the test for overlap grows with the square of a chart's boundary
# A chart may take the larger of these two areas, because charts of graded sizes pack well.
SHARE_OF_REMAINING_AREA = 0.1
SHARE_OF_TOTAL_AREA = 0.008
MIN_ISLAND_FACES = 12
BEND_COST = 6.0  # the edges that a radian of bend counts for, when faces join the nearer of two seeds
PACKING_GRIDS = {1024: 512}  # cells along the side of the grid that charts are packed on, by the size of the maps
DEFAULT_PACKING_GRID = 768


def dual_graph(mesh: trimesh.Trimesh) -> sparse.csr_array:
    """Links neighbouring faces, at a cost that grows with their distance and the bend between them."""
    a, b = mesh.face_adjacency.T
    centres = mesh.triangles_center
    normals = unit(mesh.vertex_normals[mesh.faces].sum(1))
    distances = np.linalg.norm(centres[a] - centres[b], axis=1)
    bends = np.linalg.norm(normals[a] - normals[b], axis=1)
    graph = sparse.csr_array((distances + BEND_COST * bends + 1e-6, (a, b)), (len(centres), len(centres)))
    return graph + graph.T


def smooth_cut(graph: sparse.csr_array, side: Array) -> Array:
    """Each face joins the side that most of its neighbours are on, and then small islands change sides."""
    adjacency = graph.astype(bool).astype(np.int8)
    degrees = adjacency.sum(1)
    for _ in range(4):  # a face with more neighbours on the other side is a tooth on the seam
        votes = 2 * (adjacency @ side)
        side = np.where(votes == degrees, side, votes > degrees)
    a, b = adjacency.nonzero()
    uncut = sparse.csr_array((side[a] == side[b], (a, b)), graph.shape)
    uncut.eliminate_zeros()
    islands = connected_components(uncut, directed=False)[1]
    too_small = np.bincount(islands) < min(MIN_ISLAND_FACES, len(side) // 8)
    return side ^ too_small[islands]


def bisect(graph: sparse.csr_array) -> list[Array]:
    """Its connected components; or, if it is one, the two sides of a cut between the faces that are farthest apart."""
    count, labels = connected_components(graph, directed=False)
    if count == 1:
        first_seed = dijkstra(graph, indices=0).argmax()
        from_first = dijkstra(graph, indices=first_seed)
        from_second = dijkstra(graph, indices=from_first.argmax())
        rough = from_first > from_second
        smooth = smooth_cut(graph, rough)
        labels = (smooth if 0 < smooth.sum() < len(smooth) else rough).astype(int)
    return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]


def segment(mesh: trimesh.Trimesh, faces: Array) -> tuple[list[Chart], list[Array]]:
    """The charts, and for each the mesh's indices of its vertices, in the dtype of `faces`."""
    points = np.array(mesh.vertices)
    areas = mesh.area_faces
    total_area = mesh.area
    remaining_area = total_area
    charts = []
    source_vertices = []
    pending = [(np.arange(len(faces)), dual_graph(mesh))]
    while pending:
        members, graph = pending.pop()
        used, inverse = np.unique(faces[members], return_inverse=True)
        chart_faces = inverse.reshape(-1, 3)
        area = areas[members].sum()
        max_area = max(SHARE_OF_REMAINING_AREA * remaining_area, SHARE_OF_TOTAL_AREA * total_area)
        small_enough = len(members) == 1 or (len(members) <= MAX_CHART_FACES and area <= max_area)
        uvs = None
        if small_enough and connected_components(graph, directed=False)[0] == 1:
            uvs = parameterise(points[used], chart_faces)
        if uvs is None:
            pending += [(members[part], graph[part][:, part]) for part in bisect(graph)]
        else:
            charts.append(Chart(uvs, chart_faces))
            source_vertices.append(used)
            remaining_area -= area
    return charts, source_vertices


def unwrap(vertices: Array, faces: Array, size: int) -> tuple[Array, Array, Array]:
    """Each new vertex's old index, the new faces, and UVs from 0 to 1."""
    mesh = trimesh.Trimesh(vertices - vertices.mean(0), faces, process=False)
    mesh.apply_scale(np.sqrt(len(faces) / mesh.area / 2))  # so that an edge is about 1
    charts, source_vertices = segment(mesh, faces)
    uvs = np.concatenate(pack(charts, mesh.area, PACKING_GRIDS.get(size, DEFAULT_PACKING_GRID)))
    offsets = np.cumsum([0, *map(len, source_vertices)])
    new_faces = np.concatenate([chart.faces + offset for chart, offset in zip(charts, offsets, strict=False)])
    return np.concatenate(source_vertices), new_faces, np.column_stack([uvs.real, uvs.imag])
