"""Cut-outs, with a sequence as an animation in which each frame shows its own sheets."""

import re
from pathlib import Path

import bpy

from . import all_or_nothing
from .prop import import_glb


def import_cutouts(paths: list[Path], name: str, sequence: bool, root: bpy.types.Object | None) -> None:
    """`root` is the scan in whose frame they stand, if any."""
    scene = bpy.context.scene
    with all_or_nothing(paths[0]):
        frames = {path: import_glb(path) for path in paths}
    collection, parent = bpy.data.collections.new(f"{name} cut-outs"), bpy.data.objects.new(f"{name} cut-outs", None)
    scene.collection.children.link(collection)
    collection.objects.link(parent)
    parent.parent = root
    numbers = [int(re.findall(r"\d+", path.stem)[-1]) if sequence else 0 for path in paths]
    starts = [scene.frame_start + number - numbers[0] for number in numbers]
    for sheets, start, end in zip(frames.values(), starts, [*starts[1:], starts[-1] + 1], strict=True):
        for sheet in sheets:
            for previous in sheet.users_collection:
                previous.objects.unlink(sheet)
            collection.objects.link(sheet)
            sheet.parent = parent
            for frame, hidden in ((start - 1, True), (end, True), (start, False)) if sequence else ():
                sheet.hide_viewport = sheet.hide_render = hidden
                sheet.keyframe_insert("hide_viewport", frame=frame)
                sheet.keyframe_insert("hide_render", frame=frame)
    scene.frame_set(starts[0] if sequence else scene.frame_current)
