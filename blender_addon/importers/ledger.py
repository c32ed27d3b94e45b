"""Tells the objects that are just as an import left them from those that the artist has edited, copied or used.

An object's fingerprint is the CRC-32 of the repr of its state. Saved .blend files hold it, so any change to what is
hashed, or to its repr, makes every earlier import count as edited.
"""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import bpy
import numpy as np

FINGERPRINT = "plenoprop_mark"
ROLE = "plenoprop_role"
VALUE_TYPES = ("BOOLEAN", "INT", "FLOAT", "STRING", "ENUM")
IGNORED_PROPERTIES = (
    "select",
    "location_absolute",
    "tag",
    "use_fake_user",
    "use_extra_user",
    "is_runtime_data",
    "is_active",
    "show_expanded",
)


def property_values(owner: Any) -> list[Any]:
    values: list[Any] = []
    for entry in owner.bl_rna.properties:
        if entry.type not in VALUE_TYPES or entry.is_readonly or entry.identifier in IGNORED_PROPERTIES:
            continue
        value = getattr(owner, entry.identifier)
        if isinstance(value, str | int | float):
            values.append(value)
        elif isinstance(value, set):
            values.append(sorted(value))
        else:
            values.append([*value])
    return values


def array_crc(items: Any, name: str, width: int, dtype: Any) -> int:
    values = np.empty(len(items) * width, dtype)
    items.foreach_get(name, values)
    return zlib.crc32(values.data)


def socket_default(socket: bpy.types.NodeSocket) -> Any:
    value = getattr(socket, "default_value", 0)
    if isinstance(value, str | int | float):
        return value
    return [*value] if hasattr(value, "__len__") else 0


def node_tree_state(tree: bpy.types.NodeTree) -> Iterator[Any]:
    yield [(link.from_node.name, link.to_socket.identifier) for link in tree.links]
    for node in tree.nodes:
        yield node.name, [socket_default(socket) for socket in node.inputs]
        if image := getattr(node, "image", None):
            yield image.is_dirty, image.packed_file and zlib.crc32(image.packed_file.data)


def object_state(obj: bpy.types.Object) -> Iterator[Any]:
    """Hiding and selecting are no edits."""
    yield obj.name, [round(number, 5) for row in obj.matrix_basis for number in row], bool(obj.animation_data)
    yield [(item.name, item.type) for item in (*obj.modifiers, *obj.constraints)], len(obj.vertex_groups)
    if obj.type == "CAMERA":
        yield property_values(obj.data)
    if obj.type == "MESH":
        mesh = obj.data
        yield array_crc(mesh.attributes["position"].data, "vector", 3, np.float32), len(mesh.polygons), len(mesh.edges)
        attribute_names = sorted(attribute.name for attribute in mesh.attributes if not attribute.name.startswith("."))
        yield attribute_names, bool(mesh.shape_keys)
        yield [array_crc(layer.uv, "vector", 2, np.float32) for layer in mesh.uv_layers]
        yield [array_crc(layer.data, "color", 4, np.float32) for layer in mesh.color_attributes]
        for material in mesh.materials:
            yield material and material.node_tree and list(node_tree_state(material.node_tree))
    for modifier in obj.modifiers:
        yield getattr(modifier, "node_group", None) and list(node_tree_state(modifier.node_group))


def fingerprint(obj: bpy.types.Object) -> str:
    return str(zlib.crc32(repr(list(object_state(obj))).encode()))


def stamp(objects: Iterable[bpy.types.Object]) -> None:
    for obj in objects:
        obj[FINGERPRINT] = fingerprint(obj)


def untouched(root: bpy.types.Object) -> set[bpy.types.Object]:
    """Those under a scan's parent that may be replaced."""
    stamped = [obj for obj in root.children if FINGERPRINT in obj]
    user_map = bpy.data.user_map(subset=stamped)
    replaceable = set()
    for obj in stamped:
        used = any(not isinstance(user, bpy.types.Collection | bpy.types.Scene) for user in user_map[obj])
        if obj[FINGERPRINT] == fingerprint(obj) and not used:
            replaceable.add(obj)
    return replaceable


def remove(objects: Iterable[bpy.types.Object]) -> None:
    """With the data-blocks that they alone used."""
    removed: set[bpy.types.ID] = set(objects)
    kinds = ("meshes", "cameras", "curves", "materials", "node_groups", "images")
    user_map = bpy.data.user_map(subset=[block for kind in kinds for block in getattr(bpy.data, kind)])
    while True:
        orphans = {block for block, users in user_map.items() if users and users <= removed and not block.use_fake_user}
        if orphans <= removed:
            break
        removed |= orphans
    bpy.data.batch_remove(removed)
