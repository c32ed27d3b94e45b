"""Finds a job's held-out photos again, and checks that they are the ones that it held out."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..capture.photos import Photo
from ..capture.scan import try_inspect
from ..capture.screening import glance
from ..geometry import Camera
from ..jobfolder import files, places
from ..jobfolder.cache import open_stage
from ..jobfolder.folder import Busy, JobFolder
from ..jobfolder.migrations import screened_names
from ..jobfolder.origin import CAPTURE, found_path
from ..jobfolder.result import Result
from ..jobfolder.storage import digest
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Topic

SAME_THUMBNAIL = 0.5  # levels, in the mean: room for another release of the decoder


def take_capture(result: Result, capture: Path) -> Result:
    """The job remembers its photos' new place, if its folder can be written to."""
    if not result.origin.is_at(capture):
        raise Refusal(f"{capture} does not hold the photos of {result.path}. Give the capture that it was made from.")
    ways = places.hints(capture, result.job)
    with suppress(Busy, OSError):
        JobFolder(result.job).remember_capture(result, ways)
    return replace(result, origin=replace(result.origin, capture=ways))


def looks_the_same(result: Result, photo: Photo, posed: list[str]) -> bool:
    """For a job that recorded no digests."""
    stored = open_stage(result, "photos")
    names = screened_names(result.report, posed)
    look = glance(photo)
    if not stored or len(stored.arrays["thumbnails"]) != len(names):
        return True  # there is only its size to go by
    then = stored.arrays["thumbnails"][names.index(photo.name)].astype(float)
    return not isinstance(look, str) and bool(np.abs(look.thumbnail - then).mean() < SAME_THUMBNAIL)


def held_out_photos(result: Result, names: list[str], cameras: dict[str, Camera], meter: Meter) -> list[Photo]:
    entries = [result.origin.held_out.get(places.anonymous_name(name)) for name in names]
    capture = result.origin.stated_capture(result.job)
    if any(entry and entry["photo"].startswith(CAPTURE) for entry in entries):  # a video's frames are in the job
        capture = result.origin.needed_capture(result.job, "Give their new place with --capture.")
    photos = []
    for name, entry in zip(names, entries, strict=True):
        if not entry:
            raise Refusal(f"{result.path} does not say where {name} is. Run its job again.")
        path = found_path(entry["photo"], capture, result.job)
        photo = try_inspect((name, path))
        lens = cameras[name].lens
        if isinstance(photo, str):
            raise Refusal(f"{path} is a held-out photo, and {photo}. Put it back, or run the job again.")
        photo = replace(photo, alpha=photo.alpha and result.report["settings"]["masks"] != "none")
        photo = replace(photo, brightness=result.report["stages"].get("photos", {}).get("raw_brightness"))
        known = entry["photo_digest"]
        same = photo.digest == known if known else looks_the_same(result, photo, list(cameras))
        if not same or photo.size != (lens.width, lens.height):
            raise Refusal(
                f"{path}, a held-out photo, has changed since the job ran. Put it back, or run the job again."
            )
        mask = found_path(entry["mask"], capture, result.job) if entry["mask"] else None
        if mask and not mask.is_file():
            raise Refusal(f"{mask}, the mask of a held-out photo, is missing. Put it back, or run the job again.")
        if mask and entry["mask_digest"] not in (None, digest(mask)):
            meter.caution(
                Topic.CHANGED_INPUT, f"The mask of {name} has changed since the job ran. The new one is used."
            )
        is_given = mask and not files.is_derived(entry["mask"])
        reading = result.report["stages"].get("photos", {}).get("masks", {}) if is_given else {}
        photos.append(replace(photo, mask=mask, **reading))
    return photos
