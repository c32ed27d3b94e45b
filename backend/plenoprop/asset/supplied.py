"""A mesh that the artist supplies to bake onto: a retopology, or the prop as they have edited it."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.spatial import KDTree

from ..geometry import GLTF_FROM_WORLD, Array, transform
from ..jobfolder.storage import digest
from ..mesh.normals import face_area_normals
from ..mesh.polygons import Polygons, with_quads_first
from ..mesh.topology import compact_vertices, component_labels
from ..mesh.uv_mesh import UvMesh, uv_areas, with_tangents
from ..protocol.errors import Refusal
from .texels import CAGE

MESH_SUFFIXES = (".glb", ".obj", ".ply", ".stl")
MAX_FACES = 2_000_000
MAX_EDIT_FACES = 8_000_000  # it is then decimated
MAX_BYTES = 1 << 30
MIN_SHARE_ON_SCAN = 0.6  # of its area


def read_meshes(path: Path) -> list[Any]:
    """With their file's transforms applied. Clouds come as they are."""
    suffix = path.suffix.lower()
    if suffix not in MESH_SUFFIXES or not path.is_file():
        raise Refusal(f"{path} does not exist, or is not a GLB, OBJ, PLY or STL file. Export it as one.")
    if path.stat().st_size > MAX_BYTES:
        raise Refusal(f"{path} is over {MAX_BYTES >> 30} GiB. Give a lighter mesh.")
    try:
        # From its bytes, so that no file which it names is opened.
        parts: list[Any] = trimesh.load_scene(io.BytesIO(path.read_bytes()), suffix[1:], process=False).dump()
    except Exception as error:  # its loaders raise whatever a damaged file leads them to
        raise Refusal(f"{path} cannot be read as a mesh ({error!r}). Export it again.") from error
    parts = [part for part in parts if isinstance(part, trimesh.Trimesh | trimesh.PointCloud) and len(part.vertices)]
    if not parts or not all(np.isfinite(part.vertices).all() for part in parts):
        raise Refusal(f"{path} holds no mesh, or one with vertices that are not numbers. Export it again.")
    return parts


def has_uvs(part: Any) -> bool:
    uvs = getattr(part.visual, "uv", None)
    return uvs is not None and len(uvs) == len(part.vertices)


def uvs_are_usable(uvs: Array, faces: Array) -> bool:
    if not np.isfinite(uvs).all():
        return False
    in_unit_square = np.abs(uvs - 0.5).max() <= 0.51
    return bool(in_unit_square and np.abs(uv_areas(uvs, faces)).sum() >= 1e-3)


def welded(vertices: Array, faces: Array) -> Polygons:
    """With one vertex at each position, no collapsed or doubled face, and neighbours that face the same way."""
    vertices, numbers = np.unique(vertices, axis=0, return_inverse=True)
    faces = numbers[faces]
    mesh = trimesh.Trimesh(vertices, faces[(faces != np.roll(faces, 1, 1)).all(1)], process=False)
    mesh.update_faces(mesh.unique_faces())
    if len(mesh.faces) and not mesh.is_winding_consistent:
        given_normals = mesh.face_normals.copy()
        trimesh.repair.fix_winding(mesh)
        pieces = component_labels(mesh.faces, len(vertices))[mesh.faces[:, 0]]
        kept = np.bincount(pieces, (given_normals * face_area_normals(vertices, mesh.faces)).sum(1)) >= 0
        mesh.faces = np.where(kept[pieces, None], mesh.faces, mesh.faces[:, ::-1])  # as most of each piece was
    used, faces = compact_vertices(np.array(mesh.faces), len(vertices))
    return Polygons(vertices[used], *with_quads_first(faces))


@dataclass
class SuppliedMesh:
    path: Path
    digest: str
    polygons: Polygons
    unwrapped: UvMesh | None = None  # if it has UVs, which are then kept
    is_edit: bool = False

    @classmethod
    def read(cls, path: Path, is_edit: bool = False) -> "SuppliedMesh":
        parts: list[Any] = [part for part in read_meshes(path) if isinstance(part, trimesh.Trimesh) and len(part.faces)]
        if not sum(part.area for part in parts):
            raise Refusal(f"{path} has no faces. Export it again with them.")
        offsets = np.cumsum([0, *(len(part.vertices) for part in parts)])
        faces = np.concatenate([part.faces + offset for part, offset in zip(parts, offsets, strict=False)])
        vertices = np.concatenate([part.vertices for part in parts])
        keeps_uvs = not is_edit and all(map(has_uvs, parts))
        if len(faces) > (most := MAX_EDIT_FACES if is_edit else MAX_FACES):
            raise Refusal(f"{path} has over {most:,} triangles. Give a lighter mesh.")
        if not keeps_uvs:
            return cls(path, digest(path), welded(vertices, faces), is_edit=is_edit)
        uvs = np.concatenate([part.visual.uv for part in parts])
        if not uvs_are_usable(uvs, faces):
            raise Refusal(f"{path} has UVs that are collapsed, or outside the square from 0 to 1. Pack them into it.")
        normals = np.concatenate([part.vertex_normals for part in parts])
        return cls(path, digest(path), Polygons(vertices, faces), with_tangents(vertices, normals, uvs, faces))

    def frame_on_scan(self, local_from_world: Array, scan: Array) -> Array:
        """`local_from_file`. The scan's longest side is 1. Exporters differ on Y or Z up, so both are tried."""
        stride = len(scan) // 50_000 + 1
        tree = KDTree(scan[::stride])
        triangles = trimesh.Trimesh(self.polygons.vertices, self.polygons.faces, process=False)
        samples = trimesh.sample.sample_surface(triangles, 2000, seed=0)[0]
        frames = [local_from_world, local_from_world @ GLTF_FROM_WORLD.T]
        distances = [tree.query(transform(frame, samples))[0] for frame in frames]
        best = int(np.argmin(np.mean(distances, 1)))
        if (distances[best] < CAGE).mean() < MIN_SHARE_ON_SCAN:
            raise Refusal(
                f"{self.path} is far from the scan: {np.median(distances[best]):.0%} of the prop's size away. "
                "Export it where it stands on the prop, with the same scale."
            )
        return frames[best]
