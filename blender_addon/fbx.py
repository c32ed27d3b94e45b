"""Blender's exporter writes the whole paths of the .blend and of each map into an FBX. This copies it without them."""

from pathlib import Path
from typing import Any

ADDERS = {  # FBXElem's method for each of the binary format's type codes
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


def copy_without_paths(source: Path, target: Path, replacements: dict[str, str]) -> None:
    """`replacements` says what to write in place of each prefix of a path."""
    from io_scene_fbx import encode_bin, parse_fbx

    prefixes = {prefix.encode(): replacement.encode() for prefix, replacement in replacements.items() if prefix}

    def shortened(text: bytes) -> bytes:
        for prefix, replacement in prefixes.items():
            if text.startswith(prefix):
                return replacement + text[len(prefix) :]
        return text

    def rebuilt(element: Any) -> Any:
        copy = encode_bin.FBXElem(element.id)
        for type_code, value in zip(map(chr, element.props_type), element.props, strict=True):
            add = getattr(copy, ADDERS[type_code])
            add(shortened(value) if type_code == "S" else value)
        copy.elems.extend(map(rebuilt, element.elems))
        return copy

    root, version = parse_fbx.parse(str(source), use_namedtuple=True)
    encode_bin.write(str(target), rebuilt(root), version)
