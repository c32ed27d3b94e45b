"""Trains a field, coarse to fine."""

import time
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.layout import TILE, Learning, Objective, Rates, Ray, Views, f32
from plenoprop_kernels.maths.lottery import draw_ray, tally_ray
from plenoprop_kernels.sparse import start_learning

from ..capture.model import Solve
from ..capture.photos import Photo, decode, in_threads
from ..geometry import Camera, fit_within, transform
from ..poses.setting import survey
from ..progress import Meter
from ..protocol.errors import Refusal
from .grid import misty_grid, resample
from .model import Field
from .sampling import deal_tickets, fit_exposures, list_anchors, make_lottery, tile_counts
from .schedule import Phase, Schedule
from .views import make_views, packed

import os
K = lambda n, d: float(os.environ.get(n, d))

SHELL = K("SHELL_", 0.5)
BOUNDED_REACH = 1.2
NEAR = K("NEAR", 0.3)
QUANTUM = K("Q", 1 / 64)
PRUNE_WEIGHT = K("PRUNE", 0.06)
ANCHOR_SHARE = 16  # one ray in this many goes through a sparse point
SURROUNDINGS_INTEREST = K("INTEREST", 0.15)
HARMONIC_RATE, HARMONIC_DECAY = K("HR", 0.4), K("HD", 0.2)  # against the colour rate
# With no surroundings to judge by, a sheen looks like a change of exposure. It is for the harmonics to learn.
SHEEN = 0.025
FEWEST_STEPS = 30  # in a phase, however little time is left
EXPOSURE_EVERY, DEAL_EVERY = 20, 100


