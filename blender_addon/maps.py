"""A material's maps as files beside an FBX, in each engine's channels."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

OCCLUSION, ROUGHNESS, METAL = range(3)  # the channels of glTF's packed map


def destinations(node: bpy.types.Node) -> set[str]:
    """The types of the nodes and the names of the sockets that it leads to, however far on."""
    links = [link for output in node.outputs for link in output.links]
    return {name for link in links for name in (link.to_node.type, link.to_socket.name, *destinations(link.to_node))}


def engine_maps(leads_to: set[str], pixels: Any, engine: str) -> dict[str, Any]:
    """By their suffixes, from a node's RGBA pixels. The node is given the first."""
    if "NORMAL_MAP" in leads_to:
        if engine == "unreal":
            pixels[:, 1] = 1 - pixels[:, 1]  # DirectX's green points the other way
        return {"N": pixels}
    if "Base Color" in leads_to:
        return {"BC": pixels}
    maps = {}
    if leads_to & {"Roughness", "Metallic"}:
        maps["ORM"] = pixels
        if engine == "unity":
            maps["MS"] = np.column_stack([pixels[:, [METAL] * 3], 1 - pixels[:, ROUGHNESS]])
    if "Occlusion" in leads_to or not maps:
        maps["AO"] = pixels[:, [OCCLUSION, OCCLUSION, OCCLUSION, 3]]
    return maps


def saved_image(pixels: Any, size: tuple[int, int], file: Path, alpha: bool) -> bpy.types.Image:
    image = bpy.data.images.new("map", *size, alpha=alpha)
    image.pixels.foreach_set(pixels.ravel())
    image.filepath_raw = str(file)
    image.file_format = "PNG"
    image.save()
    return image


def with_saved_maps(material: bpy.types.Material, target: Path, engine: str) -> bpy.types.Material:
    """An FBX file names its maps, so they go beside it."""
    material = material.copy()
    for node in material.node_tree.nodes:
        if node.type != "TEX_IMAGE" or not node.image:
            continue
        pixels = np.empty(len(node.image.pixels), np.float32)
        node.image.pixels.foreach_get(pixels)
        images = [
            saved_image(values, node.image.size, target.with_name(f"T_{target.stem}_{suffix}.png"), suffix == "MS")
            for suffix, values in engine_maps(destinations(node), pixels.reshape(-1, 4), engine).items()
        ]
        node.image = images[0]
    return material
