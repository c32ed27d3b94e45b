"""A mesh of the artist's own, to bake onto."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.spatial import KDTree

from ..geometry import GLTF_FROM_WORLD, Array, transform
from ..jobfolder.storage import digest
from ..mesh.uv_mesh import UvMesh, uv_areas, with_tangents
from ..protocol.errors import Refusal
from .texels import CAGE

KINDS = (".glb", ".obj", ".ply")
MOST_FACES, MOST_BYTES = 2_000_000, 1 << 30
LEAST_NEAR = 0.6  # share of its area that must lie on the scan


def read_meshes(path: Path) -> list[Any]:
    """Where they stand in their file. Clouds come as they are."""
    if path.suffix.lower() not in (*KINDS, ".stl") or not path.is_file():
        raise Refusal(f"{path} does not exist, or is not a GLB, OBJ, PLY or STL file. Export it as one.")
    if path.stat().st_size > MOST_BYTES:
        raise Refusal(f"{path} is over {MOST_BYTES >> 30} GiB. Give a lighter mesh.")
    try:
        # From its bytes, so that no file which it names is opened.
        parts: list[Any] = trimesh.load_scene(
            io.BytesIO(path.read_bytes()), path.suffix.lower()[1:], process=False
        ).dump()
    except Exception as error:  # its loaders raise whatever a damaged file leads them to
        raise Refusal(f"{path} cannot be read as a mesh ({error!r}). Export it again.") from error
    parts = [part for part in parts if isinstance(part, trimesh.Trimesh | trimesh.PointCloud) and len(part.vertices)]
    if not parts or not all(np.isfinite(part.vertices).all() for part in parts):
        raise Refusal(f"{path} holds no mesh, or one with vertices that are not numbers. Export it again.")
    return parts


@dataclass
class Supplied:
    path: Path
    digest: str
    mesh: UvMesh

    @classmethod
    def read(cls, path: Path) -> "Supplied":
        parts = [part for part in read_meshes(path) if isinstance(part, trimesh.Trimesh) and len(part.faces)]
        uvs: list[Any] = [getattr(part.visual, "uv", None) for part in parts]
        if not parts or any(
            own is None or len(own) != len(part.vertices) for own, part in zip(uvs, parts, strict=True)
        ):
            raise Refusal(f"{path} has no UVs. Unwrap it, and export it again with them.")
        starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        faces, flat = (
            np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate(uvs),
        )
        if len(faces) > MOST_FACES:
            raise Refusal(f"{path} has over {MOST_FACES:,} triangles. Give a lighter mesh.")
        if not np.isfinite(flat).all() or np.abs(flat - 0.5).max() > 0.51 or np.abs(uv_areas(flat, faces)).sum() < 1e-3:
            raise Refusal(f"{path} has UVs that are collapsed, or outside the square from 0 to 1. Pack them into it.")
        vertices, normals = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("vertices", "vertex_normals")
        )
        return cls(path, digest(path), with_tangents(vertices, normals, flat, faces))

    def placed(self, local_from_world: Array, scan: Array) -> UvMesh:
        """On the scan, whose longest side is 1. Exporters differ on whether Y or Z is up, so both are tried."""
        tree, mesh = KDTree(scan[:: len(scan) // 50_000 + 1]), self.mesh
        samples = trimesh.sample.sample_surface(
            trimesh.Trimesh(mesh.vertices, mesh.faces, process=False), 2000, seed=0
        )[0]
        frames = [local_from_world, local_from_world @ GLTF_FROM_WORLD.T]
        misses = [tree.query(transform(frame, samples))[0] for frame in frames]
        best = int(np.argmin(np.mean(misses, 1)))
        if (misses[best] < CAGE).mean() < LEAST_NEAR:
            raise Refusal(
                f"{self.path} is far from the scan: {np.median(misses[best]):.0%} of the prop's size away. "
                "Export it where it stands on the prop, with the same scale."
            )
        return mesh.moved(frames[best])
