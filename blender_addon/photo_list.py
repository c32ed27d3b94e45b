"""The panel's list of photos: each one's state and group, its thumbnail, and its switch, which writes `skip`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
import bpy.utils.previews

from plenoprop.jobfolder import files
from plenoprop.jobfolder.storage import read_json
from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.notation import format_names, photos_called, read_names

NAME_LENGTH = 13  # characters that a row shows: the last, which tell photos apart
POSED = "posed"
THUMBNAIL_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")  # that Blender reads
thumbnails: list[Any] = []  # the collection of previews, once there is one


def is_used(photo: "PhotoEntry") -> bool:
    return not any(photos_called(typed, [photo.name]) for typed in read_names(photo.id_data.plenoprop.skip))


def set_used(photo: "PhotoEntry", used: bool) -> None:
    panel = photo.id_data.plenoprop
    names = panel.photos.keys()
    skipped = {name for typed in read_names(panel.skip) for name in photos_called(typed, names) or [typed]}
    skipped = skipped - {photo.name} if used else skipped | {photo.name}
    stems = {name: Path(name).stem for name in skipped}
    panel.skip = format_names(
        [stem if photos_called(stem, names) == [name] else name for name, stem in sorted(stems.items())]
    )


class PhotoEntry(bpy.types.PropertyGroup):
    state: bpy.props.StringProperty(name="State", description="Posed, or why it was left out")
    group: bpy.props.IntProperty(name="Group", description="Among those that fit each other; 0 if it is in none")
    label: bpy.props.StringProperty(name="Label", description="Its camera's, if it has one")
    used: bpy.props.BoolProperty(name="Use", description="Whether the next job uses it", get=is_used, set=set_used)


def fill_photo_list(report: dict[str, Any], labels: list[str]) -> None:
    """`labels` are the posed photos', in their order. A refused job's report has its groups in their place."""
    posed = list(report.get("coverage", {}).get("bearings", {}))
    groups = [posed, *report["stages"].get("poses", {}).get("other_groups", [])]
    states = dict.fromkeys(posed, POSED)
    if "groups" in report:
        groups = [names for title, names in report["groups"].items() if title.startswith("Group")]
        states = {name: "it could not be posed" for names in report["groups"].values() for name in names}
        states |= {name: POSED for names in groups for name in names}
    states |= report.get("rejected_photos", {})
    numbers = {name: number for number, names in enumerate(groups, 1) for name in names}
    labelled = dict(zip(posed, labels, strict=False))
    photos = bpy.context.scene.plenoprop.photos
    photos.clear()
    for name in sorted(states):
        photo = photos.add()
        photo.name = name
        photo.state = states[name]
        photo.group = numbers.get(name, 0)
        photo.label = labelled.get(name, "")
    forget_thumbnails()


def list_refused_photos(job: Path) -> None:
    if "groups" in (report := read_json(job / files.REPORT)):
        fill_photo_list(report, [])


def thumbnail_file(panel: Any, photo: PhotoEntry) -> Path | None:
    with suppress(Refusal):
        undistorted = panel.job_folder() / files.EXTRAS / "undistorted" / f"{photo.label}.jpg"
        for file in (undistorted, panel.capture_path() / photo.name, panel.job_folder() / photo.name):
            if file.suffix.lower() in THUMBNAIL_SUFFIXES and file.is_file():
                return file
    return None


def thumbnail_of(panel: Any, photo: PhotoEntry) -> int:
    """An icon's number, or 0. Blender makes it in the background."""
    if not thumbnails:
        thumbnails.append(bpy.utils.previews.new())
    (previews,) = thumbnails
    if photo.name not in previews and (file := thumbnail_file(panel, photo)):
        previews.load(photo.name, str(file), "IMAGE")
    return int(previews[photo.name].icon_id) if photo.name in previews else 0


def forget_thumbnails() -> None:
    if thumbnails:
        bpy.utils.previews.remove(thumbnails.pop())


class PhotoList(bpy.types.UIList):
    bl_idname = "PLENOPROP_UL_photos"

    def draw_item(
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        panel: Any,
        photo: PhotoEntry,
        icon: int,
        owner: Any,
        name: str,
    ) -> None:
        row = layout.row()
        row.prop(photo, "used", text="")
        row.template_icon(thumbnail_of(panel, photo), scale=2)
        lines = row.column(align=True)
        lines.active = photo.used
        stem = Path(photo.name).stem
        lines.label(text=stem if len(stem) <= NAME_LENGTH else f"…{stem[-NAME_LENGTH:]}", translate=False)
        state = lines.row()
        state.label(text=describe(photo))
        if photo.label:
            state.operator("plenoprop.look_through", text="", icon="VIEW_CAMERA", emboss=False).photo = photo.label


def describe(photo: PhotoEntry) -> str:
    if photo.group:
        return f"Group {photo.group}"
    return "Left out" if photo.used else "Switched off"
