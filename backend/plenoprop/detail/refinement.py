"""The detail stage: photometric refinement of the mesh, coarse to fine (after Vu et al., 2012).

The surface is remeshed evenly, and then subdivided until a vertex is about a pixel. Each level moves its vertices
along their normals until the photos agree, and aligns the photos as it goes.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import Observation

from ..capture.cropping import Framing, frame_points
from ..capture.model import Shot, Solve, spread_shots
from ..field.budget import Budget
from ..geometry import Array, Camera, scale_of, transform
from ..mesh.normals import face_area_normals, vertex_normals
from ..progress import Meter
from ..protocol.errors import JobError
from ..surface.extraction import Surface
from .alignment import Alignment, sparse_ties
from .hierarchy import FineMesh
from .level import Level, Schedule
from .patches import NO_VIEW, Visibility
from .pictures import Pyramid

MAX_SHOTS = 150
MIN_VIEWS = 4  # of a place that is refined: two for each half
MAX_VERTICES = {"draft": 600_000, "standard": 3_400_000, "high": 7_000_000}  # on what the photos see
VERTEX_BYTES = 500  # at the peak of this stage, or of the asset's
PICTURE_BYTES = 5  # for each vertex and shot
SEEN_SAMPLES = 5000
MAX_OCCLUDER_FACES = 600_000

BROAD = Schedule(steps=3, alignments=1, stiffness=0.3, scale=2)
FIRST = Schedule(steps=5, alignments=2, stiffness=0.15)
MIDDLE = Schedule(steps=5, alignments=2, stiffness=0.15, subdivides=True)
LAST = Schedule(steps=4, alignments=0, stiffness=0.15, subdivides=True)


@dataclass
class Detail:
    """The closed mesh with its relief, and the photos' alignment to it, in the solve's frame."""

    vertices: Array
    faces: Array
    footprint: float  # the size of a pixel of the photos on it
    cameras: dict[str, Camera]  # by photo name
    warps: Array  # in the cameras' order

    def aligned(self, shots: list[Shot]) -> list[Shot]:
        """Those of the shots that it was fitted to."""
        warps = dict(zip(self.cameras, self.warps, strict=True))
        return [
            replace(shot, camera=self.cameras[shot.photo.name], warp=warps[shot.photo.name])
            for shot in shots
            if shot.photo.name in warps
        ]


def framed_shots(shots: list[Shot], vertices: Array) -> tuple[list[Shot], list[Framing]]:
    """Well-spread ones among those that show the prop."""
    framings = {shot.photo.name: framing for shot in shots if (framing := frame_points(shot.camera, vertices))}
    if not framings:
        raise JobError("No photo sees the surface, so it cannot be refined.")
    chosen = spread_shots([shot for shot in shots if shot.photo.name in framings], MAX_SHOTS)
    return chosen, [framings[shot.photo.name] for shot in chosen]


def well_seen(visibility: Visibility, cameras: list[Camera], points: Array, normals: Array) -> Array:
    return visibility.observations(cameras, points, normals, 1)[:, MIN_VIEWS - 1, Observation.VIEW] != NO_VIEW


def seen_area(visibility: Visibility, cameras: list[Camera], vertices: Array, faces: Array) -> float:
    stride = len(faces) // SEEN_SAMPLES + 1
    sample = faces[::stride]
    seen = well_seen(visibility, cameras, vertices[sample[:, 0]], vertex_normals(vertices, faces)[sample[:, 0]])
    return stride * float(np.linalg.norm(face_area_normals(vertices, sample[seen]), axis=1).sum()) / 2


def schedules(subdivisions: int) -> list[Schedule]:
    finer = [*[MIDDLE] * (subdivisions - 1), LAST] if subdivisions else []
    return [BROAD, FIRST, *finer]


def refine_detail(
    device: Device, surface: Surface, shots: list[Shot], solve: Solve, quality: str, budget: Budget, meter: Meter
) -> tuple[Detail, dict[str, Any]]:
    """The detail, and figures about it for the report."""
    local_from_solve = surface.local_from_solve
    vertices = transform(local_from_solve, surface.vertices).astype(np.float32)
    cell = surface.cell * scale_of(local_from_solve)
    shots, framings = framed_shots([shot.moved(local_from_solve) for shot in shots], vertices)
    alignment = Alignment(shots, sparse_ties(solve, shots, local_from_solve))
    visibility = Visibility(vertices, surface.faces, cell)

    footprint = float(np.quantile([framing.footprint for framing in framings], 0.25))
    area = seen_area(visibility, alignment.cameras, vertices, surface.faces)
    wanted_spacing = min(cell, max(footprint, math.sqrt(area / MAX_VERTICES[quality])))
    affordable_spacing = min(cell, math.sqrt(area * (VERTEX_BYTES + PICTURE_BYTES * len(shots)) / budget.spare))
    spacing = max(wanted_spacing, affordable_spacing)
    subdivisions = round(math.log2(cell / spacing))

    pyramid = Pyramid(device, shots, framings, spacing, meter.part(0, 0.15, "reading photos"))
    mesh = FineMesh(vertices, surface.faces, spacing * 2**subdivisions)
    mesh.activate(well_seen(visibility, alignment.cameras, mesh.vertices, mesh.normals(2)))
    levels = schedules(subdivisions)
    costs = np.cumprod([3 if schedule.subdivides else 1 for schedule in levels])
    milestones = 0.15 + 0.85 * np.cumsum([0, *costs]) / costs.sum()
    kept_shares = []
    for number, schedule in enumerate(levels):
        level_meter = meter.part(milestones[number], milestones[number + 1], f"level {number + 1} of {len(levels)}")
        if number and len(mesh.faces) < MAX_OCCLUDER_FACES:
            visibility = Visibility(mesh.vertices, mesh.faces, mesh.spacing)
        if schedule.subdivides:
            mesh.subdivide()
        kept_shares.append(Level(device, mesh, visibility, pyramid, alignment, schedule).run(level_meter))

    solve_from_local = np.linalg.inv(local_from_solve)
    detail = Detail(
        transform(solve_from_local, mesh.vertices),
        mesh.faces,
        footprint * scale_of(solve_from_local),
        {shot.photo.name: shot.camera.moved(solve_from_local) for shot in alignment.shots},
        np.array([shot.warp for shot in alignment.shots]),
    )
    facts = {
        "triangles": len(mesh.faces),
        "pixels_per_vertex": round(spacing / footprint, 2),
        "kept_shares": np.round(kept_shares, 2).tolist(),
        "shading_share": round(float(mesh.shading_trust.mean()), 2),
    }
    return detail, facts | (budget.as_limit() if spacing > wanted_spacing else {})
