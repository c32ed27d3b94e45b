"""Writes the surface and the asset, in the world frame, with what the settings add to them."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..asset.building import Asset
from ..geometry import GLTF_FROM_WORLD, Array, transform
from ..jobfolder import files
from ..mesh.decimation import collision_hull, levels_of_detail
from ..progress import Meter
from ..protocol.events import Topic
from ..protocol.settings import Settings
from ..surface.extraction import Surface
from . import formats
from .clouds import write_cloud

MESH_FORMATS = ("obj", "ply", "stl")


def write_surface(folder: Path, surface: Surface, world_from_solve: Array) -> None:
    vertices = transform(world_from_solve, surface.vertices)
    trimesh.Trimesh(vertices, surface.faces, process=False).export(folder / files.SURFACE)
    write_cloud(folder / files.DENSE, vertices[surface.seen], surface.colours[surface.seen])


def write_asset(folder: Path, asset: Asset, settings: Settings, world_from_solve: Array) -> list[int]:
    """Returns the triangles in each level of detail."""
    top, extras, kinds = (
        asset.moved(world_from_solve),
        folder / files.EXTRAS,
        settings.extras.intersection(MESH_FORMATS),
    )
    lighter = levels_of_detail(top.vertices, top.faces, top.uvs, settings.lods) if settings.lods else []
    levels = [top, *(formats.with_faces(top, faces) for faces in lighter)]
    names = [f"{formats.NAME}_LOD{number}" for number in range(len(levels))]
    formats.write_textured(folder / files.PROP, {formats.NAME: top}, asset)
    if settings.lods:
        formats.write_textured(folder / files.LODS, dict(zip(names, levels, strict=True)), asset)
    extras.mkdir(exist_ok=True)
    if settings.extras & {"obj", "png"} or settings.normals == "directx":
        formats.write_maps(extras, asset, settings.normals == "directx")
    for kind in kinds:
        for name, level in zip([formats.NAME, *names[1:]], levels, strict=True):
            formats.write_plain(extras / f"{name}.{kind}", level, asset)
    if settings.collision:
        hull = collision_hull(top.vertices)
        formats.write_hull(folder / files.COLLISION, hull)
        for kind in kinds:
            placed = hull.copy().apply_transform(GLTF_FROM_WORLD) if kind == "obj" else hull
            placed.export(extras / f"{formats.NAME}_collision.{kind}")
    return [len(level.faces) for level in levels]


def write_prop(
    surface: Surface, asset: Asset, settings: Settings, world_from_solve: Array, meter: Meter, folder: Path
) -> dict[str, Any]:
    write_surface(folder, surface, world_from_solve)
    levels = write_asset(folder, asset, settings, world_from_solve)
    if len(levels) <= settings.lods:
        meter.caution(Topic.TRIANGLE_BUDGET, f"The UV seams allow no level of detail under {levels[-1]:,} triangles.")
    return {"levels_of_detail": levels, "size": np.ptp(transform(world_from_solve, surface.vertices), axis=0).tolist()}
