"""Works out what kind of capture a path is, and reads it. Nothing here writes to it."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median

from .. import isolation
from ..jobfolder.files import VIDEO_SUFFIXES
from ..protocol.errors import JobError, Refusal
from .model import Capture, Solve
from .photos import SUFFIXES, Photo, in_threads
from .scan import (
    MASK_FOLDERS,
    check_within,
    entry,
    first_folder,
    photo_folder,
    try_inspect,
    upright_camera,
    visible_files,
    with_masks,
)
from .sidecars import find_sidecars, masks_beside
from .tables import read_llff, read_nsvf
from .transforms import read_transforms
from .video import inspect_video

FEWEST_PHOTOS = 8
MOST_PHOTOS = 2000
MOST_VIDEOS = 50
FORMAT_NAMES = "JPEG, PNG, TIFF, WebP, HEIC or RAW, or a video"
# A picture whose longer side is under both of these is a thumbnail.
THUMBNAIL_PIXELS = 400
THUMBNAIL_SHARE = 0.3  # of the median photo's
MOST_LISTED = 20_000  # files, in the search for pictures that were passed over
OUTSIDE = "it lies outside the images folder, which alone is read"
LIVE_PHOTO_SECONDS = 6
COLMAP_FOLDERS = ("", "sparse/", "sparse/*/", "colmap/sparse/*/")


def read_capture(path: Path, masks: str = "auto", confined: bool = False) -> Capture:
    """Headers alone are read, so that bad input is refused at once."""
    if not path.exists():
        raise Refusal(f"{path} does not exist. Give the folder that holds the photos, or a video.")
    root = _photo_root(path)
    mask_folder = _mask_folder(path, masks)
    if path.is_dir():
        capture = _read_posed(path, root, confined) or _read_folder(path, root, mask_folder)
    elif path.suffix.lower() in VIDEO_SUFFIXES:
        capture = Capture(path, [])
        _add_videos(capture, [(path.name, path)])
    else:
        raise Refusal(f"{path} is not a folder or a video. Give the folder that holds all the photos.")
    if not capture.videos:
        check_count(capture)
    capture = apply_masks(capture, masks)
    if path.is_dir():
        capture.passed_over |= _unaccounted(capture, mask_folder)
    return capture


def _unaccounted(capture: Capture, mask_folder: Path | None) -> dict[str, str]:
    """The pictures in a capture that it neither uses nor has named, each with the reason."""
    listed = islice(visible_files(capture.path, mask_folder), MOST_LISTED)
    pictures = [file for file in listed if file.suffix.lower() in SUFFIXES]
    sidecars = find_sidecars(pictures, capture.path)
    used = {file for photo in capture.photos for file in (photo.path, photo.mask)}
    names = {file: file.relative_to(capture.path).as_posix() for file in pictures if file not in used}
    otherwise = "the data set does not use it" if capture.solve else OUTSIDE
    named = capture.left_out | capture.passed_over
    return {name: sidecars.get(file, otherwise) for file, name in names.items() if name not in named}


def in_shooting_order(photos: list[Photo]) -> list[Photo]:
    """By their time tags, and then by name, with numbers as numbers. Those with no tag come last."""

    def key(photo: Photo) -> tuple[object, ...]:
        parts = re.split(r"([0-9]+)", photo.name.casefold())
        natural = [int(part) if place % 2 else part for place, part in enumerate(parts)]
        return not photo.taken, photo.taken, natural, photo.name

    return sorted(photos, key=key)


def _with_masks_beside(photos: list[Photo]) -> list[Photo]:
    folders = {photo.path.parent for photo in photos}
    masks = masks_beside(file for folder in folders for file in folder.iterdir() if file.suffix.lower() in SUFFIXES)
    lacking = [photo.name for photo in photos if photo.path not in masks]
    if lacking and len(lacking) < len(photos):
        raise Refusal(f"{lacking[0]} has no mask beside it, as other photos have. Add one, or set masks to none.")
    return [replace(photo, mask=masks.get(photo.path)) for photo in photos]


def apply_masks(capture: Capture, masks: str) -> Capture:
    """Put the photos in order, and give each the mask that the setting asks for.

    A posed data set's stay in the order of their names, by which published scores hold some out.
    """
    photos = (
        sorted(capture.photos, key=lambda photo: photo.name) if capture.solve else in_shooting_order(capture.photos)
    )
    mask_folder = _mask_folder(capture.path, masks)
    if masks == "none":
        photos = [replace(photo, alpha=False, mask=None) for photo in photos]
    elif mask_folder and (masks != "auto" or not all(photo.mask for photo in photos)):
        photos = with_masks(photos, mask_folder, _photo_root(capture.path))
    elif not any(photo.mask for photo in photos):
        photos = _with_masks_beside(photos)
    for photo in photos:
        if photo.mask and not photo.mask.is_file():
            raise Refusal(f"{photo.mask}, the mask of {photo.name}, is missing. Restore it, or set masks to none.")
    return replace(capture, photos=photos)


def _photo_root(path: Path) -> Path:
    return first_folder(path, "images") or path


def _mask_folder(path: Path, masks: str) -> Path | None:
    if masks in ("auto", "none"):
        return first_folder(path, *MASK_FOLDERS)
    folder = Path(masks).expanduser().resolve()
    if not folder.is_dir():
        raise Refusal(f"The masks folder {folder} does not exist. Give a folder, auto or none.")
    return folder


def _read_posed(path: Path, root: Path, confined: bool) -> Capture | None:
    training = entry(path, "transforms_train.json")
    test = entry(path, "transforms_test.json")
    if training.is_file():
        return read_transforms(path, training, test if test.is_file() else None, confined)
    if (transforms := entry(path, "transforms.json")).is_file():
        return read_transforms(path, transforms, None, confined)
    models = {
        file.parent
        for folder in COLMAP_FOLDERS
        for suffix in ("bin", "txt")
        for file in path.glob(f"{folder}cameras.{suffix}")
    }
    if entry(path, "intrinsics.txt").is_file() and (poses := first_folder(path, "pose", "poses")):
        return read_nsvf(path, poses)
    if models and root != path:  # LLFF's folders hold one too, with the points that its table lacks
        return _read_colmap(path, root, sorted(models), confined)
    if entry(path, "poses_bounds.npy").is_file():
        return read_llff(path)
    return _read_colmap(path, photo_folder(path) or root, sorted(models), confined) if models else None


def _read_colmap(path: Path, root: Path, models: list[Path], confined: bool) -> Capture:
    try:
        folder, stored = isolation.call("plenoprop.capture.colmap:read_largest", models, listener=lambda event: None)
    except JobError as error:
        raise Refusal(f"COLMAP could not read the model in {models[0]}. Export it again. {error}") from error
    solve: Solve = replace(stored, cameras={}, track_ids={}, keypoints={})
    sources = sorted(file for file in folder.iterdir() if file.suffix in (".bin", ".txt"))
    capture = Capture(path, [], solve, sources=sources)
    relative_paths = [name.replace("\\", "/") for name in stored.cameras]
    paths = [root / relative for relative in relative_paths]
    if confined:
        check_within(path, paths, folder)
    names = [(root.relative_to(path) / relative).as_posix() for relative in relative_paths]
    inspected = in_threads(try_inspect, zip(names, paths, strict=True))
    for stored_name, name, found in zip(stored.cameras, names, inspected, strict=True):
        if photo := capture.admit(name, found):
            stored_camera = stored.cameras[stored_name]
            solve.cameras[name] = upright_camera(stored_camera, photo, folder)
            solve.track_ids[name] = stored.track_ids[stored_name]
            solve.keypoints[name] = stored_camera.transfer_pixels(stored.keypoints[stored_name], solve.cameras[name])
    pictures = [file for file in visible_files(root) if file.suffix.lower() in SUFFIXES]
    for file in sorted(set(pictures).difference(paths, find_sidecars(pictures, root))):
        capture.left_out[file.relative_to(path).as_posix()] = "the COLMAP model has no pose for it"
    return capture


def _find_media(root: Path, mask_folder: Path | None) -> tuple[list[Path], list[Path]]:
    """The files of the photos and of the videos. Too many are refused, and so are none."""
    pictures = []
    others = set()
    for file in visible_files(root, mask_folder):
        if file.suffix.lower() in SUFFIXES:
            pictures.append(file)
        else:
            others.add(file)
        if len(pictures) > 5 * MOST_PHOTOS:  # each may have sidecars
            break
    videos = sorted(file for file in others if file.suffix.lower() in VIDEO_SUFFIXES)
    lone_videos = {file.with_suffix("") for file in videos}.difference(file.with_suffix("") for file in pictures)
    sidecars = find_sidecars(pictures, root)
    pictures = [file for file in pictures if file not in sidecars]
    if len(pictures) > MOST_PHOTOS or len(lone_videos) > MOST_VIDEOS:
        raise Refusal(
            f"{root} holds over {MOST_PHOTOS:,} photos or {MOST_VIDEOS} videos. "
            "Give the folder of one prop, or thin them out."
        )
    if not pictures and not videos:
        kinds = ", ".join(sorted({file.suffix.lower() or file.name for file in others})[:6])
        found = f"holds no photos, only {kinds} files" if others else "is empty: it holds no photos"
        raise Refusal(f"{root} {found}. Put the photos of the prop in it, as {FORMAT_NAMES}.")
    return pictures, videos


def _read_folder(path: Path, root: Path, mask_folder: Path | None) -> Capture:
    pictures, videos = _find_media(root, mask_folder)
    capture = Capture(path, [])
    entries = [(file.relative_to(path).as_posix(), file) for file in pictures]
    names_by_digest: dict[str, str] = {}
    for (name, _), photo in zip(entries, in_threads(try_inspect, entries), strict=True):
        original = names_by_digest.setdefault(photo.digest, name) if isinstance(photo, Photo) else name
        capture.admit(name, photo if original == name else f"it is a copy of {original}")
    median_side = median([max(photo.size) for photo in capture.photos] or [0])
    least_side = min(THUMBNAIL_PIXELS, THUMBNAIL_SHARE * median_side)
    capture.passed_over = {photo.name: "it is a thumbnail" for photo in capture.photos if max(photo.size) < least_side}
    capture.photos = [photo for photo in capture.photos if photo.name not in capture.passed_over]
    _add_videos(capture, [(file.relative_to(path).as_posix(), file) for file in videos])
    return capture


def _add_videos(capture: Capture, entries: list[tuple[str, Path]]) -> None:
    """The clip that a phone saves beside a Live Photo is a sidecar."""
    photo_stems = {photo.path.with_suffix("") for photo in capture.photos}
    for name, file in entries:
        video = inspect_video(name, file)
        if isinstance(video, str):
            capture.left_out[name] = video
            continue
        original = next((other for other in capture.videos if other.digest == video.digest), None)
        if original:
            capture.left_out[name] = f"it is a copy of {original.name}"
        elif video.seconds > LIVE_PHOTO_SECONDS or file.with_suffix("") not in photo_stems:
            capture.videos.append(video)


def check_count(capture: Capture) -> None:
    count = len(capture.photos)
    if count < FEWEST_PHOTOS:
        reasons = "".join(f" {name} was left out: {reason}." for name, reason in list(capture.left_out.items())[:3])
        raise Refusal(
            f"{capture.path} has too few photos: {count} can be used, and at least {FEWEST_PHOTOS} are needed.{reasons}"
            " Take 40 or more, from all round the prop."
        )
    if count > MOST_PHOTOS:
        raise Refusal(f"{capture.path} lists over {MOST_PHOTOS:,} photos. Thin them out.")
