"""The pictures in a capture that are not its photos, told by their names: masks, maps, thumbnails and second copies."""

import re
from collections.abc import Iterable
from pathlib import Path

from .photos import JPEG_SUFFIXES, SUFFIXES
from .raw import RAW_SUFFIXES

THUMBNAIL_FOLDERS = ("thumbnails", "thumbnail", "thumbs", "thmbnl")
THUMBNAIL_NAME = re.compile(r"[._-](thumb|thumbnail)$", re.IGNORECASE)
FORMAT_FOLDER = re.compile(f"(raw|{'|'.join(suffix[1:] for suffix in SUFFIXES)})s?", re.IGNORECASE)
MAP_WORDS = "depth|confidence|conf|normal|disparity"
MAP_FOLDER = re.compile(rf"(\w+[_-])?({MAP_WORDS})([_-]?(map|image))?s?([_-]?\d+)?", re.IGNORECASE)
MAP_NAME = re.compile(rf"(^|[\d._ -])({MAP_WORDS})s?(map)?($|[\d._ -])", re.IGNORECASE)
COPY_FOLDER = re.compile(r"images_\d+|(corrected|undistorted|original|resized)_images", re.IGNORECASE)
MASK_STEMS = ("{name}", "{name}.mask", "{stem}.mask", "{stem}_mask", "{stem}-mask", "{stem}.alpha", "mask_{stem}")


def masks_beside(pictures: Iterable[Path]) -> dict[Path, Path]:
    """By photo, the mask that lies in the same folder."""
    by_stem = {(file.parent, file.stem.casefold()): file for file in pictures}
    masks = {}
    for file in by_stem.values():
        for pattern in MASK_STEMS:
            if mask := by_stem.get((file.parent, pattern.format(name=file.name, stem=file.stem).casefold())):
                masks[file] = mask
    return masks


def twin_key(file: Path) -> tuple[Path, str]:
    """A RAW file's developed twin lies beside it, or in a folder named for its format."""
    folder = file.parent.parent if FORMAT_FOLDER.fullmatch(file.parent.name) else file.parent
    return folder, file.stem.casefold()


def is_map(file: Path, root: Path) -> bool:
    if file.suffix.lower() in (*JPEG_SUFFIXES, *RAW_SUFFIXES):  # no app saves numbers like that
        return False
    return bool(MAP_NAME.search(file.stem) or (file.parent != root and MAP_FOLDER.fullmatch(file.parent.name)))


def find_sidecars(pictures: list[Path], root: Path) -> dict[Path, str]:
    """Those of the pictures below `root` that are no photos, each with what it is."""
    reasons = dict.fromkeys(masks_beside(pictures).values(), "it is a mask")
    developed = {twin_key(file) for file in pictures if file.suffix.lower() not in RAW_SUFFIXES and file not in reasons}
    originals = {(file.parent.parent, file.stem) for file in pictures if file.parent.name.lower() == "images"}
    for file in pictures:
        if THUMBNAIL_NAME.search(file.stem) or (file.parent != root and file.parent.name.lower() in THUMBNAIL_FOLDERS):
            reasons[file] = "it is a thumbnail"
        elif file.suffix.lower() in RAW_SUFFIXES and twin_key(file) in developed:
            reasons[file] = "its developed twin is used"
        elif COPY_FOLDER.fullmatch(file.parent.name) and (file.parent.parent, file.stem) in originals:
            reasons[file] = "it is a second copy of a photo in the images folder"

    rest = [file for file in pictures if file not in reasons]
    maps = [file for file in rest if is_map(file, root)]
    if len(maps) <= 3 * (len(rest) - len(maps)):  # or else that is the prop's name
        reasons |= dict.fromkeys(maps, "it is a map of depth, confidence or normals")
    return reasons
