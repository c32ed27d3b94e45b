"""Blender's exporter writes the whole paths of the .blend and of each map into an FBX. This copies it without them."""

from pathlib import Path
from typing import Any

ADDERS = {
    "B": "add_bool",
    "C": "add_char",
    "Z": "add_int8",
    "Y": "add_int16",
    "I": "add_int32",
    "L": "add_int64",
    "F": "add_float32",
    "D": "add_float64",
    "R": "add_bytes",
    "S": "add_string",
    "b": "add_bool_array",
    "c": "add_byte_array",
    "i": "add_int32_array",
    "l": "add_int64_array",
    "f": "add_float32_array",
    "d": "add_float64_array",
}


def copy_without_paths(source: Path, target: Path, names: dict[str, str]) -> None:
    """`names` says what to write in place of each start of a path."""
    from io_scene_fbx import encode_bin, parse_fbx

    starts = {start.encode(): name.encode() for start, name in names.items() if start}

    def shortened(text: bytes) -> bytes:
        return next((name + text[len(start) :] for start, name in starts.items() if text.startswith(start)), text)

    def rebuilt(element: Any) -> Any:
        copy = encode_bin.FBXElem(element.id)
        for kind, value in zip(map(chr, element.props_type), element.props, strict=True):
            getattr(copy, ADDERS[kind])(shortened(value) if kind == "S" else value)
        copy.elems.extend(map(rebuilt, element.elems))
        return copy

    root, version = parse_fbx.parse(str(source), use_namedtuple=True)
    encode_bin.write(str(target), rebuilt(root), version)
