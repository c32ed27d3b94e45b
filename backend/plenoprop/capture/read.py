"""Works out what kind of capture a path is, and reads it. Nothing here writes to it."""

from dataclasses import replace
from pathlib import Path

from .. import isolation
from ..protocol.errors import JobError, Refusal
from .model import Capture, Solve
from .photos import SUFFIXES, Photo, in_threads
from .scan import MASK_FOLDERS, try_inspect, upright_camera, visible_files, with_masks
from .tables import first_folder, read_llff, read_nsvf
from .transforms import read_transforms

FEWEST_PHOTOS, MOST_PHOTOS = 8, 2000
KINDS = "JPEG, PNG, TIFF, WebP or HEIC"


def read_capture(path: Path, masks: str = "auto") -> Capture:
    if not path.exists():
        raise Refusal(f"{path} does not exist. Give the folder that holds the photos.")
    if not path.is_dir():
        raise Refusal(f"{path} is a file. Give a folder of photos; for a video, save its frames into one first.")
    root = path / "images" if (path / "images").is_dir() else path
    mask_folder = _mask_folder(path, masks)
    capture = _read_posed(path, root) or _read_folder(path, root, mask_folder)
    capture.photos.sort(key=lambda photo: photo.name)
    _check_count(capture)
    if masks == "none":
        capture.photos = [replace(photo, alpha=False, mask=None) for photo in capture.photos]
    elif mask_folder and (masks != "auto" or not all(photo.mask for photo in capture.photos)):
        capture.photos = with_masks(capture.photos, mask_folder, root)
    for photo in capture.photos:
        if photo.mask and not photo.mask.is_file():
            raise Refusal(f"{photo.mask}, the mask of {photo.name}, is missing. Restore it, or set masks to none.")
    return capture


def _mask_folder(path: Path, masks: str) -> Path | None:
    if masks in ("auto", "none"):
        return first_folder(path, *MASK_FOLDERS)
    folder = Path(masks).expanduser().resolve()
    if not folder.is_dir():
        raise Refusal(f"The masks folder {folder} does not exist. Give a folder, auto or none.")
    return folder


def _read_posed(path: Path, root: Path) -> Capture | None:
    training, test = path / "transforms_train.json", path / "transforms_test.json"
    if training.is_file():
        return read_transforms(path, training, test if test.is_file() else None)
    if (path / "transforms.json").is_file():
        return read_transforms(path, path / "transforms.json", None)
    places = ("", "sparse/", "sparse/*/", "colmap/sparse/*/")
    models = {
        found.parent for place in places for kind in ("bin", "txt") for found in path.glob(f"{place}cameras.{kind}")
    }
    if (path / "intrinsics.txt").is_file() and (poses := first_folder(path, "pose", "poses")):
        return read_nsvf(path, poses)
    if models and root != path:  # LLFF's folders hold one too, with the points that its table lacks
        return _read_colmap(path, root, sorted(models))
    if (path / "poses_bounds.npy").is_file():
        return read_llff(path)
    return _read_colmap(path, root, sorted(models)) if models else None


def _read_colmap(path: Path, root: Path, models: list[Path]) -> Capture:
    try:
        folder, stored = isolation.call("plenoprop.capture.colmap:read_largest", models, listener=lambda event: None)
    except JobError as error:
        raise Refusal(f"COLMAP could not read the model in {models[0]}. Export it again. {error}") from error
    solve: Solve = replace(stored, cameras={}, sightings={})
    sources = sorted(file for file in folder.iterdir() if file.suffix in (".bin", ".txt"))
    capture = Capture(path, [], solve, sources=sources)
    paths = [root / name.replace("\\", "/") for name in stored.cameras]
    entries = [
        ((root.relative_to(path) / name.replace("\\", "/")).as_posix(), file)
        for name, file in zip(stored.cameras, paths, strict=True)
    ]
    for key, (name, _), found in zip(stored.cameras, entries, in_threads(try_inspect, entries), strict=True):
        if photo := capture.admit(name, found):
            solve.cameras[name] = upright_camera(stored.cameras[key], photo, folder)
            solve.sightings[name] = stored.sightings[key]
    for file in set(visible_files(root)).difference(paths):
        if file.suffix.lower() in SUFFIXES:
            capture.left_out[file.relative_to(path).as_posix()] = "the COLMAP model has no pose for it"
    return capture


def _read_folder(path: Path, root: Path, mask_folder: Path | None) -> Capture:
    entries, others = [], set()
    for file in visible_files(root, mask_folder):
        if file.suffix.lower() in SUFFIXES:
            entries.append((file.relative_to(path).as_posix(), file))
        else:
            others.add(file.suffix.lower() or file.name)
        if len(entries) > MOST_PHOTOS:
            raise Refusal(f"{root} holds over {MOST_PHOTOS:,} photos. Give the folder of one prop, or thin them out.")
    if not entries:
        found = (
            f"holds no photos, only {', '.join(sorted(others)[:6])} files" if others else "is empty: it holds no photos"
        )
        raise Refusal(f"{root} {found}. Put the photos of the prop in it, as {KINDS}.")
    capture = Capture(path, [])
    originals: dict[str, str] = {}
    for (name, _), photo in zip(entries, in_threads(try_inspect, entries), strict=True):
        first = originals.setdefault(photo.digest, name) if isinstance(photo, Photo) else name
        capture.admit(name, photo if first == name else f"it is a copy of {first}")
    return capture


def _check_count(capture: Capture) -> None:
    count = len(capture.photos)
    if count < FEWEST_PHOTOS:
        lost = "".join(f" {name} was left out: {reason}." for name, reason in list(capture.left_out.items())[:3])
        raise Refusal(
            f"{capture.path} has too few photos: {count} can be used, and at least {FEWEST_PHOTOS} are needed.{lost}"
            " Take 40 or more, from all round the prop."
        )
    if count > MOST_PHOTOS:
        raise Refusal(f"{capture.path} lists over {MOST_PHOTOS:,} photos. Thin them out.")
