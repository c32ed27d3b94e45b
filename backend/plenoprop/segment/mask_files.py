"""Where the masks that a job made are kept. The user may retouch them there."""

from dataclasses import replace
from pathlib import Path

from ..capture.model import Capture
from ..capture.photos import Photo
from ..jobfolder import derived
from ..jobfolder.files import MASKS
from ..jobfolder.ownership import listing
from ..progress import Meter


def mask_name(photo: Photo) -> str:
    return f"{photo.path.stem}.{photo.digest[:8]}.png"


def with_made_masks(capture: Capture, folder: Path, meter: Meter) -> Capture:
    """Those in `folder`. But a retouched mask stays with its photo, whatever becomes of the other photos."""
    latest = derived.retouched(folder.parent, folder)
    made = {photo.name: folder / mask_name(photo) for photo in capture.photos}
    masks = {name: latest.get(mask.name, mask) for name, mask in made.items() if mask.exists()}
    carried = [f"{mask.parent.name}/{mask.name}" for mask in masks.values() if mask.parent != folder]
    if carried:
        meter.note(f"Masks that you may have retouched are kept on, in stages/{MASKS}: {listing(carried)}.")
    photos = [
        replace(photo, mask=masks[photo.name], inverted=False, occluders_only=False) if photo.name in masks else photo
        for photo in capture.photos
    ]
    return replace(capture, photos=photos)
