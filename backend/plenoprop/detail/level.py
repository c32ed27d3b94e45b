"""One level of refinement: it fits heights to the photos, aligns the photos to those, and moves the mesh."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import Observation

from ..capture.cropping import warp_at
from ..geometry import Array, unit
from ..mesh.normals import vertex_normals
from ..mesh.topology import diffused
from ..poses.adjustment import Ties, rows_by_view
from ..progress import Meter
from ..views import camera_row, to_device
from .alignment import Alignment
from .heights import HeightField
from .hierarchy import FineMesh
from .patches import NO_VIEW, SLOTS, Visibility, partition, split_views
from .pictures import Pyramid
from .shading import parallax_trust, shaded_relief
from .validation import validated

PATCH_RADIUS = 6  # edges
PROMINENCE_ROUNDS = 8  # of the smoothing that a vertex stands out from
TIE_PATCHES = 3000
MIN_TIE_CORRELATION = 0.5
TIE_DEVIATION = 0.1  # pixels: the least that a tie is taken to be out by
PATCH_DEVIATION = 3.0  # vertex spacings, of the prior on a patch's position


@dataclass(frozen=True)
class Schedule:
    steps: int  # of Gauss-Newton
    alignments: int  # one follows each of the first steps
    stiffness: float
    subdivides: bool = False  # before it starts
    scale: int = 1  # of its pixels and patches, against the usual for its mesh


class Level:
    def __init__(
        self,
        device: Device,
        mesh: FineMesh,
        visibility: Visibility,
        pyramid: Pyramid,
        alignment: Alignment,
        schedule: Schedule,
    ) -> None:
        self.device = device
        self.mesh = mesh
        self.pyramid = pyramid
        self.alignment = alignment
        self.schedule = schedule
        self.spacing = schedule.scale * mesh.spacing  # which is also the unit of height
        self.stiffness = schedule.stiffness * schedule.scale**4

        self.directions = mesh.normals(2 * schedule.scale**2) * np.float32(self.spacing)
        self.parts = partition(mesh.rings, PATCH_RADIUS * schedule.scale)
        self.field = HeightField(device, mesh, self.directions, self.parts)
        self.centres = mesh.smooth[self.parts.centres]
        self.normals = unit(np.add.reduceat(self.directions.take(self.parts.order, 0), self.parts.starts[:-1]))
        self.table = visibility.observations(alignment.cameras, self.centres, self.normals, self.spacing)
        self.table[~mesh.active[self.parts.centres], :, Observation.VIEW] = NO_VIEW

        cameras = pyramid.cameras(alignment.shots, self.spacing)
        self.views = pyramid.views(cameras)
        self.corners = np.array([framing.box[:2] for framing in pyramid.framings])
        boxes = np.array([framing.box[2:] for framing in pyramid.framings])
        self.scales = [(camera.lens.width, camera.lens.height) for camera in cameras] / boxes  # pictures' to photos'
        self.take_alignment()

    def take_alignment(self) -> None:
        """Give the kernel today's cameras and warps."""
        shots = self.alignment.shots
        cameras = self.pyramid.cameras(shots, self.spacing)
        self.views.cameras.copy_(torch.from_numpy(np.stack([camera_row(camera) for camera in cameras])))
        sightings = self.table.reshape(-1, Observation.COLUMNS)
        _, *rows_of_views = rows_by_view(sightings[:, Observation.VIEW].astype(np.int32) - NO_VIEW, len(shots) + 1)
        for shot, rows, scale in zip(shots, rows_of_views, self.scales, strict=True):
            pixels = shot.camera.project(self.centres[rows // SLOTS])[0]
            sightings[rows, Observation.WARP : Observation.WARP + 2] = scale * warp_at(shot, pixels)
        self.observations = to_device(self.device, self.table)

    def ties(self) -> Ties:
        """Some patches, and where each of their views would show them to agree with the rest."""
        self.field.match(self.views, self.observations)
        matched = np.flatnonzero(self.table[:, 1, Observation.VIEW] != NO_VIEW)
        chosen = matched[:: len(matched) // TIE_PATCHES + 1]
        table = self.observations.cpu().numpy()[chosen].astype(float)
        patches, slots = np.nonzero(table[..., Observation.CORRELATION] > MIN_TIE_CORRELATION)
        sightings = table[patches, slots]
        views = sightings[:, Observation.VIEW].astype(int)

        hessians = sightings[:, Observation.SHIFT_HESSIAN + np.array([[0, 1], [1, 2]])]
        covariances = np.linalg.inv(hessians + 1e-3 * np.eye(2))
        gradients = sightings[:, Observation.SHIFT_GRADIENT : Observation.SHIFT_GRADIENT + 2]
        shifts = -np.einsum("nij,nj->ni", covariances, gradients)
        scales = self.scales[views]
        pixels = (sightings[:, Observation.POSITION : Observation.POSITION + 2] + shifts) / scales + self.corners[views]
        information = np.linalg.inv(self.schedule.scale**2 * covariances + TIE_DEVIATION**2 * np.eye(2))
        information *= scales[:, None] * scales[:, :, None]

        heights = self.field.patches.heights.cpu().numpy()[self.parts.starts[chosen]]
        points = self.centres[chosen] + heights[:, None] * self.directions[self.parts.centres[chosen]]
        return Ties(points, np.full(len(points), PATCH_DEVIATION * self.spacing), patches, views, pixels, information)

    def first_step(self, table: Array) -> Tensor:
        """The heights that half of the views ask for. They pull half as hard."""
        heights = self.field.patches.heights.zero_()
        self.field.match(self.views, to_device(self.device, table))
        self.field.step(self.stiffness / 2)
        return heights.clone()

    def displaced(self, heights: Array) -> Array:
        return self.mesh.smooth + heights[:, None] * self.directions

    def with_shading(self, heights: Tensor, fitted: Tensor) -> Tensor:
        """`heights` are what validation kept of `fitted`. Trust that a coarser level earned holds on this one."""
        mesh = self.mesh
        self.field.patches.heights.copy_(heights)
        self.field.match(self.views, self.observations)
        points = self.displaced(self.field.in_mesh_order(heights))
        offsets = points - diffused(mesh.rings, points, PROMINENCE_ROUNDS * self.schedule.scale**2)
        prominences = np.einsum("nd,nd->n", offsets, self.directions) / np.float32(self.spacing**2)
        normals = vertex_normals(points, mesh.faces)
        relief = shaded_relief(self.field, normals, prominences, mesh.spacing, self.schedule.scale)
        trust = parallax_trust(self.field, relief, fitted, self.observations.cpu().numpy())
        mesh.shading_trust = np.maximum(mesh.shading_trust, self.field.in_mesh_order(trust))
        return heights + relief * self.field.in_patch_order(mesh.shading_trust)

    def run(self, meter: Meter) -> float:
        """Returns the share of the relief that was kept, by its energy."""
        for step in meter.part(0, 0.7, meter.detail).track(range(self.schedule.steps), self.schedule.steps):
            self.field.match(self.views, self.observations)
            self.field.step(self.stiffness)
            if step < self.schedule.alignments:
                self.alignment.update(self.ties())
                self.take_alignment()
        fitted = self.field.patches.heights.clone()
        tables = split_views(self.table, self.alignment.cameras, self.centres, self.normals)
        kept = validated(self.field, fitted, list(map(self.first_step, tables)))
        meter.advance(0.85)
        heights = self.with_shading(kept, fitted)
        self.mesh.move(self.displaced(self.field.in_mesh_order(heights) * self.mesh.mobility()))
        return float(kept @ kept / (fitted @ fitted + 1e-30))
