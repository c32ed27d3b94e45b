"""Meshes that go from the scene to a job, to be baked onto, and the UVs that come back."""

import shutil
import tempfile
from pathlib import Path

import bmesh
import bpy
import numpy as np
from mathutils.kdtree import KDTree

from plenoprop.jobfolder import files
from plenoprop.jobfolder.storage import digest, partial_file

from .exporting import evaluated_copy, scratch_objects
from .lod_and_collision import positions
from .placing import scan_from_object


def corner_counts(mesh: bpy.types.Mesh) -> np.ndarray:
    counts = np.empty(len(mesh.polygons), np.int32)
    mesh.polygons.foreach_get("loop_total", counts)
    return counts


def split_ngons(mesh: bpy.types.Mesh) -> None:
    if corner_counts(mesh).max(initial=0) > 4:
        bm = bmesh.new()
        bm.from_mesh(mesh)
        bmesh.ops.triangulate(bm, faces=[face for face in bm.faces if len(face.verts) > 4])
        bm.to_mesh(mesh)
        bm.free()


def write_mesh(obj: bpy.types.Object, root: bpy.types.Object, with_uvs: bool) -> Path:
    """As it stands on the scan, into a temporary OBJ file. Without UVs it keeps its quads."""
    file = Path(tempfile.mkdtemp(dir=bpy.app.tempdir), "mesh.obj")
    with scratch_objects(["mesh"]):
        split_ngons(evaluated_copy(obj, "mesh", scan_from_object(obj, root)).data)
        bpy.ops.wm.obj_export(
            filepath=str(file),
            export_selected_objects=True,
            export_materials=False,
            export_uv=with_uvs,
            export_normals=with_uvs,
            export_triangulated_mesh=with_uvs,
        )
    return file


def store_edit(obj: bpy.types.Object, root: bpy.types.Object, job: Path) -> Path:
    """In the job folder, where later runs find it. Its name is its content's, so it replaces no other."""
    file = write_mesh(obj, root, with_uvs=False)
    target = job / files.EDITS / f"prop-{digest(file)[:12]}.obj"
    target.parent.mkdir(exist_ok=True)
    if not target.exists():
        with partial_file(target) as partial:
            shutil.copyfile(file, partial)
            partial.replace(target)
    return target


def can_take_uvs(obj: bpy.types.Object) -> bool:
    """Whether a job would cut its seams along edges that the mesh itself has."""
    counts = np.bincount(corner_counts(obj.data), minlength=5)
    return not obj.modifiers and not counts[5:].any() and (not counts[4] or counts[4] >= counts[3])


def unwrap_in_blender(obj: bpy.types.Object) -> None:
    """With the object active and selected."""
    others = [other for other in bpy.context.selected_objects if other != obj]
    for other in others:
        other.select_set(False)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.smart_project(island_margin=0.005)
    bpy.ops.object.mode_set(mode="OBJECT")
    for other in others:
        other.select_set(True)


def corner_points(mesh: bpy.types.Mesh) -> np.ndarray:
    vertices = np.empty(len(mesh.loops), np.int32)
    mesh.loops.foreach_get("vertex_index", vertices)
    return positions(mesh)[vertices]


def copy_uvs(baked: bpy.types.Mesh, target: bpy.types.Object, root: bpy.types.Object) -> None:
    """`baked` is the target's triangles in the scan's frame. A face is found by one triangle, and its UVs by place."""
    scan_from_target = np.array(scan_from_object(target, root))
    points = corner_points(target.data) @ scan_from_target[:3, :3].T + scan_from_target[:3, 3]
    triangles = corner_points(baked).reshape(-1, 3, 3)
    baked_uvs = np.empty((len(triangles), 3, 2), np.float32)
    baked.uv_layers[0].uv.foreach_get("vector", baked_uvs.ravel())
    tree = KDTree(len(triangles))
    for number, centre in enumerate(triangles.mean(1).tolist()):
        tree.insert(centre, number)
    tree.balance()
    uvs = np.empty((len(points), 2), np.float32)
    for polygon in target.data.polygons:
        corners = np.array(polygon.loop_indices)
        halves = [corners] if len(corners) == 3 else [np.delete(corners, left_out) for left_out in range(4)]
        nearest = sorted((tree.find(points[half].mean(0))[1:] for half in halves), key=lambda found: found[1])
        own = [number for number, _ in nearest[:2]]
        distances = np.linalg.norm(triangles[own].reshape(-1, 3) - points[corners, None], axis=2)
        uvs[corners] = baked_uvs[own].reshape(-1, 2)[distances.argmin(1)]
    target.data.uv_layers.new().uv.foreach_set("vector", uvs.ravel())
