"""The scene's settings, made from the backend's own description of them."""

from dataclasses import Field, fields, replace
from pathlib import Path
from typing import Any

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.settings import Settings

from .running import folder_name

# Blender 4.5 and later mark a `//` path as unsupported unless the property says otherwise.
FOLDER = {"subtype": "DIR_PATH"} | ({"options": {"PATH_SUPPORTS_BLEND_RELATIVE"}} if bpy.app.version >= (4, 5) else {})


def property_for(setting: Field[Any]) -> Any:
    common = {"name": setting.name.title(), "description": setting.metadata["help"], "default": setting.default}
    if choices := setting.metadata.get("choices"):
        labels = {choice: choice.upper() if choice in ("cpu", "cuda") else choice.title() for choice in choices}
        return bpy.props.EnumProperty(items=[(choice, label, "") for choice, label in labels.items()], **common)
    if limits := setting.metadata.get("limits"):
        kind = bpy.props.IntProperty if isinstance(setting.default, int) else bpy.props.FloatProperty
        return kind(min=limits[0], max=limits[1], **common)
    return bpy.props.StringProperty(**common)


def resolved(written: str) -> Path:
    """A path as Blender's fields hold it, or as it is pasted from a file manager."""
    written = written.strip().strip('"')
    if written.startswith("//") and not bpy.data.filepath:
        raise Refusal(f"{written} is relative to a .blend file that is not saved. Save it, or give the full path.")
    return Path(bpy.path.abspath(written)).expanduser().resolve()


class JobSettings(bpy.types.PropertyGroup):
    capture: bpy.props.StringProperty(name="Capture", description="A folder of photos, or a posed data set", **FOLDER)
    out: bpy.props.StringProperty(
        name="Output", description="The job's folder. Left blank, it is made beside the capture", **FOLDER
    )

    def request(self) -> tuple[Path, Path, Settings]:
        if not self.capture.strip():
            raise Refusal("No capture is chosen. Choose the folder that holds the photos.")
        capture, settings = resolved(self.capture), Settings.taken_from(self)
        masks = settings.masks.strip() or "auto"
        masks = masks.lower() if masks.lower() in ("auto", "none") else str(resolved(masks))
        out = resolved(self.out) if self.out.strip() else capture.parent / folder_name(capture)
        return capture, out, replace(settings, masks=masks)


JobSettings.__annotations__.update({setting.name: property_for(setting) for setting in fields(Settings)})
