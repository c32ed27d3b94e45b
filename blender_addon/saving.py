"""As a .blend is saved, every path that the add-on put into it becomes relative to that file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.settings import CutoutSettings, Settings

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


def stored_paths() -> Iterator[StoredPath]:
    for scene in (scene for scene in bpy.data.scenes if not scene.library):
        groups = (scene.plenoprop, Settings, ["capture", "out"]), (scene.plenoprop_cutout, CutoutSettings, ["image"])
        for group, kind, names in groups:
            texts = {name: getattr(group, name) for name in kind.__dataclass_fields__}
            words = {name: text.strip().lower() for name, text in texts.items() if isinstance(text, str)}
            for name in (*names, *kind.paths_among(words)):
                if getattr(group, name).strip():
                    yield StoredPath(group, name, getattr(group, name))
    for root in (member for member in bpy.data.objects if FOLDER in member and not member.library):
        yield StoredPath(root, FOLDER, root[FOLDER])


@bpy.app.handlers.persistent
def make_portable(filepath: str, *details: Any) -> None:
    before_saving[:] = stored_paths() if filepath else []  # the start-up file has no place to be relative to
    for stored in before_saving:
        with suppress(Refusal):  # it is relative already, to a file that had no place until now
            stored.write(portable(stored.text, Path(filepath)))
    for camera in (camera for camera in bpy.data.cameras if SIZE in camera and not camera.library):
        for image in (background.image for background in camera.background_images if background.image):
            forget_source(image)


@bpy.app.handlers.persistent
def restore(filepath: str, *details: Any) -> None:
    """A copy, or a save that failed, leaves the open file where it was."""
    for stored in before_saving if filepath != bpy.data.filepath else []:
        stored.write(stored.text)
    before_saving.clear()


HANDLERS = {"save_pre": make_portable, "save_post": restore, "save_post_fail": restore}
