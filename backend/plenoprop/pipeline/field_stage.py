"""The field's stage: its schedule, its inputs, its checkpoints and its score."""

import math
import time
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device

from ..capture.model import Shot
from ..field.checkpoint import pack_field, unpack_field
from ..field.model import Field
from ..field.schedule import prop_schedule
from ..field.training import Trainer
from ..geometry import Array
from ..jobfolder.stages import CHECKPOINT
from ..layout.scene_layout import SceneLayout
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Topic
from ..report.metrics import field_psnr
from .job import Job
from .records import pack_cameras
from .regions import box_round, focus_for
from .runner import Record
from .sparse_stages import Posed

FEWEST_TRAINING_PHOTOS = 4
MOST_MISFIT = 0.12  # between opacity and masks, after the warm-up
CLEARLY_WORSE = 2.0  # dB: a background takes some fitting too
MASKS_DROPPED = "No one shape fits the masks, so they were left out. Check that each is its photo's."
SCORED_VIEWS = 4
SCORED_PIXELS = 1024


def as_json(matrix: Array | None) -> list[list[float]] | None:
    return None if matrix is None else matrix.tolist()


def shots_of(posed: Posed, field: Field, held_out: bool = False) -> list[Shot]:
    """With the exposures that training found."""
    return [
        Shot(photo, posed.solve.cameras[photo.name], field.gains.get(photo.name, [1.0] * 3))
        for photo in posed.photos(held_out)
    ]


def field_inputs(job: Job, posed: Posed, focus: Array | None, schedule: str) -> list[Any]:
    training = schedule, job.settings.scene, float(job.settings.seconds)
    return [posed.key, training, sorted(posed.held_out), as_json(focus), *filter(None, [posed.selection_key])]


def checkpoint_inputs(job: Job, posed: Posed, focus: Array | None, schedule: str) -> list[Any]:
    """With the memory, since a grid that was sized for more may not fit."""
    return [*field_inputs(job, posed, focus, schedule), float(job.settings.memory)]


def choose_schedule(job: Job, posed: Posed, focus: Array | None) -> str:
    """A prop takes a shorter one than `train`, unless the job folder has that one's field, or a checkpoint of it."""

    def is_begun(schedule: str) -> bool:
        cache = job.stages.cache
        finished = cache.holds("field", field_inputs(job, posed, focus, schedule))
        return finished or cache.holds(CHECKPOINT, checkpoint_inputs(job, posed, focus, schedule))

    quality = job.settings.quality
    return quality if job.goal == "train" or is_begun(quality) else prop_schedule(quality, bool(posed.selection_key))


def train(
    job: Job, device: Device, posed: Posed, layout: SceneLayout, focus: Array | None, schedule: str, meter: Meter
) -> tuple[Field, dict[str, Any]]:
    cache = job.stages.cache
    inputs = checkpoint_inputs(job, posed, focus, schedule)
    checkpoint = cache.recall(CHECKPOINT, inputs)
    if checkpoint:
        focus = checkpoint.arrays["field_from_solve"]
    masks_dropped = bool(checkpoint and checkpoint.facts.get("masks_dropped"))

    def make_trainer(source: Posed) -> Trainer:
        photos = source.photos(held_out=False)
        hull = source.selection.hull if source.selection else None
        reading = meter.part(0, 0, "reading photos")
        return Trainer(device, photos, source.solve, layout, job.settings, reading, focus, schedule, hull)

    trainer = make_trainer(posed.without_masks() if masks_dropped else posed)
    loaded = time.monotonic()
    meter.part(0, 0, "compiling kernels")
    trainer.compile()
    facts: dict[str, Any] = {
        "loading_seconds": round(loaded - meter.began, 2),
        "compiling_seconds": round(time.monotonic() - loaded, 2),
    }
    resumed = checkpoint is not None and trainer.resume(checkpoint.arrays)
    if resumed:
        meter.note(f"Resuming training from step {trainer.state.steps:,}.")
    del checkpoint

    has_mask_files = any(photo.mask for photo in posed.capture.photos) and posed.prop_only
    if has_mask_files and not (resumed or masks_dropped or job.settings.seconds):
        decibels, misfit = trainer.warm_up(meter)
        facts["mask_misfit"] = round(misfit, 3)
        if misfit > MOST_MISFIT:
            meter.note(f"The field fits the masked photos poorly, at {decibels:.0f} dB. Trying without the masks.")
            rival = make_trainer(posed.without_masks())
            masks_dropped = rival.warm_up(meter)[0] > decibels - CLEARLY_WORSE
            trainer = rival if masks_dropped else trainer
            del rival
    marks = {"masks_dropped": True} if masks_dropped else {}
    if masks_dropped:
        meter.caution(Topic.MASKS_DROPPED, MASKS_DROPPED)
    facts |= trainer.train(meter, lambda arrays: cache.store(CHECKPOINT, inputs, arrays, marks), job.control_flags)
    return trainer.field, facts | marks


def score_held_out(posed: Posed, field: Field) -> dict[str, Any]:
    photos = posed.photos(held_out=True)
    facts: dict[str, Any] = {"held_out": [photo.name for photo in photos]}
    if photos:
        facts["held_out_psnr"] = {
            photo.name: round(field_psnr(field, photo, posed.solve.cameras[photo.name], SCORED_PIXELS), 2)
            for photo in photos[:: math.ceil(len(photos) / SCORED_VIEWS)]
        }
    return facts


def make_field(
    job: Job, device: Device, posed: Posed, layout: SceneLayout, region: Array | None
) -> tuple[Field, Posed]:
    """With the photos as it was trained on them."""
    if (count := len(posed.photos(held_out=False))) < FEWEST_TRAINING_PHOTOS:
        raise Refusal(f"Too few photos are left to train on: {count}. Hold fewer out, or take more.")
    focus = focus_for(region, layout)
    if focus is None and posed.selection and len(posed.picks):
        focus = focus_for(box_round(posed.selection.hull.vertices, layout), layout)
    schedule = choose_schedule(job, posed, focus)
    trained: Field | None = None

    def compute(meter: Meter) -> Record:
        nonlocal trained
        trained, facts = train(job, device, posed, layout, focus, schedule, meter)
        arrays = pack_field(trained) | pack_cameras(posed.solve.cameras) | {"solve_key": np.array(posed.key)}
        scores = score_held_out(posed.without_masks() if facts.get("masks_dropped") else posed, trained)
        return arrays, facts | {"device": device.description} | scores

    stored = job.stages.begin("field").run(field_inputs(job, posed, focus, schedule), compute)
    job.stages.cache.discard(CHECKPOINT)
    field = trained or unpack_field(device, stored.arrays)
    return field, posed.without_masks() if stored.facts.get("masks_dropped") else posed
