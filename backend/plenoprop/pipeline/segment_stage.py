"""The segment stage: its inputs, its way round a missing model, and the masks that it gives the photos."""

from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from plenoprop_kernels.device import Device

from ..field.backdrop import find_backdrop
from ..field.scene import choose_kind
from ..geometry import Array
from ..jobfolder import derived
from ..jobfolder.files import MASKS
from ..jobfolder.stages import KINDS
from ..jobfolder.storage import key_of
from ..layout.scene_layout import SceneLayout
from ..progress import Meter
from ..protocol.events import Topic
from ..protocol.notation import read_clicks
from ..segment.backdrop import backdrop_is_still
from ..segment.clicks import Click
from ..segment.hull import Hull, Selection
from ..segment.mask_files import with_made_masks
from ..segment.masks import make_masks
from ..segment.selection import select
from ..segment.voting import KEY_VIEW_SIDE
from ..segment.weights import NoModel, find_weights
from .job import Job
from .measuring import check_pixel, find_photo
from .pose_stage import FIXED
from .records import pack_cameras, unpack_cameras
from .runner import Record
from .sparse_stages import Posed

if TYPE_CHECKING:
    from ..segment.model import Segmenter

MASK_SIDE = 384  # every photo's crop is tighter
BY_SHAPE = "Without it the prop is told from its surroundings by shape alone, and may keep some of them."


def pack_selection(selection: Selection | None) -> dict[str, Array]:
    if not selection:
        return dict.fromkeys(KINDS["segment"].arrays.split(), np.zeros(0))
    hull = {name: np.asarray(getattr(selection.hull, name)) for name in ("low", "cell", "object_from_solve")}
    volumes = {"distances": selection.hull.distances, "dropped": selection.dropped.distances}
    volumes = {name: volume.astype(np.float16) for name, volume in volumes.items()}
    return hull | volumes | pack_cameras(selection.cameras) | {"picks": selection.picks, "masks": selection.masks}


def unpack_selection(arrays: dict[str, Array]) -> Selection | None:
    if not arrays["distances"].size:
        return None
    frame = arrays["low"], float(arrays["cell"]), arrays["object_from_solve"]
    hull, dropped = (Hull(arrays[name].astype(np.float32), *frame) for name in ("distances", "dropped"))
    return Selection(hull, dropped, arrays["picks"], unpack_cameras(arrays), arrays["masks"])


def read_job_clicks(job: Job, posed: Posed) -> list[Click]:
    photos = {photo.name: photo for photo in posed.capture.photos}
    clicks = []
    for setting in ("pick", "drop"):
        for typed, pixel in read_clicks(getattr(job.settings, setting), setting):
            name = find_photo(typed, posed.solve, setting)
            check_pixel(pixel, name, posed.solve, setting)
            clicks.append(Click(photos[name], pixel, keep=setting == "pick"))
    return clicks


def is_wanted(job: Job, posed: Posed) -> bool:
    """Not where there is no one prop, or where masks or a blank backdrop have outlined it."""
    settings = job.settings
    if settings.masks == "none" or posed.prop_only:
        return False
    kind = choose_kind(posed.cameras, prop_only=False) if settings.scene == "auto" else settings.scene
    one_prop = settings.keep == "prop" or posed.surroundings != FIXED
    return one_prop and kind != "forward" and find_backdrop(posed.capture.photos) is None


def needs_masks(posed: Posed, hull: Hull) -> bool:
    """The field can hold surroundings only if they are fixed to the prop."""
    if posed.prop_only:
        return False
    return posed.surroundings != FIXED or backdrop_is_still(posed.solve, posed.thumbnails, hull)


def segment(job: Job, device: Device, posed: Posed, layout: SceneLayout) -> Posed:
    stage = job.stages.begin("segment")
    clicks = read_job_clicks(job, posed)
    wanted = bool(clicks) or is_wanted(job, posed)
    inputs: list[Any] = [posed.key, wanted, [(click.photo.name, click.pixel, click.keep) for click in clicks]]
    photos = [photo for photo in posed.capture.photos if photo.name in posed.solve.cameras]
    folder = job.folder.cache / MASKS / derived.set_name(inputs)

    @cache
    def open_model(side: int = KEY_VIEW_SIDE) -> "Segmenter":
        weights = find_weights(stage.meter)
        from ..segment.model import Segmenter  # it takes seconds to import

        return Segmenter(weights, device.torch, side)

    problem = ""
    if wanted and not job.stages.cache.holds("segment", inputs):
        try:
            open_model()
        except NoModel as error:
            if clicks:
                raise
            problem = f"{error} {BY_SHAPE}"
            inputs = [*inputs, "no model"]

    def compute(meter: Meter) -> Record:
        selection = None
        if problem:
            meter.caution(Topic.NO_MODEL, problem)
        elif wanted:
            voting_share = 0.95 if posed.surroundings == FIXED else 0.2
            selection = select(open_model(), photos, posed.solve, layout, clicks, meter.part(0, voting_share, ""))
            if selection and needs_masks(posed, selection.hull):
                masking = meter.part(voting_share, 1, "making masks")
                make_masks(photos, posed.solve, selection.hull, partial(open_model, MASK_SIDE), folder, masking)
                return pack_selection(selection), {"method": "masks", "set": folder.name}
        return pack_selection(selection), {"method": "hull" if selection else "none"}

    stored = stage.run(inputs, compute)
    selection = unpack_selection(stored.arrays)
    if not selection:
        return posed
    if stored.facts["method"] == "hull":
        return replace(posed, selection=selection, picks=selection.picks, selection_key=job.stages.token("segment"))
    make_masks(
        photos, posed.solve, selection.hull, partial(open_model, MASK_SIDE), folder, Meter()
    )  # any that were deleted
    capture = with_made_masks(posed.capture, folder, job.meter)
    return replace(posed, capture=capture, picks=selection.picks, selection_key=key_of(capture.fingerprint()))
