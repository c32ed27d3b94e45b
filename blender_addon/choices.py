"""Drop-downs and check boxes for the settings that are texts. They store nothing: each reads and writes its text."""

from typing import Any

import bpy

from plenoprop.protocol.notation import SIDES, numbers_in, read_formats
from plenoprop.protocol.settings import FORMATS

FORMAT_ITEMS = {
    "obj": ("OBJ", "The prop, with its maps"),
    "ply": ("PLY", "The prop, with colours at its vertices"),
    "stl": ("STL", "The prop's shape alone"),
    "usdz": ("USDZ", "For AR on Apple's devices"),
    "png": ("Maps", "Each map as a PNG file"),
    "height": ("Height", "A 16-bit displacement map"),
    "colmap": ("COLMAP", "The cameras and points, as a COLMAP model"),
    "undistorted": ("Photos", "The photos without their lens's distortion"),
}
MASK_ITEMS = [
    ("auto", "Automatic", "The capture's own masks, or else the model's"),
    ("none", "None", "Use no masks"),
    ("folder", "From a Folder", "A mask for each photo"),
]
SIDE_ITEMS = [
    ("longest", "Longest Side", "The size is of the prop's longest side"),
    ("height", "Height", "The size is the prop's height"),
    ("points", "Two Points", "The size is between the points that Measure was given"),
]


def set_format(panel: Any, name: str, is_on: bool) -> None:
    chosen = read_formats(panel.formats)
    chosen = chosen | {name} if is_on else chosen - {name}
    panel.formats = ",".join(known for known in FORMATS if known in chosen)


def format_switch(name: str) -> Any:
    return bpy.props.BoolProperty(
        name=FORMAT_ITEMS[name][0],
        description=f"{FORMAT_ITEMS[name][1]}. It goes into the job's export folder",
        get=lambda panel: name in read_formats(panel.formats),
        set=lambda panel, is_on: set_format(panel, name, is_on),
    )


def get_masks(panel: Any) -> int:
    text = panel.masks.strip().lower()
    return ("auto", "none").index(text) if text in ("auto", "none") else 2


def set_masks(panel: Any, number: int) -> None:
    if number != get_masks(panel):
        panel.masks = ("auto", "none", "")[number]


def get_side(panel: Any) -> int:
    text = panel.size_of.strip().lower()
    return SIDES.index(text) if text in SIDES else len(SIDES)


def set_side(panel: Any, number: int) -> None:
    if number < len(SIDES):
        panel.size_of = SIDES[number]


def job_choices() -> dict[str, Any]:
    return {
        **{f"format_{name}": format_switch(name) for name in FORMATS},
        "mask_choice": bpy.props.EnumProperty(
            name="Masks", description="What says where the prop is", items=MASK_ITEMS, get=get_masks, set=set_masks
        ),
        "side_choice": bpy.props.EnumProperty(
            name="Of", description="What the size is of", items=SIDE_ITEMS, get=get_side, set=set_side
        ),
    }


def get_lens(panel: Any) -> list[float]:
    numbers = numbers_in(panel.lens)
    return [*numbers * 2, 0, 0] if len(numbers) == 1 else [*numbers, 0, 0, 0, 0][:4]


def set_lens(panel: Any, numbers: list[float]) -> None:
    focal, _, *centre = numbers
    panel.lens = ",".join(f"{number:g}" for number in (numbers if any(centre) else [focal])) if focal else ""


def cutout_choices() -> dict[str, Any]:
    description = "For a depth image, in pixels: the focal lengths, and the centre unless it is the picture's"
    return {
        "lens_numbers": bpy.props.FloatVectorProperty(
            name="Lens", description=description, size=4, min=0, get=get_lens, set=set_lens
        )
    }
