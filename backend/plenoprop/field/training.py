"""Trains a field, coarse to fine."""

import time
from collections.abc import Callable, Container
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import torch

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.ray_sampling import draw_ray, tally_ray
from plenoprop_kernels.sparse import make_optimiser_state, refresh_skip_grid
from plenoprop_kernels.tables import Ray

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array, fit_within
from ..layout.scene_layout import SceneLayout
from ..pictures import as_bytes, as_jpeg_text, psnr
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Preview, Topic
from ..protocol.settings import Settings
from .budget import Budget
from .checkpoint import pack_field, unpack_field
from .grid import PruneMask, misty_grid, resample
from .importance import prop_tiles
from .model import Field
from .objective import objective_for, rates_at, variation_for
from .ray_sampler import fit_exposures, rebuild_inverse_cdf
from .schedule import SCHEDULES, Phase
from .training_set import TrainingSet

MIN_WEIGHT = 1 / 64
PRUNE_WEIGHT = 0.06
ANCHOR_SHARE = 16  # one ray in this many goes through a sparse point
SURROUNDINGS_INTEREST = 0.2
SHEEN = 0.025  # with no surroundings to judge by, a sheen looks like this spread of exposure
SMOOTHED_PER_RAY = 2  # voxels in each step
SETTLED = 0.6  # share of a phase after which the field says which voxels are needed
FEWEST_STEPS = 30  # in a phase, however little time is left
EXPOSURE_EVERY, DEAL_EVERY, GAPS_EVERY = 20, 100, 250  # steps
CURVE_EVERY, CURVE_POINTS = 40, 150
PREVIEW_PIXELS, PREVIEW_SECONDS = 256, 4
ROUGHEST_PHASE = 2.7
CHECKPOINT_SECONDS = 60


@dataclass
class Position:
    """How far training has come."""

    phase: int = 0
    done: float = 0.0  # of that phase
    steps: int = 0
    seconds: float = 0.0
    smoothed: int = 0  # the last row that total variation reached


