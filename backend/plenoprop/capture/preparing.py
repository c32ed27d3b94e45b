"""From the files of a capture to the photos that the later stages use. What it makes goes into a cache folder."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from ..geometry import Array
from ..jobfolder import derived
from ..jobfolder.files import FRAMES, PREVIEWS
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.notation import photos_called
from .model import Capture
from .photos import JPEG_SUFFIXES, PREVIEW_PIXELS, Photo, in_threads, inspect
from .raw import RAW_SUFFIXES, fitting_brightness
from .read import apply_masks, check_count
from .screening import THUMBNAIL_SIDE, find_blurred, glance
from .video import frame_budgets, save_frames

SKIPPED = "it was skipped"
METERED_PHOTOS = 5


def with_frames(capture: Capture, masks: str, cache: Path, meter: Meter) -> Capture:
    """A frame is known by its video's name and its number."""
    if not capture.videos:
        return capture
    photos = list(capture.photos)
    count = len(capture.videos)
    for number, (video, wanted) in enumerate(zip(capture.videos, frame_budgets(capture.videos), strict=True)):
        video_meter = meter.part(number / count, (number + 1) / count, video.name)
        fill = partial(save_frames, video, wanted, meter=video_meter)
        folder = derived.completed(cache / FRAMES / derived.set_name(video.digest, video.path.stem, wanted), fill)
        frames = sorted(folder.glob("[!.]*.jpg"))
        photos += [replace(inspect(f"{video.name}/{file.name}", file), lens_key=video.name) for file in frames]
    capture = replace(capture, photos=photos, videos=[])
    check_count(capture)
    return apply_masks(capture, masks)


def without_skipped(capture: Capture, typed_names: list[str]) -> Capture:
    names = [photo.name for photo in capture.photos]
    skipped = []
    for typed in typed_names:
        if not photos_called(typed, [*names, *capture.left_out]):
            raise Refusal(f"{typed}, in skip, is the name of no photo. Give names as the report lists them.")
        skipped += photos_called(typed, names)
    capture = capture.without(dict.fromkeys(skipped, SKIPPED))
    check_count(capture)
    return capture


def with_shared_brightness(capture: Capture) -> Capture:
    """RAW files are all brightened alike, by the median of what a few of them ask for."""
    raws = [photo for photo in capture.photos if photo.path.suffix.lower() in RAW_SUFFIXES]

    def meter_reading(photo: Photo) -> float | None:
        with suppress(OSError):  # screening names a damaged file
            return fitting_brightness(photo.path)
        return None

    readings = list(filter(None, in_threads(meter_reading, raws[:: len(raws) // METERED_PHOTOS + 1], 4)))
    if not readings:
        return capture
    brightness = float(f"{np.median(readings):.2g}")
    photos = [replace(photo, brightness=brightness) if photo in raws else photo for photo in capture.photos]
    return replace(capture, photos=photos)


def with_previews(capture: Capture, cache: Path) -> Capture:
    """Large photos other than JPEGs are decoded once for all the stages that need them small."""

    def with_preview(photo: Photo) -> Photo:
        if photo.alpha or photo.path.suffix.lower() in JPEG_SUFFIXES or max(photo.size) < 1.5 * PREVIEW_PIXELS:
            return photo
        (cache / PREVIEWS).mkdir(exist_ok=True)
        return replace(photo, preview=cache / PREVIEWS / f"{photo.digest[:16]}-{photo.brightness or 1:g}.ppm")

    return replace(capture, photos=list(map(with_preview, capture.photos)))


def screen(capture: Capture, meter: Meter) -> tuple[dict[str, str], Array]:
    """The reasons to leave photos out, and the thumbnails of the rest."""
    results = meter.track(in_threads(glance, capture.photos), len(capture.photos))
    glances = {photo.name: result for photo, result in zip(capture.photos, results, strict=True)}
    reasons = {name: result for name, result in glances.items() if isinstance(result, str)}
    readable = {name: result for name, result in glances.items() if not isinstance(result, str)}
    if readable:
        blurred = find_blurred(np.array([result.sharpness for result in readable.values()]))
        reasons |= dict.fromkeys(compress(readable, blurred), "it is badly blurred")
    check_count(capture.without(reasons))
    thumbnails = [result.thumbnail for name, result in readable.items() if name not in reasons]
    return reasons, np.array(thumbnails).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)


def clear_unused(capture: Capture, cache: Path) -> None:
    """Frames and previews of files that have left the capture."""
    used = {path for photo in capture.photos for path in (photo.path.parent, photo.preview)}
    for folder in set((cache / FRAMES).glob("*/")) - used:
        derived.clear(folder)
    for file in set((cache / PREVIEWS).glob("*")) - used:
        file.unlink()
