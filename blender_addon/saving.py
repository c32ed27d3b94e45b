"""As a .blend is saved, every path that the add-on put into it becomes relative to that file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.settings import BaseSettings, CutoutSettings, Settings

from .importers.cameras import SIZE
from .paths import forget_source, portable
from .properties import same_capture
from .scans import FOLDER


@dataclass
class StoredPath:
    owner: Any
    name: str
    text: str  # before saving

    def write(self, text: str) -> None:
        if self.name == FOLDER:
            self.owner[FOLDER] = text
        else:
            with same_capture():
                setattr(self.owner, self.name, text)


before_saving: list[StoredPath] = []


def paths_in(group: Any, settings_class: type[BaseSettings], extra_names: list[str]) -> Iterator[StoredPath]:
    """`extra_names` are the group's paths that are not settings."""
    values = {name: getattr(group, name) for name in settings_class.__dataclass_fields__}
    texts = {name: value.strip().lower() for name, value in values.items() if isinstance(value, str)}
    for name in (*extra_names, *settings_class.paths_among(texts)):
        if getattr(group, name).strip():
            yield StoredPath(group, name, getattr(group, name))


def stored_paths() -> Iterator[StoredPath]:
    for scene in bpy.data.scenes:
        if not scene.library:
            yield from paths_in(scene.plenoprop, Settings, ["capture", "out"])
            yield from paths_in(scene.plenoprop_cutout, CutoutSettings, ["image"])
    for obj in bpy.data.objects:
        if FOLDER in obj and not obj.library:
            yield StoredPath(obj, FOLDER, obj[FOLDER])


@bpy.app.handlers.persistent
def make_portable(filepath: str, *_args: Any) -> None:
    before_saving[:] = stored_paths() if filepath else []  # the start-up file has no place to be relative to
    for stored in before_saving:
        with suppress(Refusal):  # it is relative already, to a file that had no place until now
            stored.write(portable(stored.text, Path(filepath)))
    for camera in bpy.data.cameras:
        if SIZE not in camera or camera.library:
            continue
        for background in camera.background_images:
            if background.image:
                forget_source(background.image)


@bpy.app.handlers.persistent
def restore(filepath: str, *_args: Any) -> None:
    """A copy, or a save that failed, leaves the open file where it was."""
    if filepath != bpy.data.filepath:
        for stored in before_saving:
            stored.write(stored.text)
    before_saving.clear()


HANDLERS = {"save_pre": make_portable, "save_post": restore, "save_post_fail": restore}
