"""The scene's settings, made from the backend's own description of them."""

import contextlib
from dataclasses import Field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.files import VIDEO_SUFFIXES, prop_name
from plenoprop.protocol.folder import Folder
from plenoprop.protocol.settings import Checked, CutoutSettings, Settings

from .placing import region_text

Kind = TypeVar("Kind", bound=Checked)

# Blender 4.5 and later mark a `//` path as unsupported unless the property says otherwise.
PATH = {"subtype": "FILE_PATH"} | ({"options": {"PATH_SUPPORTS_BLEND_RELATIVE"}} if bpy.app.version >= (4, 5) else {})
LABELS = {"cpu": "CPU", "cuda": "CUDA", "opengl": "OpenGL", "directx": "DirectX", "lods": "Levels of Detail"}
LABELS |= {"delight": "Remove Shading", "size_of": "Size Of", "holdout": "Hold Out", "memory": "Memory, GB"}
QUALITIES = {
    "draft": "A first look, in a few minutes on a laptop",
    "standard": "Enough for most props",
    "high": "The finest. It wants a graphics card",
}


def label(name: str) -> str:
    return LABELS.get(name, name.replace("_", " ").title())


def property_for(setting: Field[Any]) -> Any:
    common = {"name": label(setting.name), "description": setting.metadata["help"], "default": setting.default}
    if choices := setting.metadata.get("choices"):
        return bpy.props.EnumProperty(
            items=[(choice, label(choice), QUALITIES.get(choice, "")) for choice in choices], **common
        )
    if limits := setting.metadata.get("limits"):
        kind = bpy.props.IntProperty if isinstance(setting.default, int) else bpy.props.FloatProperty
        return kind(min=limits[0], max=limits[1], **common, **({"unit": "LENGTH"} if setting.name == "size" else {}))
    if setting.default is False:
        return bpy.props.BoolProperty(**common)
    return bpy.props.StringProperty(**common, **(PATH if "path_unless" in setting.metadata else {}))


def resolved(written: str) -> Path:
    """A path as Blender's fields hold it, or as it is pasted from a file manager."""
    written = written.strip().strip('"')
    if written.startswith("//") and not bpy.data.filepath:
        raise Refusal(f"{written} is relative to a .blend file that is not saved. Save it, or give the full path.")
    return Path(bpy.path.abspath(written)).expanduser().resolve()


def folder_name(capture: Path) -> str:
    return f"{prop_name(capture)}_plenoprop"


def taken(kind: type[Kind], group: bpy.types.PropertyGroup) -> Kind:
    settings, paths = kind.taken_from(group), {}
    for setting in (setting for setting in fields(kind) if "path_unless" in setting.metadata):
        written = getattr(group, setting.name).strip() or str(setting.default)
        paths[setting.name] = (
            str(resolved(written)) if kind.paths_among({setting.name: written.lower()}) else written.lower()
        )
    return replace(settings, **paths)


def forget_placement(group: "JobSettings", context: bpy.types.Context) -> None:
    """They were measured on another prop, whose finished job the new one must not replace."""
    group.region_box, group.interrupted = None, False
    for name in ("floor", "size", "size_of", "region", "retopology"):
        group.property_unset(name)
    with contextlib.suppress(Refusal):
        if (
            group.out.strip()
            and (job := Folder(resolved(group.out))).is_finished()
            and Path(job.report()["capture"]) != resolved(group.capture)
        ):
            group.out = ""


class JobSettings(bpy.types.PropertyGroup):
    capture: bpy.props.StringProperty(
        name="Capture", description="A folder of photos, a video, or a posed data set", update=forget_placement, **PATH
    )
    out: bpy.props.StringProperty(
        name="Output",
        description="The job's folder. Left blank, it is made beside the capture",
        **PATH | {"subtype": "DIR_PATH"},
    )
    region_box: bpy.props.PointerProperty(
        name="Region", description="An object whose box, from -1 to 1, holds what to keep", type=bpy.types.Object
    )
    root: bpy.props.PointerProperty(
        name="Scan", description="The parent of the last scan imported", type=bpy.types.Object
    )
    interrupted: bpy.props.BoolProperty(name="Interrupted", description="Whether the last job did not reach its end")

    def request(self) -> tuple[Path, Path, Settings]:
        if not self.capture.strip():
            raise Refusal("No capture is chosen. Choose a folder of photos or a video, or drop one on the viewport.")
        capture, settings = resolved(self.capture), taken(Settings, self)
        if capture.is_file() and capture.suffix.lower() not in VIDEO_SUFFIXES:  # one photo stands for its folder
            capture = capture.parent
        beside = capture.parent if capture.name != "images" else capture.parent.parent
        out = resolved(self.out) if self.out.strip() else beside / folder_name(capture)
        return (
            capture,
            out,
            replace(settings, region=region_text(self.region_box, self.root) if self.region_box else settings.region),
        )


class CutoutFields(bpy.types.PropertyGroup):
    image: bpy.props.StringProperty(name="Image", description="A picture, or a folder of numbered frames", **PATH)


for group, described in ((JobSettings, Settings), (CutoutFields, CutoutSettings)):
    group.__annotations__.update({setting.name: property_for(setting) for setting in fields(described)})
