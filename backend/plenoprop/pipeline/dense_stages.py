"""The stages from the field to the asset. Each names its inputs, and packs its result for the job folder."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device

from ..asset.building import Asset, AssetOptions, build_asset
from ..asset.supplied import SuppliedMesh
from ..capture.model import Shot
from ..field.checkpoint import pack_field, unpack_field
from ..field.model import Field
from ..field.training import Trainer
from ..geometry import Array
from ..jobfolder.stages import CHECKPOINT
from ..layout.scene_layout import SceneLayout
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.settings import TEXTURES, Settings
from ..report.gallery import illustrate
from ..report.metrics import field_psnr
from ..report.page import Gallery
from ..surface.choice import Choice
from ..surface.extraction import Surface, extract_surface
from .job import Job
from .records import pack_cameras, pack_dataclass, unpack_dataclass
from .regions import focus_for
from .runner import Record
from .sparse_stages import Posed
from .user_frame import UserFrames

FEWEST_TRAINING_PHOTOS = 4
SCORED_VIEWS = 4
SCORED_PIXELS = 1024
USUAL_TEXTURES = {"draft": "1k", "standard": "2k", "high": "4k"}


def read_retopology(settings: Settings) -> SuppliedMesh | None:
    return SuppliedMesh.read(Path(settings.retopology)) if settings.retopology else None


def as_json(matrix: Array | None) -> list[list[float]] | None:
    return None if matrix is None else matrix.tolist()


def shots_of(posed: Posed, field: Field, held_out: bool = False) -> list[Shot]:
    """With the exposures that training found."""
    return [
        Shot(photo, posed.solve.cameras[photo.name], field.gains.get(photo.name, [1.0] * 3))
        for photo in posed.photos(held_out)
    ]


def train(
    job: Job, device: Device, posed: Posed, layout: SceneLayout, focus: Array | None, inputs: list[Any], meter: Meter
) -> tuple[Field, dict[str, Any]]:
    cache = job.stages.cache
    inputs = [*inputs, float(job.settings.memory)]  # a grid that was sized for more may not fit
    checkpoint = cache.recall(CHECKPOINT, inputs)
    if checkpoint:
        focus = checkpoint.arrays["field_from_solve"]
    photos = posed.photos(held_out=False)
    trainer = Trainer(device, photos, posed.solve, layout, job.settings, meter.part(0, 0, "reading photos"), focus)
    loaded = time.monotonic()
    meter.part(0, 0, "compiling kernels")
    trainer.compile()
    facts = {
        "loading_seconds": round(loaded - meter.began, 2),
        "compiling_seconds": round(time.monotonic() - loaded, 2),
    }
    if checkpoint and trainer.resume(checkpoint.arrays):
        meter.note(f"Resuming training from step {trainer.state.steps:,}.")
    del checkpoint
    facts |= trainer.train(meter, lambda arrays: cache.store(CHECKPOINT, inputs, arrays, {}), job.control_flags)
    return trainer.field, facts


def score_held_out(posed: Posed, field: Field) -> dict[str, Any]:
    photos = posed.photos(held_out=True)
    facts: dict[str, Any] = {"held_out": [photo.name for photo in photos]}
    if photos:
        facts["held_out_psnr"] = {
            photo.name: round(field_psnr(field, photo, posed.solve.cameras[photo.name], SCORED_PIXELS), 2)
            for photo in photos[:: math.ceil(len(photos) / SCORED_VIEWS)]
        }
    return facts


def make_field(job: Job, device: Device, posed: Posed, layout: SceneLayout, region: Array | None) -> Field:
    if (count := len(posed.photos(held_out=False))) < FEWEST_TRAINING_PHOTOS:
        raise Refusal(f"Too few photos are left to train on: {count}. Hold fewer out, or take more.")
    focus = focus_for(region, layout)
    schedule = job.settings.quality, job.settings.scene, float(job.settings.seconds)
    inputs = [posed.key, schedule, sorted(posed.held_out), as_json(focus)]
    trained: Field | None = None

    def compute(meter: Meter) -> Record:
        nonlocal trained
        trained, facts = train(job, device, posed, layout, focus, inputs, meter)
        arrays = pack_field(trained) | pack_cameras(posed.solve.cameras) | {"solve_key": np.array(posed.key)}
        return arrays, facts | {"device": device.description} | score_held_out(posed, trained)

    stored = job.stages.begin("field").run(inputs, compute)
    job.stages.cache.discard(CHECKPOINT)
    return trained or unpack_field(device, stored.arrays)


def make_surface(job: Job, posed: Posed, field: Field, region: Array | None) -> Surface:
    def compute(meter: Meter) -> Record:
        choice = Choice(posed.prop_only, region, job.settings.keep == "all")
        surface, facts = extract_surface(field, shots_of(posed, field), posed.solve.points, choice, job.settings, meter)
        return pack_dataclass(surface), facts

    inputs = [job.stages.token("field"), as_json(region), job.settings.keep]
    return unpack_dataclass(Surface, job.stages.begin("surface").run(inputs, compute).arrays)


def make_asset(
    job: Job, posed: Posed, field: Field, surface: Surface, retopology: SuppliedMesh | None, user_frames: UserFrames
) -> Asset:
    settings = job.settings
    size = TEXTURES[USUAL_TEXTURES[settings.quality] if settings.texture == "auto" else settings.texture]
    placed = (retopology, user_frames.solve_from(f"retopology {retopology.digest}")) if retopology else None

    def compute(meter: Meter) -> Record:
        order = AssetOptions(settings.triangles, size, settings.delight, placed)
        asset, facts = build_asset(field.device, surface, shots_of(posed, field), order, meter)
        return pack_dataclass(asset), {"triangles": len(asset.faces), "texture_size": size, **facts}

    base = [placed[0].digest, as_json(placed[1])] if placed else settings.triangles
    inputs = [job.stages.token("surface"), base, size, settings.delight]
    return unpack_dataclass(Asset, job.stages.begin("asset").run(inputs, compute).arrays)


def illustrate_job(posed: Posed, field: Field, asset: tuple[Asset, Array] | None = None) -> Gallery:
    """`asset` comes with its `object_from_solve`."""
    held_out = shots_of(posed, field, held_out=True)
    return illustrate(field, held_out or shots_of(posed, field), bool(held_out), asset)