class Trainer:
    def __init__(
        self,
        device: Device,
        photos: list[Photo],
        solve: Solve,
        layout: SceneLayout,
        settings: Settings,
        meter: Meter,
        focus: Array | None = None,
    ) -> None:
        schedule = SCHEDULES[settings.quality].of(len(photos)).scaled(device.batch_scale)
        self.device, self.phases, self.allowed = device, schedule.phases, settings.seconds
        self.budget = Budget.of(device, settings.memory)
        self.longest = self.budget.photo_size(photos, schedule.longest)
        self.photo_bytes = self.budget.photo_bytes(photos, self.longest)
        self.shrunk = self.longest < min(schedule.longest, max(max(photo.size) for photo in photos))
        if self.shrunk:
            meter.note(f"To fit the memory, the photos are shrunk to {self.longest} pixels for training.")
        most_rays = max(phase.rays for phase in self.phases)
        self.training_set = TrainingSet(
            device, photos, solve, layout, settings.scene, self.longest, most_rays, meter, focus
        )
        scene = self.training_set.scene
        self.field = Field(
            device, *misty_grid(device, scene, 2 / self.phases[0].across), scene.field_from_solve, scene.near, {}
        )
        self.optimiser, self.rays = (
            make_optimiser_state(device, self.field.row_cells),
            device.zeros(most_rays, Ray.COLUMNS),
        )
        self.importance = torch.ones_like(self.training_set.sampler.error_map)
        self.exposures = torch.zeros_like(self.training_set.sampler.gains)
        self.at, self.curve = Position(), list[list[float]]()

    def memories(self) -> dict[str, torch.Tensor]:
        sampler = self.training_set.sampler
        kept = {"max_weight": self.optimiser.max_weight, "importance": self.importance, "exposures": self.exposures}
        return kept | {"error_map": sampler.error_map, "applied_gains": sampler.gains}

    def checkpoint(self) -> dict[str, Array]:
        """RMSProp's moments are left out: they are learnt again in a few steps."""
        memories = {name: tensor.cpu().numpy() for name, tensor in self.memories().items()}
        memories |= {
            "position": np.array(astuple(self.at)),
            "longest": np.array(self.longest),
            "curve": np.array(self.curve),
        }
        return pack_field(self.field) | memories

    def resume(self, arrays: dict[str, Array]) -> bool:
        """False where the free memory has since changed the photos' size, and with it the tiles."""
        if arrays["longest"] != self.longest:
            return False
        self.field = unpack_field(self.device, arrays)
        self.optimiser = make_optimiser_state(self.device, self.field.row_cells)
        for name, tensor in self.memories().items():
            tensor.copy_(torch.from_numpy(arrays[name]))
        phase, done, steps, seconds, smoothed = arrays["position"].tolist()
        self.at = Position(int(phase), done, int(steps), seconds, int(smoothed))
        self.curve = arrays["curve"].tolist()
        return True

    def wanted_voxel(self, phase: Phase) -> float:
        return float(max(2 / phase.across, self.training_set.scene.pixel))

    def refine(self, phase: Phase, meter: Meter) -> None:
        """Prune, and subdivide as far as the phase, a pixel's footprint and the memory allow."""
        field = self.field
        if self.training_set.scene.kind == "360" and self.at.phase >= 2:
            shown = torch.from_numpy(prop_tiles(field, self.training_set.cameras))
            self.importance[:] = torch.where(shown, 1, SURROUNDINGS_INTEREST)
        needed = field.row_cells[self.optimiser.max_weight > 1 + 254 * PRUNE_WEIGHT]
        if not len(needed):
            raise Refusal("Training found nothing that the photos agree on. Check their masks and poses.")
        del self.optimiser
        outline, wanted = PruneMask.round(field.grid, needed), self.wanted_voxel(phase)
        affordable = float(field.grid.voxel) * self.budget.finest_ratio(*outline.sizes(), self.photo_bytes)
        if affordable > wanted and phase is self.phases[-1]:
            meter.note(f"To fit the memory, the field is {2 / affordable:.0f} voxels across and not {2 / wanted:.0f}.")
        field.grid, field.row_cells = resample(self.device, field.grid, outline, max(wanted, affordable))
        self.optimiser = make_optimiser_state(self.device, field.row_cells)

    def stepper(self, phase: Phase) -> Callable[[], None]:
        """One step of a phase, with all that it needs bound to the device once."""
        device, at, training_set, count = self.device, self.at, self.training_set, phase.rays
        rays, rows = self.rays[:count], len(self.field.row_cells) - 1
        grid, optimiser, views, sampler, bound_rays = map(
            device.bind, (self.field.grid, self.optimiser, training_set.views, training_set.sampler, rays)
        )
        objective = objective_for(grid, at.phase >= 2)
        smoothed = min(int(SMOOTHED_PER_RAY * count), rows)
        tv_weights = variation_for(grid, count / smoothed)
        anchored = count // ANCHOR_SHARE if len(training_set.sampler.sparse_depths) else 0
        rebuild_inverse_cdf(training_set.sampler, self.importance, 0.5)

        def step() -> None:
            at.steps += 1
            device.each(draw_ray, count, count, anchored, phase.patch, at.steps, views, sampler, bound_rays)
            device.forward_backward(grid, optimiser, objective, MIN_WEIGHT, rays)
            device.each(tally_ray, count, sampler, bound_rays)
            first = at.smoothed if at.smoothed < rows else 0
            at.smoothed = min(first + smoothed, rows)
            device.total_variation_step(grid, optimiser, tv_weights, first + 1, at.smoothed - first)
            device.rmsprop_step(grid, optimiser, rates_at(phase, at.done, grid))
            if at.steps % (EXPOSURE_EVERY * min(phase.patch, 5)) == 0:
                fit_exposures(training_set.sampler, self.exposures, SHEEN if training_set.prop_only else 0)
            if at.steps % DEAL_EVERY == 0:
                rebuild_inverse_cdf(training_set.sampler, self.importance, at.steps * 0.00618034 % 1)
            if at.steps % GAPS_EVERY == 0:
                refresh_skip_grid(self.field.grid)

        return step

    def batch_psnr(self, count: int) -> float:
        colour, wanted = (self.rays[:count, at : at + 3].cpu().numpy() for at in (Ray.COLOUR, Ray.TARGET))
        return psnr(colour, wanted)

    def compile(self) -> None:
        self.stepper(Phase(0, 1, 64, 0, 0))()
        self.field.hits(self.training_set.cameras[0].resized(2, 2))

    def preview(self) -> Preview:
        camera = self.training_set.cameras[len(self.training_set.cameras) // 2]
        layers = self.field.layers(camera.resized(*fit_within((camera.lens.width, camera.lens.height), PREVIEW_PIXELS)))
        return Preview(as_jpeg_text(as_bytes(layers.colour)))

    def train(
        self,
        meter: Meter,
        save: Callable[[dict[str, Array]], object] = lambda checkpoint: None,
        control_flags: Container[str] = (),
    ) -> dict[str, Any]:
        """Run the rest of the schedule, and `save` a checkpoint now and then. Returns facts for the report.

        `control_flags` may come to hold `previews`, or `enough`, which is granted once the field is fine enough to mesh.
        """
        shown, stopped = -np.inf, False
        at, costs = self.at, np.cumsum([0, *(phase.cost for phase in self.phases)])
        shares, began, saved = costs / costs[-1], time.monotonic() - at.seconds, at.seconds
        meter.began = began
        while at.phase < len(self.phases) and not stopped:
            phase, deadline = self.phases[at.phase], self.allowed * shares[at.phase + 1]
            part = meter.part(shares[at.phase], shares[at.phase + 1], f"phase {at.phase + 1} of {len(self.phases)}")
            if at.phase and not at.done:
                self.refine(phase, meter)
            step, at.seconds = self.stepper(phase), time.monotonic() - began
            while at.done < 1 and not stopped:
                step()
                before, spent, at.seconds = at.done, time.monotonic() - began - at.seconds, time.monotonic() - began
                timed = (1 - before) * spent / max(deadline - at.seconds + spent, 1e-9)
                at.done += min(timed + 1e-9, 1 / FEWEST_STEPS) if self.allowed else 1 / phase.steps
                if before <= SETTLED < at.done:
                    self.optimiser.max_weight.zero_()
                if at.steps % CURVE_EVERY == 0:
                    self.curve.append([round(at.seconds, 2), round(self.batch_psnr(phase.rays), 2)])
                    part.detail = f"phase {at.phase + 1} of {len(self.phases)}, {self.curve[-1][1]:.1f} dB"
                part.advance(at.done)
                stopped = "enough" in control_flags and at.phase + at.done >= ROUGHEST_PHASE
                if "previews" in control_flags and at.seconds > shown + PREVIEW_SECONDS:
                    meter.listener(self.preview())
                    shown = at.seconds
                if at.seconds > saved + CHECKPOINT_SECONDS and at.done < 1:
                    save(self.checkpoint())
                    saved = at.seconds
            del step  # it holds the grid that refining frees
            at.phase, at.done = at.phase + 1, 0.0
        if stopped:
            meter.caution(
                Topic.STOPPED_EARLY, "Training was stopped early. To train afresh, change the quality or the seconds."
            )
        self.field.gains = dict(zip(self.training_set.names, self.training_set.sampler.gains.tolist(), strict=True))
        coarser = at.phase > 1 and float(self.field.grid.voxel) > 1.001 * self.wanted_voxel(self.phases[at.phase - 1])
        return (self.budget.as_limit() if self.shrunk or coarser else {}) | {
            "scene": self.training_set.scene.kind,
            "voxels": len(self.field.row_cells) - 1,
            "steps": at.steps,
            "voxels_across": round(2 / float(self.field.grid.voxel)),
            "training_seconds": round(at.seconds, 2),
            "curve": self.curve[:: len(self.curve) // CURVE_POINTS + 1],
        }
