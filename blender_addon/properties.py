"""The scene's settings, made from the backend's own description of them."""

import contextlib
from collections.abc import Iterator
from dataclasses import Field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import bpy

from plenoprop.jobfolder.files import VIDEO_SUFFIXES, prop_name
from plenoprop.jobfolder.folder import JobFolder
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.settings import Checked, CutoutSettings, Settings

from .paths import resolved
from .placing import region_text
from .scans import FOLDER, folder_of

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


rewriting: list[bool] = []


@contextlib.contextmanager
def same_capture() -> Iterator[None]:
    """For another spelling of the capture's path."""
    rewriting.append(True)
    try:
        yield
    finally:
        rewriting.pop()


def follows_capture(group: "JobSettings") -> bool:
    """If the scan's own photos have been chosen, at the only place where they are, the panel stays with its job."""
    result = JobFolder(folder_of(group.root)).result() if group.root and FOLDER in group.root else None
    if not result or not group.capture.strip():
        return False
    capture = group.folders()[0]
    if not result.origin.is_at(capture) or result.origin.find_capture(result.job) not in (None, capture):
        return False
    if not group.out.strip() and group.folders()[1] != result.job:
        group.out = str(result.job)
    return bool(group.folders()[1] == result.job)


def forget_placement(group: "JobSettings", context: bpy.types.Context) -> None:
    """They were measured on another prop, whose finished job the new one must not replace."""
    with contextlib.suppress(Refusal):
        if rewriting or follows_capture(group):
            return
    group.region_box, group.interrupted = None, False
    for name in ("floor", "size", "size_of", "region", "retopology"):
        group.property_unset(name)
    with contextlib.suppress(Refusal):
        result = JobFolder(resolved(group.out)).result() if group.out.strip() else None
        if result and not result.origin.is_at(group.folders()[0]):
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

    def folders(self) -> tuple[Path, Path]:
        """The capture, and the job folder."""
        if not self.capture.strip():
            raise Refusal("No capture is chosen. Choose a folder of photos or a video, or drop one on the viewport.")
        capture = resolved(self.capture)
        if capture.is_file() and capture.suffix.lower() not in VIDEO_SUFFIXES:  # one photo stands for its folder
            capture = capture.parent
        beside = capture.parent if capture.name != "images" else capture.parent.parent
        return capture, resolved(self.out) if self.out.strip() else beside / folder_name(capture)

    def request(self) -> tuple[Path, Path, Settings]:
        (capture, out), settings = self.folders(), taken(Settings, self)
        region = region_text(self.region_box, self.root) if self.region_box else settings.region
        return capture, out, replace(settings, region=region)


class CutoutFields(bpy.types.PropertyGroup):
    image: bpy.props.StringProperty(name="Image", description="A picture, or a folder of numbered frames", **PATH)


for group, described in ((JobSettings, Settings), (CutoutFields, CutoutSettings)):
    group.__annotations__.update({setting.name: property_for(setting) for setting in fields(described)})
