"""The surface that is baked from once the artist has edited the prop: the scan where they agree, else the edit."""

import numpy as np

from ..geometry import Array, unit
from ..mesh.polygons import Polygons
from .texels import FullSurface, ScanSampler, SurfaceSamples

USUAL_QUANTILE = 0.75  # of the distances between the edit and the scan, that decimation alone explains
TOLERANCE = 4  # times that distance
OCCLUSION_RAYS = 1_000_000


class EditedSurface:
    def __init__(self, scan: ScanSampler, edit: Polygons, patches: int) -> None:
        """The last `patches` faces of the edit close its holes."""
        self.scan = scan
        own_faces, patch_faces = np.split(edit.faces, [len(edit.faces) - patches])
        patch_vertices, patch_faces = np.unique(patch_faces, return_inverse=True)  # apart, so that their rims are sharp
        vertices = np.vstack([edit.vertices, edit.vertices[patch_vertices]])
        faces = np.vstack([own_faces, len(edit.vertices) + patch_faces.reshape(-1, 3)])
        self.edit = FullSurface(vertices, faces, scan.surface.cell)

        centres = self.edit.vertices[faces].mean(1)
        distances = np.abs(scan.sample(centres, unit(self.edit.normals[faces].sum(1))).heights)
        self.tolerance = max(TOLERANCE * float(np.quantile(distances, USUAL_QUANTILE)), scan.surface.cell / 2)
        occlusion = self.edit.ambient_occlusion(OCCLUSION_RAYS)
        gain = occlusion - scan.sample(self.edit.vertices, self.edit.normals).occlusion  # as where a part has gone
        is_patch = np.arange(len(vertices)) >= len(edit.vertices)
        self.attributes = np.column_stack([self.edit.vertices, self.edit.normals, occlusion, gain, is_patch]).astype(
            np.float32
        )

    def sample(self, points: Array, normals: Array) -> SurfaceSamples:
        """A part that was moved keeps the scan's colour. A patch off the scan has none, and takes its neighbours'."""
        scanned = self.scan.sample(points, normals)
        values, found = self.edit.sample_along_normals(points, normals, self.attributes)
        own_points, own_normals = np.split(values[:, :6], 2, 1)
        occlusion, gain, is_patch = values[:, 6:].T
        heights = np.einsum("nd,nd->n", own_points - points, normals)
        apart = (np.abs(scanned.heights - heights) / self.tolerance - 1).clip(0, 1)
        novelty = found * np.where(scanned.on_scan, apart, 1)
        on_scan = scanned.on_scan & (novelty * is_patch < 0.5)

        def blended(old: Array, new: Array) -> Array:
            return (old.T + novelty * (new - old).T).T

        return SurfaceSamples(
            points=np.where(on_scan[:, None], scanned.points, points),
            normals=blended(scanned.normals, own_normals),
            occlusion=blended(scanned.occlusion + gain, occlusion).clip(0, 1),
            heights=blended(scanned.heights, heights),
            on_scan=on_scan,
        )
