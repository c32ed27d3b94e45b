"""Cut-outs, with a sequence as an animation in which each frame shows its own sheets."""

import re
from pathlib import Path

import bpy

from . import all_or_nothing, move_to_collection
from .prop import import_glb


def show_between(sheet: bpy.types.Object, start: int, end: int) -> None:
    """Keyframes it to be visible from the frame `start` up to, but not at, `end`."""
    for frame, hidden in ((start - 1, True), (end, True), (start, False)):
        sheet.hide_viewport = sheet.hide_render = hidden
        sheet.keyframe_insert("hide_viewport", frame=frame)
        sheet.keyframe_insert("hide_render", frame=frame)


def import_cutouts(paths: list[Path], name: str, sequence: bool, root: bpy.types.Object | None) -> None:
    """`root` is the scan in whose frame they stand, if any."""
    scene = bpy.context.scene
    with all_or_nothing(paths[0]):
        frames = {path: import_glb(path) for path in paths}
    collection = bpy.data.collections.new(f"{name} cut-outs")
    parent = bpy.data.objects.new(f"{name} cut-outs", None)
    scene.collection.children.link(collection)
    collection.objects.link(parent)
    parent.parent = root
    numbers = [int(re.findall(r"\d+", path.stem)[-1]) if sequence else 0 for path in paths]
    starts = [scene.frame_start + number - numbers[0] for number in numbers]
    ends = [*starts[1:], starts[-1] + 1]
    for sheets, start, end in zip(frames.values(), starts, ends, strict=True):
        for sheet in sheets:
            move_to_collection(sheet, collection)
            sheet.parent = parent
            if sequence:
                show_between(sheet, start, end)
    scene.frame_set(starts[0] if sequence else scene.frame_current)
