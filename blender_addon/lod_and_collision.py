"""Levels of detail and a collision hull for an export, where the job made none or too few.

They are made here, by Blender's own tools, so that they follow the prop as the artist has edited it, and need neither
the photos nor a backend.
"""

import bmesh
import bpy
import numpy as np
from mathutils import Vector
from mathutils.geometry import points_in_planes

SLANTED_PLANES = 42  # with the box's six, a hull of under 200 triangles


def positions(mesh: bpy.types.Mesh) -> np.ndarray:
    values = np.empty(3 * len(mesh.vertices), np.float32)
    mesh.attributes["position"].data.foreach_get("vector", values)
    return values.reshape(-1, 3)


def evaluated_mesh(obj: bpy.types.Object) -> bpy.types.Mesh:
    """A new mesh, with the object's modifiers applied."""
    depsgraph = bpy.context.evaluated_depsgraph_get()
    return bpy.data.meshes.new_from_object(
        obj.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
    )


def halve(obj: bpy.types.Object) -> None:
    """By quadric edge collapses (Garland and Heckbert, 1997), which keep its UVs and materials."""
    decimation = obj.modifiers.new("Half", "DECIMATE")
    decimation.ratio = 0.5
    decimation.use_collapse_triangulate = True
    halved = evaluated_mesh(obj)
    obj.modifiers.remove(decimation)
    obj.data = halved


def fibonacci_directions(count: int) -> np.ndarray:
    """A Fibonacci lattice on the sphere."""
    heights = 1 - (2 * np.arange(count) + 1) / count
    azimuths = np.arange(count) * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])


def collision_hull(mesh: bpy.types.Mesh) -> bpy.types.Mesh:
    """A k-DOP, in the frame where the prop's box is a cube. It holds the whole prop, and stands on its base."""
    points = positions(mesh)
    centre = (points.min(0) + points.max(0)) / 2
    sides = np.maximum(np.ptp(points, axis=0), 1e-3 * np.ptp(points))
    normals = np.vstack([np.eye(3), -np.eye(3), fibonacci_directions(SLANTED_PLANES)])
    offsets = ((points - centre) / sides @ normals.T).max(0) + 1e-4
    planes = [Vector((*normal, -offset)) for normal, offset in zip(normals, offsets, strict=True)]
    corners, _ = points_in_planes(planes)
    bm = bmesh.new()
    for corner in corners:
        bm.verts.new(corner)
    bmesh.ops.remove_doubles(bm, verts=bm.verts, dist=1e-5)
    bmesh.ops.convex_hull(bm, input=bm.verts)
    bmesh.ops.delete(bm, geom=[vertex for vertex in bm.verts if not vertex.link_faces], context="VERTS")
    for vertex in bm.verts:
        vertex.co = np.array(vertex.co) * sides + centre
    hull = bpy.data.meshes.new("hull")
    bm.to_mesh(hull)
    bm.free()
    return hull
