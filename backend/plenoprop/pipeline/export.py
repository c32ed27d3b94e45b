"""Writes the public files, all in one world frame."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image

from ..asset.building import Asset
from ..capture.model import Capture, Solve, unique_labels
from ..geometry import OPENGL_FROM_OPENCV, Array, transform, unit
from ..surface.extraction import Surface
from .folder import replacing, write_json

GLTF_FROM_WORLD = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
ROUGHNESS = 0.85
PLY_HEADER = (
    "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
    "property uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"
)


def write_cameras(path: Path, capture: Capture, solve: Solve, held_out: set[str], world_from_solve: Array) -> None:
    def linked(file: Path) -> str:
        return Path(os.path.relpath(file, path.parent) if file.drive == path.drive else file).as_posix()

    photos = [photo for photo in capture.photos if photo.name in solve.cameras]
    labels, frames = unique_labels([photo.name for photo in photos]), []
    for photo in photos:
        camera = solve.cameras[photo.name].moved(world_from_solve)
        lens = camera.lens
        frame: dict[str, Any] = {"file_path": linked(photo.path), "label": labels[photo.name]}
        frame |= {"mask_path": linked(photo.mask)} if photo.mask else {}
        frame |= {
            "held_out": photo.name in held_out,
            "w": lens.width,
            "h": lens.height,
            "fl_x": lens.fx,
            "fl_y": lens.fy,
        }
        frame |= {term: getattr(lens, term) for term in ("cx", "cy", "k1", "k2", "k3", "p1", "p2")}
        frames.append(frame | {"transform_matrix": (camera.pose @ OPENGL_FROM_OPENCV).tolist()})
    write_json(
        path, {"camera_model": "OPENCV", "upright_photos": True, "ply_file_path": "points.ply", "frames": frames}
    )


def write_points(path: Path, solve: Solve, world_from_solve: Array) -> None:
    """By hand, because trimesh cannot write a cloud with no points, which is what some data sets have."""
    rows = np.empty(len(solve.points), [("point", "<f4", 3), ("colour", "u1", 3)])
    rows["point"], rows["colour"] = transform(world_from_solve, solve.points), solve.colours
    with replacing(path) as stream:
        stream.write(PLY_HEADER.format(len(rows)).encode() + rows.tobytes())


def write_surface(path: Path, surface: Surface, world_from_solve: Array) -> None:
    with replacing(path) as stream:
        trimesh.Trimesh(transform(world_from_solve, surface.vertices), surface.faces, process=False).export(
            stream, "ply"
        )


def write_prop(path: Path, asset: Asset, world_from_solve: Array) -> None:
    gltf_from_solve, mesh = GLTF_FROM_WORLD @ world_from_solve, asset.mesh
    material = trimesh.visual.material.PBRMaterial(
        "prop", baseColorTexture=Image.fromarray(asset.texture), metallicFactor=0.0, roughnessFactor=ROUGHNESS
    )
    prop = trimesh.Trimesh(
        transform(gltf_from_solve, mesh.vertices),
        mesh.faces,
        vertex_normals=unit(mesh.normals @ gltf_from_solve[:3, :3].T),
        visual=trimesh.visual.TextureVisuals(uv=mesh.uvs, material=material),
        process=False,
    )
    scene = trimesh.Scene()
    scene.add_geometry(prop, node_name="prop", geom_name="prop")
    with replacing(path) as stream:
        stream.write(trimesh.exchange.gltf.export_glb(scene, include_normals=True))