class Trainer:
    def __init__(self, device: Device, photos: list[Photo], solve: Solve, schedule: Schedule, meter: Meter) -> None:
        self.device, self.schedule, self.names = device, schedule, [photo.name for photo in photos]
        self.masked = all(photo.masked for photo in photos)
        self.cameras = [solve.cameras[photo.name].resized(*fit_within(photo.size, schedule.longest)) for photo in photos]
        field_from_solve = survey(self.cameras, solve.points, self.masked).stage_from_solve
        reach, shell = (BOUNDED_REACH, 0.0) if self.masked else (1 + SHELL, SHELL)
        grid, places = misty_grid(device, 2 / schedule.phases[0].across, reach, shell)
        self.field = Field(device, grid, places, field_from_solve, NEAR, {})
        placed = [camera.moved(field_from_solve) for camera in self.cameras]
        pictures = meter.track(in_threads(lambda photo: packed(decode(photo, schedule.longest)), photos), len(photos))
        self.views = make_views(device, placed, pictures, torch.int32, [*map(self.field.near_distance, placed)])
        most_rays = max(phase.rays for phase in schedule.phases)
        anchors = list_anchors(solve, self.names, self.cameras, field_from_solve)
        self.lottery = make_lottery(device, self.cameras, anchors, most_rays)
        self.rays = device.zeros(most_rays, Ray.COLUMNS)
        self.interest = torch.ones_like(self.lottery.tile_errors)
        self.learning = start_learning(device, places)
        self.exposures = torch.zeros_like(self.lottery.gains)
        self.steps = 0

    def refine(self, phase: Phase) -> None:
        field = self.field
        needed = field.places[self.learning.seen > 1 + 254 * PRUNE_WEIGHT]
        if not len(needed):
            raise Refusal("Training found nothing that the photos agree on. Check their masks and poses.")
        del self.learning
        field.grid, field.places = resample(self.device, field.grid, needed, 2 / phase.across)
        self.learning = start_learning(self.device, field.places)

    def find_interest(self) -> Tensor:
        """Per tile: 1 on and round the prop, and less on its surroundings."""
        field = self.field
        coarse = [Camera(c.lens.cropped(0, 0, *(TILE * n for n in tile_counts(c))), c.pose).resized(*tile_counts(c)) for c in self.cameras]
        hits = [field.hits(camera) for camera in coarse]
        cloud = np.concatenate([picture.reshape(-1, 3) for picture in hits])
        setting = survey([camera.moved(field.field_from_solve) for camera in self.cameras], cloud[np.isfinite(cloud[:, 0])], False)
        shares = []
        for picture in hits:
            points = transform(setting.stage_from_solve, picture)
            prop = (np.linalg.norm(points, axis=2) < 1) & setting.clear_of_supports(points, float(field.grid.voxel))
            shares.append(np.where(ndimage.maximum_filter(prop, 3), 1, SURROUNDINGS_INTEREST).ravel())
        return torch.from_numpy(np.concatenate(shares)).float().to(self.device.torch)

    def step(self, bound: tuple[Any, ...], rays: Tensor, density_rate: float, colour_rate: float) -> None:
        (grid, learning, views, lottery, bound_rays), device, count = bound, self.device, len(rays)
        objective = Objective(f32(K("HUBER", 1)), f32(K("DIST", 0.015)), f32(K("ANCHOR", 0.05)), f32(K("AREACH", 2) * grid.voxel))
        rates = Rates(*map(f32, (density_rate, colour_rate, colour_rate * HARMONIC_RATE, colour_rate * HARMONIC_DECAY)))
        anchored = count // ANCHOR_SHARE if len(self.lottery.anchors) else 0
        if self.steps % DEAL_EVERY == 0:
            deal_tickets(self.lottery, self.interest, self.steps * 0.618034 % 1)
        self.steps += 1
        device.each(draw_ray, count, count, anchored, self.steps, views, lottery, bound_rays)
        device.learn(grid, learning, objective, QUANTUM, rays)
        device.each(tally_ray, count, lottery, bound_rays)
        device.descend(grid, learning, rates)
        if self.steps % EXPOSURE_EVERY == 0:
            fit_exposures(self.lottery, self.exposures, SHEEN if self.masked else 0)

    def bind(self, rays: Tensor) -> tuple[Any, ...]:
        return tuple(map(self.device.bind, (self.field.grid, self.learning, self.views, self.lottery, rays)))

    def fit(self, rays: Tensor) -> float:
        """PSNR of the last step's rays, which lean towards the worst pixels."""
        error = rays[:, Ray.COLOUR : Ray.COLOUR + 3] - rays[:, Ray.WANTED : Ray.WANTED + 3]
        return float(-10 * error.square().mean().log10())

    def run(self, phase: Phase, meter: Meter, deadline: float | None = None) -> None:
        rays, began, steps, done, watching = self.rays[: phase.rays], time.monotonic(), 0, 0.0, False
        bound = self.bind(rays)
        while done < 1:
            if done > 0.6 and not watching:  # only the settled field says which voxels are needed
                self.learning.seen.zero_()
                watching = True
            self.step(bound, rays, phase.density_rate * phase.fade**done, phase.colour_rate * phase.fade**done)
            steps += 1
            done = steps / phase.steps
            if deadline:
                done = min(steps / FEWEST_STEPS, (time.monotonic() - began) / max(deadline - began, 1e-9))
            if steps % 10 == 0:
                meter.advance(done)

    def train(self, seconds: float, meter: Meter) -> dict[str, Any]:
        """Run the schedule, within `seconds` if that is not 0. Returns facts for the report."""
        began = time.monotonic()
        meter.part(0, 0, "compiling kernels")
        self.step(self.bind(self.rays[:64]), self.rays[:64], 0, 0)
        self.field.hits(self.cameras[0].resized(2, 2))
        compiled = meter.began = time.monotonic()
        phases = self.schedule.phases
        shares = np.cumsum([0, *(phase.cost for phase in phases)]) / sum(phase.cost for phase in phases)
        for number, phase in enumerate(phases):
            part = meter.part(shares[number], shares[number + 1], f"{phase.across} voxels across")
            if number >= 2 and not self.masked:
                self.interest = self.find_interest()
            if number:
                self.refine(phase)
            self.run(phase, part, compiled + seconds * shares[number + 1] if seconds else None)
            if K("V", 0): print(phase, len(self.field.places), self.rays[:phase.rays, Ray.KEPT].mean(), time.monotonic() - compiled, self.fit(self.rays[:phase.rays]), self.exposures.std(), (self.interest == 1).float().mean())
        self.field.gains = dict(zip(self.names, self.lottery.gains.tolist(), strict=True))
        return {
            "voxels": len(self.field.places) - 1,
            "steps": self.steps,
            "compiling_seconds": round(compiled - began, 2),
            "training_seconds": round(time.monotonic() - compiled, 2),
        }
