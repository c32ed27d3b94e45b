"""UV charts by recursive bisection: the mesh is cut until each part lies flat, and again only to fit the atlas."""

from dataclasses import dataclass

import numpy as np
import trimesh

from ..geometry import Array
from .packing import pack
from .parameterisation import parameterise
from .polygons import Polygons
from .seams import DualGraph, cut_at_waist, cut_to_flatten

MAX_CHART_FACES = 24_000  # the test for overlap grows with the square of a chart's boundary
PACKING_GRIDS = {1024: 512}  # cells along the side of the grid that charts are packed on, by the size of the maps
DEFAULT_PACKING_GRID = 768


@dataclass
class Chart:
    graph: DualGraph
    members: Array  # the mesh's numbers of its faces
    polygon_of_face: Array
    source_vertices: Array  # likewise of its vertices
    faces: Array
    uvs: Array

    def split(self) -> list["Chart"]:
        """The parts lie as they did."""
        if len(self.graph.polygons) == 1:
            return []
        charts = []
        for part in self.graph.parts(cut_at_waist(self.graph)):
            within = np.isin(self.polygon_of_face, part.polygons)
            used, faces = renumbered(self.faces[within])
            polygons = self.polygon_of_face[within]
            charts.append(
                Chart(part, self.members[within], polygons, self.source_vertices[used], faces, self.uvs[used])
            )
        return charts


def renumbered(faces: Array) -> tuple[Array, Array]:
    used, inverse = np.unique(faces, return_inverse=True)
    return used, inverse.reshape(-1, 3)


def segment(mesh: trimesh.Trimesh, polygon_of_face: Array) -> list[Chart]:
    points = np.array(mesh.vertices)
    faces = np.array(mesh.faces)
    whole = DualGraph.of(mesh, polygon_of_face)
    charts = []
    pending = whole.parts(whole.pieces())
    while pending:
        graph = pending.pop()
        members = np.flatnonzero(np.isin(polygon_of_face, graph.polygons, kind="table"))
        used, chart_faces = renumbered(faces[members])
        if len(members) > MAX_CHART_FACES:
            pending += graph.parts(cut_at_waist(graph))
        elif (uvs := parameterise(points[used], chart_faces)) is None:
            pending += graph.parts(cut_to_flatten(graph))
        else:
            charts.append(Chart(graph, members, polygon_of_face[members], used, chart_faces, uvs))
    return charts


def unwrap(polygons: Polygons, size: int) -> tuple[Array, Array, Array]:
    """Each new vertex's old index, the faces in their old order, and UVs from 0 to 1. Z is taken to be up."""
    vertices, faces, _ = polygons
    mesh = trimesh.Trimesh(vertices - vertices.mean(0), faces, process=False)
    mesh.apply_scale(np.sqrt(len(faces) / mesh.area / 2))  # so that an edge is about 1
    charts = segment(mesh, polygons.polygon_of_face)
    charts, placed = pack(charts, mesh.area, PACKING_GRIDS.get(size, DEFAULT_PACKING_GRID))
    new_faces = np.empty(faces.shape, int)
    offset = 0
    for chart in charts:
        new_faces[chart.members] = chart.faces + offset
        offset += len(chart.uvs)
    uvs = np.concatenate(placed)
    return np.concatenate([chart.source_vertices for chart in charts]), new_faces, np.column_stack([uvs.real, uvs.imag])
