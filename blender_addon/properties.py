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
from plenoprop.protocol.settings import BaseSettings, CutoutSettings, Settings

from .choices import cutout_choices, job_choices
from .paths import resolved
from .photo_list import PhotoEntry
from .placing import region_text
from .scans import FOLDER, folder_of
from .units import metres_per_unit

SettingsType = TypeVar("SettingsType", bound=BaseSettings)

# Blender 4.5 and later mark a `//` path as unsupported unless the property says otherwise.
RELATIVE_PATH_OPTIONS = {"options": {"PATH_SUPPORTS_BLEND_RELATIVE"}} if bpy.app.version >= (4, 5) else {}
PATH_OPTIONS = {"subtype": "FILE_PATH"} | RELATIVE_PATH_OPTIONS
LABELS = {
    "cpu": "CPU",
    "cuda": "CUDA",
    "opengl": "OpenGL",
    "directx": "DirectX",
    "lods": "Levels of Detail",
    "delight": "Remove Light",
    "size_of": "Size Of",
    "holdout": "Hold Out",
    "memory": "Memory, GB",
    "seconds": "Training, s",
    "prop": "The Prop Alone",
    "all": "All in the Region",
    "normals": "Normal Map",
}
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
        items = [(choice, label(choice), QUALITIES.get(choice, "")) for choice in choices]
        return bpy.props.EnumProperty(items=items, **common)
    if limits := setting.metadata.get("limits"):
        number_property = bpy.props.IntProperty if isinstance(setting.default, int) else bpy.props.FloatProperty
        if setting.name == "size":
            common |= {"unit": "LENGTH", "description": "The prop's real size. With 0, a marker sheet gives it, if any"}
        return number_property(min=limits[0], max=limits[1], **common)
    if isinstance(setting.default, bool):
        return bpy.props.BoolProperty(**common)
    options = PATH_OPTIONS if "path_unless" in setting.metadata else {}
    return bpy.props.StringProperty(**common, **options)


def folder_name(capture: Path) -> str:
    return f"{prop_name(capture)}_plenoprop"


def settings_from(settings_class: type[SettingsType], group: bpy.types.PropertyGroup) -> SettingsType:
    """The group's values, with its paths resolved and its size in metres."""
    settings = settings_class.taken_from(group)
    changes: dict[str, Any] = {"size": group.size * metres_per_unit()} if settings_class is Settings else {}
    for setting in fields(settings_class):
        if "path_unless" not in setting.metadata:
            continue
        text = getattr(group, setting.name).strip() or str(setting.default)
        is_path = settings_class.paths_among({setting.name: text.lower()})
        changes[setting.name] = str(resolved(text)) if is_path else text.lower()
    return replace(settings, **changes)


rewriting: list[bool] = []  # an entry for each `same_capture` that is open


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
    capture = group.capture_path()
    if not result.origin.is_at(capture) or result.origin.find_capture(result.job) not in (None, capture):
        return False
    if not group.out.strip() and group.job_folder() != result.job:
        group.out = str(result.job)
    return bool(group.job_folder() == result.job)


def forget_placement(group: "JobSettings", context: bpy.types.Context) -> None:
    """They were measured on another prop, whose finished job the new one must not replace."""
    with contextlib.suppress(Refusal):
        if rewriting or follows_capture(group):
            return
    group.region_box = None
    group.interrupted = False
    group.photos.clear()
    for name in ("floor", "size", "size_of", "region", "retopology", "edited", "pick", "drop", "skip"):
        group.property_unset(name)
    with contextlib.suppress(Refusal):
        result = JobFolder(resolved(group.out)).result() if group.out.strip() else None
        if result and not result.origin.is_at(group.capture_path()):
            group.out = ""


class JobSettings(bpy.types.PropertyGroup):
    capture: bpy.props.StringProperty(
        name="Capture",
        description="A folder of photos, a video, or a posed data set",
        update=forget_placement,
        **PATH_OPTIONS,
    )
    out: bpy.props.StringProperty(
        name="Output",
        description="The job's folder. Left blank, it is made beside the capture",
        **PATH_OPTIONS | {"subtype": "DIR_PATH"},
    )
    region_box: bpy.props.PointerProperty(
        name="Region", description="An object whose box, from -1 to 1, holds what to keep", type=bpy.types.Object
    )
    root: bpy.props.PointerProperty(
        name="Scan", description="The parent of the last scan imported", type=bpy.types.Object
    )
    photos: bpy.props.CollectionProperty(name="Photos", description="Those of the last job", type=PhotoEntry)
    photo_index: bpy.props.IntProperty(name="Photo", description="The one that is chosen in the list")
    interrupted: bpy.props.BoolProperty(name="Interrupted", description="Whether the last job did not reach its end")

    def capture_path(self) -> Path:
        if not self.capture.strip():
            raise Refusal("No capture is chosen. Choose a folder of photos or a video, or drop one on the viewport.")
        capture = resolved(self.capture)
        if capture.is_file() and capture.suffix.lower() not in VIDEO_SUFFIXES:  # one photo stands for its folder
            return capture.parent
        return capture

    def job_folder(self) -> Path:
        capture = self.capture_path()
        if self.out.strip():
            return resolved(self.out)
        beside = capture.parent if capture.name != "images" else capture.parent.parent
        return beside / folder_name(capture)

    def request(self) -> tuple[Path, Path, Settings]:
        """The capture, the job folder and the settings."""
        capture = self.capture_path()
        out = self.job_folder()
        settings = settings_from(Settings, self)
        region = region_text(self.region_box, self.root) if self.region_box else settings.region
        return capture, out, replace(settings, region=region)


class CutoutFields(bpy.types.PropertyGroup):
    image: bpy.props.StringProperty(
        name="Image", description="A picture, or a folder of numbered frames", **PATH_OPTIONS
    )


for group, settings_class in ((JobSettings, Settings), (CutoutFields, CutoutSettings)):
    group.__annotations__.update({setting.name: property_for(setting) for setting in fields(settings_class)})
JobSettings.__annotations__.update(job_choices())
CutoutFields.__annotations__.update(cutout_choices())
