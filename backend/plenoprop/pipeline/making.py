"""The stages from the poses to the asset. Each is loaded or run only when something needs it."""

import time
from collections.abc import Container
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device, DeviceError, open_device

from ..asset.building import Asset, Order, build_asset
from ..asset.supplied import Supplied
from ..capture.model import Shot
from ..devices import CPU, card_problem
from ..field.checkpoint import pack_field, unpack_field
from ..field.model import Field
from ..field.training import Trainer
from ..geometry import Array, Camera, transform
from ..jobfolder.stages import CHECKPOINT
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from ..protocol.settings import TEXTURES, Settings
from ..report.gallery import illustrate
from ..report.metrics import field_psnr
from ..report.page import Gallery
from ..surface.choice import Choice
from ..surface.extraction import Surface, extract_surface
from .records import pack_cameras, pack_fields, unpack_fields
from .stages import Record, Stages
from .surveying import Posed

FEWEST_TRAINING_PHOTOS = 4
SCORED_VIEWS, SCORED_PIXELS = 4, 1024
USUAL_TEXTURES = {"draft": "1k", "standard": "2k", "high": "4k"}


def choose_device(name: str, listener: Listener) -> Device:
    try:
        device = open_device(name)
    except DeviceError as error:
        cause = card_problem() or f"CUDA cannot be used: {error}."
        raise Refusal(f"{cause} Set the device to auto or cpu.") from error
    if name == "auto" and device.torch.type == CPU and (problem := card_problem()):
        Meter(listener).note(f"Running on the CPU. {problem}")
    else:
        Meter(listener).note(f"Running on {device.description}.")
    return device


def read_supplied(settings: Settings) -> Supplied | None:
    return Supplied.read(Path(settings.retopology)) if settings.retopology else None


def listed(matrix: Array | None) -> list[list[float]] | None:
    return None if matrix is None else matrix.tolist()


class Maker:
    def __init__(
        self,
        posed: Posed,
        settings: Settings,
        stages: Stages,
        device: Device,
        region: Array | None,
        focus: Array | None,
        wishes: Container[str],
    ) -> None:
        self.posed, self.settings, self.stages, self.device, self.focus = posed, settings, stages, device, focus
        self.choice = Choice(posed.cut_out, region, settings.keep == "all")
        self.wishes = wishes
        self.trained: Field | None = None
        training = settings.quality, settings.scene, float(settings.seconds)
        self.field_inputs = [posed.key, training, sorted(posed.held_out), listed(focus)]

    @cached_property
    def field_arrays(self) -> dict[str, Array]:
        cameras, held = self.posed.solve.cameras, self.posed.photos(held_out=True)
        if (count := len(self.posed.photos(held_out=False))) < FEWEST_TRAINING_PHOTOS:
            raise Refusal(f"Too few photos are left to train on: {count}. Hold fewer out, or take more.")

        def compute(meter: Meter) -> Record:
            field, facts = self.train(meter)
            self.trained = field
            facts |= {"device": self.device.description, "held_out": [photo.name for photo in held]}
            if scored := held[:: -(-len(held) // SCORED_VIEWS) or 1]:
                scores = {photo.name: field_psnr(field, photo, cameras[photo.name], SCORED_PIXELS) for photo in scored}
                facts["held_out_psnr"] = {name: round(score, 2) for name, score in scores.items()}
            return pack_field(field) | pack_cameras(cameras) | {"solve_key": np.array(self.posed.key)}, facts

        arrays = self.stages.begin("field").run(self.field_inputs, compute).arrays
        self.stages.cache.discard(CHECKPOINT)
        return arrays

    @cached_property
    def field(self) -> Field:
        arrays = self.field_arrays
        return self.trained or unpack_field(self.device, arrays)

    def train(self, meter: Meter) -> tuple[Field, dict[str, Any]]:
        photos, reading = self.posed.photos(held_out=False), meter.part(0, 0, "reading photos")
        trainer = Trainer(self.device, photos, self.posed.solve, self.settings, reading, self.focus)
        loaded = time.monotonic()
        meter.part(0, 0, "compiling kernels")
        trainer.compile()
        facts = {
            "loading_seconds": round(loaded - meter.began, 2),
            "compiling_seconds": round(time.monotonic() - loaded, 2),
        }
        cache = self.stages.cache
        inputs = [*self.field_inputs, float(self.settings.memory)]  # a grid that was sized for more may not fit
        if (checkpoint := cache.recall(CHECKPOINT, inputs)) and trainer.resume(checkpoint.arrays):
            meter.note(f"Resuming training from step {trainer.at.steps:,}.")
        del checkpoint
        facts |= trainer.train(meter, lambda arrays: cache.store(CHECKPOINT, inputs, arrays, {}), self.wishes)
        return trainer.field, facts

    def probe(self, camera: Camera) -> Array:
        return transform(np.linalg.inv(self.field.field_from_solve), self.field.hits(camera))

    def shots(self, held_out: bool = False) -> list[Shot]:
        gains = dict(zip(self.field_arrays["photos"].tolist(), self.field_arrays["gains"].tolist(), strict=True))
        cameras = self.posed.solve.cameras
        return [
            Shot(photo, cameras[photo.name], gains.get(photo.name, [1.0] * 3)) for photo in self.posed.photos(held_out)
        ]

    @cached_property
    def surface(self) -> Surface:
        shots = self.shots()

        def compute(meter: Meter) -> Record:
            points = self.posed.solve.points
            surface, facts = extract_surface(self.field, shots, points, self.choice, self.settings, meter)
            return pack_fields(surface), facts

        inputs = [self.stages.begun["field"].token, listed(self.choice.region), self.settings.keep]
        return unpack_fields(Surface, self.stages.begin("surface").run(inputs, compute).arrays)

    def asset(self, supplied: tuple[Supplied, Array] | None) -> Asset:
        surface, settings = self.surface, self.settings
        size = TEXTURES[USUAL_TEXTURES[settings.quality] if settings.texture == "auto" else settings.texture]

        def compute(meter: Meter) -> Record:
            order = Order(settings.triangles, size, settings.delight, supplied)
            asset, facts = build_asset(self.device, surface, self.shots(), order, meter)
            return pack_fields(asset), {"triangles": len(asset.faces), "texture_size": size, **facts}

        base = [supplied[0].digest, listed(supplied[1])] if supplied else settings.triangles
        inputs = [self.stages.begun["surface"].token, base, size, settings.delight]
        return unpack_fields(Asset, self.stages.begin("asset").run(inputs, compute).arrays)

    def illustrate(self, asset: Asset | None) -> Gallery:
        held = self.shots(held_out=True)
        return illustrate(
            self.field, held or self.shots(), bool(held), (asset, self.surface.stage_from_solve) if asset else None
        )
