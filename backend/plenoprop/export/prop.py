"""Writes the surface and the asset, in the world frame, with what the settings add to them."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..asset.building import Asset
from ..detail.refinement import Detail
from ..geometry import GLTF_FROM_WORLD, Array, scale_of, transform
from ..jobfolder import files
from ..material.model import Material
from ..mesh.collision import collision_hull
from ..mesh.decimation import levels_of_detail
from ..progress import Meter
from ..protocol.events import Topic
from ..protocol.settings import Settings
from ..surface.extraction import Surface
from . import formats
from .clouds import write_cloud
from .light import write_light

MESH_FORMATS = ("obj", "ply", "stl")


def write_surface(folder: Path, surface: Surface, detail: Detail, world_from_solve: Array) -> None:
    vertices = transform(world_from_solve, detail.vertices)
    trimesh.Trimesh(vertices, detail.faces, process=False).export(folder / files.SURFACE)
    points = transform(world_from_solve, surface.vertices[surface.seen])
    write_cloud(folder / files.DENSE, points, surface.colours[surface.seen])


def write_asset(folder: Path, asset: Asset, settings: Settings, world_from_solve: Array) -> list[int]:
    """Returns the triangles in each level of detail."""
    mesh = asset.moved(world_from_solve)
    lod_faces = levels_of_detail(mesh.vertices, mesh.faces, mesh.uvs, settings.lods) if settings.lods else []
    levels = [mesh, *(formats.with_faces(mesh, faces) for faces in lod_faces)]
    names = [f"{formats.NAME}_LOD{number}" for number in range(len(levels))]
    formats.write_textured(folder / files.PROP, {formats.NAME: mesh}, asset)
    if settings.lods:
        formats.write_textured(folder / files.LODS, dict(zip(names, levels, strict=True)), asset)

    extras = folder / files.EXTRAS
    extras.mkdir(exist_ok=True)
    directx = settings.normals == "directx"
    if settings.extra_formats & {"obj", "png"} or directx:
        formats.write_maps(extras, asset, directx)
    if "height" in settings.extra_formats:
        formats.fast_png(asset.height_map).save(extras / f"{formats.NAME}_height.png")
    if "usdz" in settings.extra_formats:
        from .usdz import write_usdz  # it loads large libraries

        write_usdz(extras / f"{formats.NAME}.usdz", mesh, asset)
    extensions = settings.extra_formats.intersection(MESH_FORMATS)
    for extension in extensions:
        for name, level in zip([formats.NAME, *names[1:]], levels, strict=True):
            formats.write_mesh(extras / f"{name}.{extension}", level, asset, int(asset.quads) if level is mesh else 0)

    if settings.collision:
        hull = collision_hull(mesh.vertices)
        formats.write_hull(folder / files.COLLISION, hull)
        for extension in extensions:
            oriented = hull.copy().apply_transform(GLTF_FROM_WORLD) if extension == "obj" else hull
            oriented.export(extras / f"{formats.NAME}_collision.{extension}")
    return [len(level.faces) for level in levels]


def write_prop(
    surface: Surface,
    detail: Detail,
    material: Material,
    asset: Asset,
    settings: Settings,
    world_from_solve: Array,
    meter: Meter,
    folder: Path,
) -> dict[str, Any]:
    write_surface(folder, surface, detail, world_from_solve)
    if material.is_solved:
        write_light(folder / files.LIGHT, material.light, surface.local_from_solve @ np.linalg.inv(world_from_solve))
    triangle_counts = write_asset(folder, asset, settings, world_from_solve)
    if len(triangle_counts) <= settings.lods:
        text = f"The UV seams allow no level of detail under {triangle_counts[-1]:,} triangles."
        meter.caution(Topic.TRIANGLE_BUDGET, text)
    size = np.ptp(transform(world_from_solve, asset.vertices if settings.edited else detail.vertices), axis=0)
    height_range = float(asset.height_range) * scale_of(world_from_solve)
    return {"levels_of_detail": triangle_counts, "size": size.tolist(), "height_range": height_range}
