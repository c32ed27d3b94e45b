"""Files a scan's prop in an asset library: a .blend of its own, marked as an asset, with a preview."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector
from mathutils.bvhtree import BVHTree

from plenoprop.protocol.errors import Refusal

from .exporting import evaluated_copy, export_scale, scratch_objects
from .importers import with_role
from .lod_and_collision import positions
from .maps import destinations
from .paths import forget_source
from .targets import inputs_of, open_outputs
from .units import metres_per_unit

PREVIEW_SIDE = 256
TEXTURE_SIDE = 512  # of the copy that the preview is coloured from
TOWARDS_EYE = Vector((0.6, -1, 0.5)).normalized()
TOWARDS_LAMP = np.array([0.0, -0.6, 0.8])
AMBIENT = 0.6


def texture_nodes(obj: bpy.types.Object) -> list[bpy.types.Node]:
    trees = [material.node_tree for material in obj.data.materials if material and material.node_tree]
    return [node for tree in trees for node in tree.nodes if node.type == "TEX_IMAGE" and node.image]


def base_colours(obj: bpy.types.Object, uvs: np.ndarray) -> np.ndarray:
    nodes = [node for node in texture_nodes(obj) if "Base Color" in destinations(node)]
    if not nodes:
        return np.full((len(uvs), 3), 0.8)
    image = nodes[0].image.copy()
    image.scale(TEXTURE_SIDE, TEXTURE_SIDE)
    pixels = np.empty((TEXTURE_SIDE, TEXTURE_SIDE, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    columns, rows = (uvs.T * TEXTURE_SIDE).astype(int) % TEXTURE_SIDE
    return pixels[rows, columns, :3]


def corner_values(collection: Any, name: str, width: int) -> np.ndarray:
    values = np.empty((len(collection), width), np.float32)
    collection.foreach_get(name, values.ravel())
    return values


def draw_preview(obj: bpy.types.Object) -> np.ndarray:
    """RGBA rows, from the bottom. It casts its own rays, since Blender makes no previews without a window."""
    mesh = obj.data
    corners, faces = np.empty((2, len(mesh.loop_triangles), 3), np.int32)
    mesh.loop_triangles.foreach_get("loops", corners.ravel())
    mesh.loop_triangles.foreach_get("vertices", faces.ravel())
    points = positions(mesh) @ np.array(TOWARDS_EYE.to_track_quat("Z", "Y").to_matrix())
    points -= (points.min(0) + points.max(0)) / 2
    points = points * (0.94 * PREVIEW_SIDE / np.ptp(points[:, :2], axis=0).max()) + PREVIEW_SIDE / 2
    tree = BVHTree.FromPolygons(points.tolist(), faces.tolist())
    above = points[:, 2].max() + 1
    pixels = np.indices((PREVIEW_SIDE, PREVIEW_SIDE))[::-1].reshape(2, -1).T + 0.5
    found = np.array([tree.ray_cast((x, y, above), (0, 0, -1))[2] for x, y in pixels.tolist()], float)
    hit = np.isfinite(found)
    triangles = found[hit].astype(int)

    offsets = points[faces[triangles], :2] - pixels[hit, None]
    weights = np.abs(np.linalg.det(np.stack([np.roll(offsets, -1, 1), np.roll(offsets, 1, 1)], 2))) + 1e-9
    weights /= weights.sum(1, keepdims=True)

    def interpolated(values: np.ndarray) -> np.ndarray:
        return np.einsum("nc,ncd->nd", weights, values[corners[triangles]])

    normals = interpolated(corner_values(mesh.corner_normals, "vector", 3))
    uvs = interpolated(corner_values(mesh.uv_layers[0].uv, "vector", 2)) if mesh.uv_layers else normals[:, :2]
    shading = AMBIENT + (1.1 - AMBIENT) * (normals @ TOWARDS_LAMP).clip(0)
    picture = np.zeros((len(pixels), 4), np.float32)
    picture[hit] = np.column_stack([(base_colours(obj, uvs) * shading[:, None]).clip(0, 1), np.ones(len(uvs))])
    return picture


def library_file(root: bpy.types.Object, library: Path) -> Path:
    if not with_role(root, "prop"):
        raise Refusal(f"{root.name} holds no prop to file. Reconstruct it first.")
    target = library / f"{bpy.path.clean_name(root.name)}.blend"
    open_outputs(inputs_of(root)).prepare(target)
    return target


def file_in_library(root: bpy.types.Object, target: Path, requested: dict[str, Any]) -> None:
    """In the scene's units, with its pivot at its base."""
    (prop, *_) = with_role(root, "prop")
    name = root.name
    scale = Matrix.Scale(1 / metres_per_unit(), 4) @ export_scale(root, prop, requested)
    inputs = inputs_of(root)
    with scratch_objects([name]), open_outputs(inputs) as outputs:
        asset = evaluated_copy(prop, name, scale @ prop.matrix_local)
        asset.asset_mark()
        asset.asset_data.tags.new("scan")
        preview = asset.preview_ensure()
        preview.image_size = PREVIEW_SIDE, PREVIEW_SIDE
        preview.image_pixels_float.foreach_set(draw_preview(asset).ravel())
        for node in texture_nodes(asset):
            forget_source(node.image)
        with outputs.writing(target) as file:
            bpy.data.libraries.write(str(file), {asset}, path_remap="NONE", compress=True)
