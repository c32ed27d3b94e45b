"""Sheets as a GLB, or as an OBJ with its MTL and texture. Each is one named object, and all share the photo."""

import re
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from ..geometry import Array, transform
from ..jobfolder.outputs import Outputs
from .sheets import Sheet

MESH_SUFFIXES = (".glb", ".obj")
JPEG_OPTIONS = {"quality": 95, "subsampling": 0}


class PhotoMaterial(trimesh.visual.material.PBRMaterial):
    def __hash__(self) -> int:
        return id(self)  # trimesh would hash the whole photo again for each sheet


def obj_name(name: str) -> str:
    """OBJ separates its words by spaces, and its statements by lines."""
    return re.sub(r"[^\w.-]", "_", name)


def is_obj(path: Path) -> bool:
    return path.suffix.lower() == ".obj"


def companions(path: Path) -> list[Path]:
    """An OBJ's material library and texture."""
    if not is_obj(path):
        return []
    stem = obj_name(path.stem)
    return [path.with_name(f"{stem}.mtl"), path.with_name(f"{stem}_texture.jpg")]


def write_sheets(outputs: Outputs, path: Path, sheets: list[Sheet], picture: Array, file_from_map: Array) -> None:
    texture = Image.fromarray(picture).convert("RGB")
    texture.format = "JPEG"
    texture.encoderinfo = JPEG_OPTIONS
    material = PhotoMaterial(
        "cutout", baseColorTexture=texture, metallicFactor=0.0, roughnessFactor=1.0, doubleSided=True
    )
    scene = trimesh.Scene()
    for sheet in sheets:
        visual = trimesh.visual.TextureVisuals(sheet.uvs, material)
        vertices = transform(file_from_map, sheet.vertices)
        mesh = trimesh.Trimesh(vertices, sheet.faces.astype(np.int64), visual=visual, process=False)
        name = obj_name(sheet.name) if is_obj(path) else sheet.name
        mesh.metadata["name"] = name
        scene.add_geometry(mesh, node_name=name, geom_name=name)
    if is_obj(path):
        mtl_path, texture_path = companions(path)
        with outputs.writing(texture_path) as file:
            texture.save(file, "JPEG")
        with outputs.writing(mtl_path) as file:
            file.write_bytes(f"newmtl cutout\nKd 1 1 1\nKs 0 0 0\nmap_Kd {texture_path.name}\n".encode())
        for mesh in scene.geometry.values():
            mesh.visual.material = trimesh.visual.material.SimpleMaterial(name="cutout")
        data = trimesh.exchange.obj.export_obj(scene, False, mtl_name=mtl_path.name, header=None).encode()
    else:
        data = trimesh.exchange.gltf.export_glb(scene, include_normals=False)
    with outputs.writing(path) as file:
        file.write_bytes(data)
