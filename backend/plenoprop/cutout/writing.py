"""Sheets as a GLB, or as an OBJ with its MTL and texture. Each is one named object, and all share the photo."""

import re
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from ..geometry import Array, transform
from ..jobfolder.outputs import Outputs
from .sheets import Sheet

KINDS = (".glb", ".obj")
QUALITY = {"quality": 95, "subsampling": 0}


class PhotoMaterial(trimesh.visual.material.PBRMaterial):
    def __hash__(self) -> int:
        return id(self)  # trimesh would hash the whole photo again for each sheet


def plain_name(name: str) -> str:
    """OBJ parts its words by spaces, and its statements by lines."""
    return re.sub(r"[^\w.-]", "_", name)


def companions(path: Path) -> list[Path]:
    stem = plain_name(path.stem)
    return (
        [path.with_name(f"{stem}.mtl"), path.with_name(f"{stem}_texture.jpg")] if path.suffix.lower() == ".obj" else []
    )


def write_sheets(outputs: Outputs, path: Path, sheets: list[Sheet], picture: Array, file_from_map: Array) -> None:
    texture, scene, is_obj = Image.fromarray(picture).convert("RGB"), trimesh.Scene(), path.suffix.lower() == ".obj"
    texture.format, texture.encoderinfo = "JPEG", QUALITY
    material = PhotoMaterial(
        "cutout", baseColorTexture=texture, metallicFactor=0.0, roughnessFactor=1.0, doubleSided=True
    )
    for sheet in sheets:
        visual = trimesh.visual.TextureVisuals(sheet.uvs, material)
        mesh = trimesh.Trimesh(
            transform(file_from_map, sheet.vertices), sheet.faces.astype(np.int64), visual=visual, process=False
        )
        name = plain_name(sheet.name) if is_obj else sheet.name
        mesh.metadata["name"] = name
        scene.add_geometry(mesh, node_name=name, geom_name=name)
    if is_obj:
        library, photo = companions(path)
        with outputs.writing(photo) as file:
            texture.save(file, "JPEG")
        with outputs.writing(library) as file:
            file.write_bytes(f"newmtl cutout\nKd 1 1 1\nKs 0 0 0\nmap_Kd {photo.name}\n".encode())
        for mesh in scene.geometry.values():
            mesh.visual.material = trimesh.visual.material.SimpleMaterial(name="cutout")
        data = trimesh.exchange.obj.export_obj(scene, False, mtl_name=library.name, header=None).encode()
    else:
        data = trimesh.exchange.gltf.export_glb(scene, include_normals=False)
    with outputs.writing(path) as file:
        file.write_bytes(data)
