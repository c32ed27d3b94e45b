"""Tells the objects that are just as an import left them from those that the artist has edited, copied or used."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import bpy
import numpy as np

MARK, ROLE = "plenoprop_mark", "plenoprop_role"
PLAIN = ("BOOLEAN", "INT", "FLOAT", "STRING", "ENUM")
UNIMPORTANT = (
    "select",
    "location_absolute",
    "tag",
    "use_fake_user",
    "use_extra_user",
    "is_runtime_data",
    "is_active",
    "show_expanded",
)


def values_of(owner: Any) -> list[Any]:
    own = (entry for entry in owner.bl_rna.properties if entry.type in PLAIN and not entry.is_readonly)
    values = (getattr(owner, entry.identifier) for entry in own if entry.identifier not in UNIMPORTANT)
    return [
        value if isinstance(value, str | int | float) else sorted(value) if isinstance(value, set) else [*value]
        for value in values
    ]


def summed(items: Any, name: str, width: int, dtype: Any) -> int:
    items.foreach_get(name, values := np.empty(len(items) * width, dtype))
    return zlib.crc32(values.data)


def tree_traits(tree: bpy.types.NodeTree) -> Iterator[Any]:
    yield [(link.from_node.name, link.to_socket.identifier) for link in tree.links]
    for node in tree.nodes:
        defaults = (getattr(socket, "default_value", 0) for socket in node.inputs)
        yield (
            node.name,
            [
                value if isinstance(value, str | int | float) else [*value] if hasattr(value, "__len__") else 0
                for value in defaults
            ],
        )
        if image := getattr(node, "image", None):
            yield image.is_dirty, image.packed_file and zlib.crc32(image.packed_file.data)


def traits(member: bpy.types.Object) -> Iterator[Any]:
    """Hiding and selecting are no edits."""
    yield member.name, [round(number, 5) for row in member.matrix_basis for number in row], bool(member.animation_data)
    yield [(own.name, own.type) for own in (*member.modifiers, *member.constraints)], len(member.vertex_groups)
    if member.type == "CAMERA":
        yield values_of(member.data)
    if member.type == "MESH":
        mesh = member.data
        yield summed(mesh.attributes["position"].data, "vector", 3, np.float32), len(mesh.polygons), len(mesh.edges)
        yield sorted(own.name for own in mesh.attributes if not own.name.startswith(".")), bool(mesh.shape_keys)
        yield [summed(layer.uv, "vector", 2, np.float32) for layer in mesh.uv_layers]
        yield [summed(layer.data, "color", 4, np.float32) for layer in mesh.color_attributes]
        for material in mesh.materials:
            yield material and material.node_tree and list(tree_traits(material.node_tree))
    for modifier in member.modifiers:
        yield getattr(modifier, "node_group", None) and list(tree_traits(modifier.node_group))


def mark_of(member: bpy.types.Object) -> str:
    return str(zlib.crc32(repr(list(traits(member))).encode()))


def stamp(members: Iterable[bpy.types.Object]) -> None:
    for member in members:
        member[MARK] = mark_of(member)


def untouched(root: bpy.types.Object) -> set[bpy.types.Object]:
    """Those under a scan's parent that may be replaced."""
    marked = [member for member in root.children if MARK in member]
    users, own = bpy.data.user_map(subset=marked), set()
    for member in marked:
        used = any(not isinstance(user, bpy.types.Collection | bpy.types.Scene) for user in users[member])
        if member[MARK] == mark_of(member) and not used:
            own.add(member)
    return own


def remove(members: Iterable[bpy.types.Object]) -> None:
    """With whatever they alone used."""
    doomed: set[bpy.types.ID] = set(members)
    kinds = ("meshes", "cameras", "curves", "materials", "node_groups", "images")
    users = bpy.data.user_map(subset=[block for kind in kinds for block in getattr(bpy.data, kind)])
    while more := {block for block, own in users.items() if own and own <= doomed and not block.use_fake_user} - doomed:
        doomed |= more
    bpy.data.batch_remove(doomed)
