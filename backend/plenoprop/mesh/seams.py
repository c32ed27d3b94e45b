"""Where to cut a mesh in two: a minimum cut of its dual graph, on which hidden edges and creases are cheap.

The cut is free within a band between the two ends of a field over the faces (after Katz and Tal, 2003). Being the
shortest there, it has no teeth.
"""

from dataclasses import dataclass

import numpy as np
import trimesh
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, dijkstra, maximum_flow

from ..geometry import Array, fibonacci_sphere, unit
from .ray_casting import RayCaster

VIEWS = fibonacci_sphere(48)[:27]  # from overhead to just under the horizon
HIDDEN_COST = 0.15  # of an edge that no view sees, against one that all see
CREASE_ANGLE = 0.7  # radians: an edge that bends so far costs half
CAPACITY = 1000  # of the mean edge, since the flow is in whole numbers
FREE_SHARE = 0.5  # of a part's area, in the band
MOST_FREE_FACES = 6000


def exposure(mesh: trimesh.Trimesh) -> Array:
    """For each vertex, how squarely a prop that stands with Z up shows it, over all views. A flat top has 1."""
    caster = RayCaster(mesh.vertices, mesh.faces)
    normals = mesh.vertex_normals
    origins = (mesh.vertices + 0.1 * normals).astype(np.float32)
    shown = np.zeros(len(origins))
    for view in VIEWS:
        cosines = normals @ view
        facing = np.flatnonzero(cosines > 0)
        shown[facing] += cosines[facing] * caster.misses(origins[facing], np.tile(np.float32(view), (len(facing), 1)))
    return shown / VIEWS[:, 2].clip(0).sum()


@dataclass
class DualGraph:
    """A node for each of some polygons."""

    polygons: Array
    areas: Array
    normals: Array
    distances: sparse.csr_array  # between neighbours' centres
    cut_costs: sparse.csr_array

    @classmethod
    def of(cls, mesh: trimesh.Trimesh, polygon_of_face: Array) -> "DualGraph":
        """The mesh's mean edge should be about 1."""
        count = polygon_of_face.max() + 1
        owners = sparse.csr_array((mesh.area_faces + 1e-9, (polygon_of_face, np.arange(len(mesh.faces)))))
        areas = owners.sum(1)
        centres = owners @ mesh.triangles_center / areas[:, None]
        normals = unit(owners @ mesh.vertex_normals[mesh.faces].mean(1))

        a, b = polygon_of_face[mesh.face_adjacency.T]
        ends = mesh.face_adjacency_edges
        lengths = np.linalg.norm(mesh.vertices[ends[:, 0]] - mesh.vertices[ends[:, 1]], axis=1)
        bends = np.linalg.norm(normals[a] - normals[b], axis=1)
        costs = lengths * (HIDDEN_COST + exposure(mesh)[ends].mean(1)) / (1 + bends / CREASE_ANGLE)

        def linked(values: Array) -> sparse.csr_array:
            graph = sparse.csr_array((values[a != b], (a[a != b], b[a != b])), (count, count))
            return graph + graph.T

        distances = np.linalg.norm(centres[a] - centres[b], axis=1) + 1e-6
        return cls(np.arange(count), areas, normals, linked(distances), linked((1 + CAPACITY * costs).astype(np.int32)))

    def part(self, nodes: Array) -> "DualGraph":
        graphs = (graph[nodes][:, nodes] for graph in (self.distances, self.cut_costs))
        return DualGraph(self.polygons[nodes], self.areas[nodes], self.normals[nodes], *graphs)

    def pieces(self, side: Array | None = None) -> Array:
        """Each node's connected component, within its side."""
        links = self.distances.tocoo()
        if side is not None:
            uncut = side[links.row] == side[links.col]
            links = sparse.coo_array((links.data[uncut], (links.row[uncut], links.col[uncut])), links.shape)
        return connected_components(links, directed=False)[1]

    def parts(self, labels: Array) -> list["DualGraph"]:
        return [self.part(np.flatnonzero(labels == label)) for label in range(labels.max() + 1)]

    def largest_piece(self, nodes: Array) -> Array:
        labels = self.pieces(nodes)
        return labels == np.bincount(labels, self.areas * nodes).argmax()

    def cost_of(self, labels: Array) -> float:
        links = self.cut_costs.tocoo()
        return float(links.data[labels[links.row] != labels[links.col]].sum())

    def flatness(self, labels: Array) -> float:
        """The share of the area that is left when each piece is projected along its mean normal."""
        sums = [np.bincount(labels, self.areas * component) for component in self.normals.T]
        return float(np.linalg.norm(sums, axis=0).sum() / self.areas.sum())


def minimum_cut(graph: DualGraph, source: Array, sink: Array) -> Array:
    """Whether each node stays with the `source` nodes. Those are merged into one, as are the `sink` nodes."""
    free = ~(source | sink)
    merged = np.where(free, free.cumsum() + 1, sink)
    links = graph.cut_costs.tocoo()
    rows, columns = merged[links.row], merged[links.col]
    between = rows != columns
    size = int(free.sum()) + 2
    capacities = sparse.csr_array((links.data[between], (rows[between], columns[between])), (size, size))
    residual = capacities - maximum_flow(capacities, 0, 1).flow
    return np.isin(merged, breadth_first_order(residual > 0, 0, return_predecessors=False))


def cut_across(graph: DualGraph, field: Array) -> Array:
    """Labels of the pieces, on cutting between the field's low end and its high one."""
    order = np.argsort(field)
    areas = graph.areas[order]
    ranks = np.empty(len(field))
    ranks[order] = (areas.cumsum() - areas / 2) / areas.sum()
    reach = min(FREE_SHARE, MOST_FREE_FACES / len(field)) / 2
    source = graph.largest_piece(ranks <= max(0.5 - reach, ranks.min()))
    sink = graph.largest_piece(ranks >= min(0.5 + reach, ranks.max()))
    return graph.pieces(minimum_cut(graph, source, sink))


def cut_at_waist(graph: DualGraph) -> Array:
    """Between the two polygons that are farthest apart."""
    first = dijkstra(graph.distances, indices=0).argmax()
    from_first = dijkstra(graph.distances, indices=first)
    from_second = dijkstra(graph.distances, indices=from_first.argmax())
    return cut_across(graph, from_first - from_second)


def cut_at_silhouette(graph: DualGraph) -> Array:
    """Between the polygons that face the two ways in which the normals spread most, as along a tube."""
    spread = graph.normals - np.average(graph.normals, 0, graph.areas)
    axis = np.linalg.eigh((spread.T * graph.areas) @ spread).eigenvectors[:, -1]
    return cut_across(graph, graph.normals @ axis)


def cut_to_flatten(graph: DualGraph) -> Array:
    """The cut that flattens most for its cost."""
    before = graph.flatness(np.zeros(len(graph.areas), int))
    cuts = cut_at_waist(graph), cut_at_silhouette(graph)
    return max(cuts, key=lambda labels: (graph.flatness(labels) - before) / graph.cost_of(labels))
