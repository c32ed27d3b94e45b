"""Each stage's inputs and result. A stage runs only if the job folder holds no result for those inputs."""

import time
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from plenoprop_kernels.device import Device, DeviceError, open_device

from ..asset.baking import Mesh, Shot
from ..asset.building import TEXTURE_SIZES, Asset, build_asset
from ..capture.model import Capture, Solve
from ..capture.photos import Photo
from ..field.checkpoint import pack_field, unpack_field
from ..field.model import Field
from ..field.training import Trainer
from ..geometry import Array
from ..poses.posing import pose_capture
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Caution, Event, Listener
from ..protocol.settings import Settings
from ..report.metrics import field_psnr
from ..surface.extraction import Surface, extract_surface
from .folder import JobFolder, key_of
from .records import pack_cameras, pack_solve, unpack_solve

Record = tuple[dict[str, Array], dict[str, Any]]  # arrays, and facts for the report
FEWEST_TRAINING_PHOTOS = 4
SCORED_VIEWS, SCORED_PIXELS = 4, 1024
UNFINISHED = "training"


def choose_device(name: str, listener: Listener) -> Device:
    try:
        device = open_device(name)
    except DeviceError as error:
        raise Refusal(f"CUDA cannot be used: {error}. Set the device to auto or cpu.") from error
    Meter(listener).note(f"Running on {device.description}.")
    return device


class Stages:
    def __init__(
        self, capture: Capture, settings: Settings, folder: JobFolder, device: Device, listener: Listener
    ) -> None:
        self.capture, self.settings, self.folder, self.device, self.listener = (
            capture,
            settings,
            folder,
            device,
            listener,
        )
        poses = key_of(version("plenoprop"), capture.fingerprint())
        training = settings.quality, settings.scene, float(settings.seconds), float(settings.memory)
        field = key_of(poses, training, sorted(capture.held_out(settings.holdout)))
        self.keys = {"poses": poses, "field": field, "surface": field, "asset": key_of(field, settings.triangles)}
        self.facts: dict[str, dict[str, Any]] = {}

    def run(self, stage: str, compute: Callable[[Meter], Record]) -> dict[str, Array]:
        record = self.folder.recall(stage, self.keys[stage])
        heard: list[str] = []

        def listen(event: Event) -> None:
            heard.extend([event.text] if isinstance(event, Caution) else [])
            self.listener(event)

        meter = Meter(listen, stage)
        arrays, facts = record or compute(meter.part(0, 0.99, ""))
        for caution in facts.get("cautions", []):
            meter.caution(caution)
        if not record:
            facts["cautions"] = heard
            facts["seconds"] = round(time.monotonic() - meter.began, 2)
            self.folder.store(stage, self.keys[stage], arrays, facts)
        meter.advance(1, "unchanged" if record else f"{facts['seconds']:.0f} s")
        self.facts[stage] = {name: fact for name, fact in facts.items() if name != "solve_key"} | {
            "reused": bool(record)
        }
        return arrays

    def posed(self, held_out: bool) -> list[Photo]:
        kept_back = self.capture.held_out(self.settings.holdout)
        return [p for p in self.capture.photos if p.name in self.solve.cameras and (p.name in kept_back) == held_out]

    @cached_property
    def solve(self) -> Solve:
        def compute(meter: Meter) -> Record:
            solve = pose_capture(self.capture, meter)
            facts = {
                "posed": len(solve.cameras),
                "points": len(solve.points),
                "reprojection_error": solve.reprojection_error,
            }
            return pack_solve(solve), facts

        return unpack_solve(self.run("poses", compute))

    @cached_property
    def field(self) -> Field:
        photos, held = self.posed(held_out=False), self.posed(held_out=True)
        if len(photos) < FEWEST_TRAINING_PHOTOS:
            raise Refusal(f"Too few photos are left to train on: {len(photos)}. Hold fewer out, or take more.")

        def compute(meter: Meter) -> Record:
            field, facts = self.train(photos, meter)
            facts |= {"device": self.device.description, "held_out": [photo.name for photo in held]}
            if scored := held[:: -(-len(held) // SCORED_VIEWS) or 1]:
                scores = {p.name: field_psnr(field, p, self.solve.cameras[p.name], SCORED_PIXELS) for p in scored}
                facts["held_out_psnr"] = {name: round(score, 2) for name, score in scores.items()}
            return pack_field(field) | pack_cameras(self.solve.cameras), facts | {"solve_key": self.keys["poses"]}

        arrays = self.run("field", compute)
        self.folder.discard(UNFINISHED)
        return unpack_field(self.device, arrays)

    def train(self, photos: list[Photo], meter: Meter) -> tuple[Field, dict[str, Any]]:
        key = self.keys["field"]
        trainer = Trainer(self.device, photos, self.solve, self.settings, meter.part(0, 0, "reading photos"))
        loaded = time.monotonic()
        meter.part(0, 0, "compiling kernels")
        trainer.compile()
        facts = {
            "loading_seconds": round(loaded - meter.began, 2),
            "compiling_seconds": round(time.monotonic() - loaded, 2),
        }
        if (checkpoint := self.folder.recall(UNFINISHED, key)) and trainer.resume(checkpoint[0]):
            meter.note(f"Resuming training from step {trainer.at.steps:,}.")
        del checkpoint
        facts |= trainer.train(meter, lambda arrays: self.folder.store(UNFINISHED, key, arrays, {}))
        return trainer.field, facts

    @cached_property
    def surface(self) -> Surface:
        field, cameras = self.field, [self.solve.cameras[photo.name] for photo in self.posed(held_out=False)]

        def compute(meter: Meter) -> Record:
            surface = extract_surface(field, cameras, self.solve.points, meter)
            return {name: np.asarray(value) for name, value in vars(surface).items()}, {"triangles": len(surface.faces)}

        arrays = self.run("surface", compute)
        return Surface(arrays["vertices"], arrays["faces"], float(arrays["cell"]), arrays["stage_from_solve"])

    @cached_property
    def asset(self) -> Asset:
        surface, size = self.surface, TEXTURE_SIZES[self.settings.quality]
        shots = [Shot(p, self.solve.cameras[p.name], self.field.gains[p.name]) for p in self.posed(held_out=False)]

        def compute(meter: Meter) -> Record:
            asset, figures = build_asset(self.device, surface, shots, self.settings.triangles, size, meter)
            facts = {"triangles": len(asset.mesh.faces), "texture_size": size, **figures}
            return {**vars(asset.mesh), "texture": asset.texture}, facts

        arrays = self.run("asset", compute)
        return Asset(Mesh(arrays["vertices"], arrays["normals"], arrays["faces"], arrays["uvs"]), arrays["texture"])
