"""Paths in Blender's fields, and what a saved .blend holds of them: no whole path, and no user's name."""

from pathlib import Path

import bpy

from plenoprop.jobfolder import places
from plenoprop.protocol.errors import Refusal

LONGEST_PATH = 1023  # that Blender keeps for an image


def resolved(field: str) -> Path:
    """A path as Blender's fields hold it, or as it is pasted from a file manager."""
    field = field.strip().strip('"')
    if field.startswith("//") and not bpy.data.filepath:
        raise Refusal(f"{field} is relative to a .blend file that is not saved. Save it, or give the full path.")
    return places.resolved(bpy.path.abspath(field), Path.cwd()).expanduser().resolve()


def portable(field: str, blend: Path) -> str:
    """The same place, as the file `blend` should hold it."""
    text = places.portable(resolved(field), blend.resolve().parent)
    return text if text.startswith("~") or Path(text).is_absolute() else f"//{text}"


def forget_source(image: bpy.types.Image) -> None:
    """Of a packed image. Blender saves the whole buffer of a path, so the old one is first written over."""
    name = f"//{bpy.path.basename(image.filepath_raw)}"
    if image.packed_file and image.filepath_raw != name:
        for text in ("_" * LONGEST_PATH, name):
            image.filepath_raw = text
            for packed in image.packed_files:
                packed.filepath = text
