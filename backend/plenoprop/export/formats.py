"""An asset as GLB, OBJ, PLY and STL files, by trimesh, and its maps as PNG files."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image

from ..asset.building import Asset
from ..capture.photos import in_threads
from ..geometry import GLTF_FROM_WORLD, Array, transform
from ..mesh.polygons import quads_and_triangles
from ..mesh.topology import compact_vertices
from ..mesh.uv_mesh import UvMesh

NAME = "prop"
MATERIAL = f"""newmtl {NAME}
Kd 1 1 1
Ks 0.04 0.04 0.04
Ns 20
map_Kd {NAME}_base_colour.png
map_Pr {NAME}_roughness.png
map_Pm {NAME}_metallic.png
map_Bump -bm 1 {NAME}_normal.png
"""


def fast_png(pixels: Array) -> Image.Image:
    image = Image.fromarray(pixels)
    image.encoderinfo = {"compress_level": 2}  # trimesh saves it, and the default is five times slower for a tenth less
    return image


def with_faces(mesh: UvMesh, faces: Array) -> UvMesh:
    used, faces = compact_vertices(faces, len(mesh.vertices))
    return UvMesh(mesh.vertices[used], mesh.normals[used], mesh.tangents[used], mesh.uvs[used], faces)


def as_trimesh(mesh: UvMesh, material: Any) -> trimesh.Trimesh:
    visual = trimesh.visual.TextureVisuals(uv=mesh.uvs, material=material)
    return trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_normals=mesh.normals, visual=visual, process=False)


def restore_tangent_names(tree: dict[str, Any]) -> None:
    """trimesh marks every attribute that it does not know as application-specific, with an underscore."""
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            attributes = primitive["attributes"]
            if "_TANGENT" in attributes:
                attributes["TANGENT"] = attributes.pop("_TANGENT")


def finish_tree(tree: dict[str, Any]) -> None:
    """The occlusion shares the packed map, which trimesh would store twice."""
    restore_tangent_names(tree)
    for material in tree.get("materials", []):
        if packed := material.get("pbrMetallicRoughness", {}).get("metallicRoughnessTexture"):
            material["occlusionTexture"] = packed


def write_glb(path: Path, parts: dict[str, trimesh.Trimesh]) -> None:
    scene = trimesh.Scene()
    for name, part in parts.items():
        scene.add_geometry(part, node_name=name, geom_name=name)
    glb = trimesh.exchange.gltf.export_glb(scene, include_normals=True, tree_postprocessor=finish_tree)
    path.write_bytes(glb)


def write_textured(path: Path, meshes: dict[str, UvMesh], asset: Asset) -> None:
    """The meshes share one material."""
    material = trimesh.visual.material.PBRMaterial(
        NAME,
        baseColorTexture=fast_png(asset.base_colour),
        normalTexture=fast_png(asset.normal_map),
        metallicRoughnessTexture=fast_png(asset.packed_map),
        metallicFactor=1.0,
        roughnessFactor=1.0,
    )
    parts = {}
    for name, mesh in meshes.items():
        y_up = mesh.moved(GLTF_FROM_WORLD)
        parts[name] = as_trimesh(y_up, material)
        parts[name].vertex_attributes["TANGENT"] = y_up.tangents.astype(np.float32)
    write_glb(path, parts)


def write_hull(path: Path, hull: trimesh.Trimesh) -> None:
    write_glb(path, {f"{NAME}_collision": trimesh.Trimesh(transform(GLTF_FROM_WORLD, hull.vertices), hull.faces)})


def write_maps(folder: Path, asset: Asset, directx: bool) -> None:
    """DirectX's normal maps have green down."""
    normal_map = asset.normal_map ^ np.array([0, 255, 0], np.uint8) if directx else asset.normal_map
    maps = {"base_colour": asset.base_colour, "normal": normal_map, "occlusion": asset.occlusion}
    maps |= {"roughness": asset.roughness, "metallic": asset.metal, "orm": asset.packed_map}
    list(in_threads(lambda name: fast_png(maps[name]).save(folder / f"{NAME}_{name}.png"), maps))


def write_obj(path: Path, mesh: UvMesh, quads: int) -> None:
    """It names the maps, and has Y up, as its readers assume. trimesh writes neither quads nor a normal map."""
    mesh = mesh.moved(GLTF_FROM_WORLD)
    points, welded = np.unique(mesh.vertices, axis=0, return_inverse=True)
    with path.open("w", encoding="ascii") as stream:
        stream.write(f"mtllib {NAME}.mtl\nusemtl {NAME}\n")
        np.savetxt(stream, points, "v %.9g %.9g %.9g")
        np.savetxt(stream, mesh.uvs, "vt %.8f %.8f")
        np.savetxt(stream, mesh.normals, "vn %.6f %.6f %.6f")
        for faces in quads_and_triangles(mesh.faces, quads):
            corners = 1 + np.dstack([welded[faces], faces, faces])
            np.savetxt(stream, corners.reshape(-1, 3 * faces.shape[1]), "f" + " %d/%d/%d" * faces.shape[1])
    path.with_name(f"{NAME}.mtl").write_text(MATERIAL, "ascii")


def write_mesh(path: Path, mesh: UvMesh, asset: Asset, quads: int) -> None:
    """As OBJ, PLY or STL, by the suffix. PLY has the base colour at its vertices."""
    if path.suffix == ".obj":
        write_obj(path, mesh, quads)
        return
    colours = trimesh.visual.uv_to_color(mesh.uvs, Image.fromarray(asset.base_colour))
    trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colours).export(path)
