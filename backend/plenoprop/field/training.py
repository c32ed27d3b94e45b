"""Trains a field as in Plenoxels (Fridovich-Keil et al. 2022).

RMSProp runs on the voxels' values, coarse to fine. Between phases the grid is pruned by weight, and upsampled.
"""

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
from ..segment.hull import Hull
from .budget import Budget
from .checkpoint import pack_field, unpack_field
from .exposure import fit_exposures
from .grid import PruneMask, initial_grid, resample
from .importance import hull_tiles, prop_tiles
from .model import Field
from .objective import learning_rates_at, objective_for, tv_weights_for
from .ray_sampler import rebuild_inverse_cdf
from .schedule import SCHEDULES, Phase
from .training_set import TrainingSet

TRAINING_MIN_WEIGHT = 1 / 64  # lighter samples go to Russian roulette
SPARSE_DEPTH_RATIO = 16  # one ray in this many goes through a sparse point
SPECULAR_NOISE_FLOOR = 0.025  # with no surroundings to judge by, a sheen looks like this spread of log exposure
TV_VOXELS_PER_RAY = 2  # in each step

WARM_UP_PHASES = 2  # they find the rough shape, without the beta prior or the tiles' importance
PRUNE_WEIGHT = 0.06  # a voxel is kept if a sample there weighed more
PRUNE_WINDOW_START = 0.6  # share of a phase after which weights count towards pruning
MIN_PHASE_STEPS = 30  # however little time is left
EARLIEST_STOP = 2.7  # phases done, at which the field is fine enough to mesh

# Intervals, in steps.
EXPOSURE_INTERVAL = 20
INVERSE_CDF_INTERVAL = 100
SKIP_GRID_INTERVAL = 250
CURVE_INTERVAL = 40

CDF_OFFSET_PER_STEP = 0.00618034  # the golden ratio's fraction in each interval, for a low-discrepancy sequence
MAX_CURVE_POINTS = 150  # in the report
PREVIEW_PIXELS = 256
PREVIEW_SECONDS = 4
CHECKPOINT_SECONDS = 60


@dataclass
class TrainingState:
    """How far training has come. A checkpoint stores the fields in this order."""

    phase: int = 0
    fraction: float = 0.0  # of that phase, done
    steps: int = 0
    seconds: float = 0.0
    tv_row: int = 0  # the last row that total variation reached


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
        schedule_name: str = "",
        hull: Hull | None = None,
    ) -> None:
        """With no `schedule_name`, the quality's is used. Most rays go to the `hull`."""
        schedule = SCHEDULES[schedule_name or settings.quality]
        schedule = schedule.for_photo_count(len(photos)).for_batch_scale(device.batch_scale)
        self.device = device
        self.phases = schedule.phases
        self.surroundings = schedule.surroundings
        self.hull = hull
        self.time_limit = settings.seconds  # 0 for none

        self.budget = Budget.for_training(device, settings.memory)
        self.longest = self.budget.photo_size(photos, schedule.longest)
        self.photo_bytes = self.budget.photo_bytes(photos, self.longest)
        full_size = max(max(photo.size) for photo in photos)
        self.photos_shrunk = self.longest < min(schedule.longest, full_size)
        if self.photos_shrunk:
            meter.note(f"To fit the memory, the photos are shrunk to {self.longest} pixels for training.")

        max_rays = max(phase.rays for phase in self.phases)
        self.training_set = TrainingSet(
            device, photos, solve, layout, settings.scene, self.longest, max_rays, meter, focus
        )
        scene = self.training_set.scene
        grid, row_cells = initial_grid(device, scene, 2 / self.phases[0].resolution)
        self.field = Field(device, grid, row_cells, scene.field_from_solve, scene.near, {})
        self.optimiser = make_optimiser_state(device, row_cells)
        self.rays = device.zeros(max_rays, Ray.COLUMNS)
        self.importance = torch.ones_like(self.training_set.sampler.error_map)
        self.log_gains = torch.zeros_like(self.training_set.sampler.gains)
        self.state = TrainingState()
        self.curve: list[list[float]] = []  # seconds, and a batch's PSNR

    def state_tensors(self) -> dict[str, torch.Tensor]:
        """What a checkpoint holds beside the field, by stored name."""
        sampler = self.training_set.sampler
        return {
            "max_weight": self.optimiser.max_weight,
            "importance": self.importance,
            "exposures": self.log_gains,
            "error_map": sampler.error_map,
            "applied_gains": sampler.gains,
        }

    def checkpoint(self) -> dict[str, Array]:
        """RMSProp's moments are left out: they are learnt again in a few steps."""
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.state_tensors().items()}
        arrays |= {
            "position": np.array(astuple(self.state)),
            "longest": np.array(self.longest),
            "curve": np.array(self.curve),
        }
        return pack_field(self.field) | arrays

    def resume(self, arrays: dict[str, Array]) -> bool:
        """False where the free memory has since changed the photos' size, and with it the tiles."""
        if arrays["longest"] != self.longest:
            return False
        self.field = unpack_field(self.device, arrays)
        self.optimiser = make_optimiser_state(self.device, self.field.row_cells)
        for name, tensor in self.state_tensors().items():
            tensor.copy_(torch.from_numpy(arrays[name]))
        phase, fraction, steps, seconds, tv_row = arrays["position"].tolist()
        self.state = TrainingState(int(phase), fraction, int(steps), seconds, int(tv_row))
        self.curve = arrays["curve"].tolist()
        return True

    def target_voxel_size(self, phase: Phase) -> float:
        return float(max(2 / phase.resolution, self.training_set.scene.pixel_footprint))

    def update_importance(self) -> None:
        if self.training_set.scene.kind == "360" and self.state.phase >= WARM_UP_PHASES:
            cameras = self.training_set.cameras
            shows_prop = torch.from_numpy(
                hull_tiles(self.hull, cameras) if self.hull else prop_tiles(self.field, cameras)
            )
            self.importance[:] = torch.where(shows_prop, 1, self.surroundings)

    def prune_and_upsample(self, phase: Phase, meter: Meter) -> None:
        """As finely as the phase, a pixel's footprint and the memory allow."""
        field = self.field
        threshold = 1 + 254 * PRUNE_WEIGHT  # as `max_weight` encodes it in a byte
        kept_cells = field.row_cells[self.optimiser.max_weight > threshold]
        if not len(kept_cells):
            raise Refusal("Training found nothing that the photos agree on. Check their masks and poses.")
        del self.optimiser
        mask = PruneMask.around(field.grid, kept_cells)
        target = self.target_voxel_size(phase)
        min_ratio = self.budget.min_voxel_ratio(mask.count_voxels(), mask.count_lattice_points(), self.photo_bytes)
        affordable = float(field.grid.voxel) * min_ratio
        if affordable > target and phase is self.phases[-1]:
            meter.note(f"To fit the memory, the field is {2 / affordable:.0f} voxels across and not {2 / target:.0f}.")
        field.grid, field.row_cells = resample(self.device, field.grid, mask, max(target, affordable))
        self.optimiser = make_optimiser_state(self.device, field.row_cells)

    def make_step(self, phase: Phase) -> Callable[[], None]:
        """The training step of a phase, with all that it needs bound to the device once."""
        device = self.device
        state = self.state
        sampler = self.training_set.sampler
        batch_size = phase.rays
        rays = self.rays[:batch_size]
        voxel_count = len(self.field.row_cells) - 1

        bound_grid = device.bind(self.field.grid)
        bound_optimiser = device.bind(self.optimiser)
        bound_views = device.bind(self.training_set.views)
        bound_sampler = device.bind(sampler)
        bound_rays = device.bind(rays)

        objective = objective_for(bound_grid, warmed_up=state.phase >= WARM_UP_PHASES)
        tv_voxels = min(int(TV_VOXELS_PER_RAY * batch_size), voxel_count)
        tv_weights = tv_weights_for(bound_grid, batch_size / tv_voxels)
        depth_rays = batch_size // SPARSE_DEPTH_RATIO if len(sampler.sparse_depths) else 0
        exposure_interval = EXPOSURE_INTERVAL * min(phase.rays_per_tile, 5)
        noise_floor = SPECULAR_NOISE_FLOOR if self.training_set.prop_only else 0
        rebuild_inverse_cdf(sampler, self.importance, 0.5)

        def step() -> None:
            state.steps += 1
            draw = (batch_size, depth_rays, phase.rays_per_tile, state.steps)  # the step's number is the seed
            device.each(draw_ray, batch_size, *draw, bound_views, bound_sampler, bound_rays)
            device.forward_backward(bound_grid, bound_optimiser, objective, TRAINING_MIN_WEIGHT, rays)
            device.each(tally_ray, batch_size, bound_sampler, bound_rays)

            # Total variation cycles through the rows, a block in each step.
            tv_start = state.tv_row if state.tv_row < voxel_count else 0
            state.tv_row = min(tv_start + tv_voxels, voxel_count)
            device.total_variation_step(bound_grid, bound_optimiser, tv_weights, tv_start + 1, state.tv_row - tv_start)
            device.rmsprop_step(bound_grid, bound_optimiser, learning_rates_at(phase, state.fraction, bound_grid))

            if state.steps % exposure_interval == 0:
                fit_exposures(sampler, self.log_gains, noise_floor)
            if state.steps % INVERSE_CDF_INTERVAL == 0:
                rebuild_inverse_cdf(sampler, self.importance, state.steps * CDF_OFFSET_PER_STEP % 1)
            if state.steps % SKIP_GRID_INTERVAL == 0:
                refresh_skip_grid(self.field.grid)

        return step

    def advance(self, phase: Phase, step_seconds: float, deadline: float) -> None:
        """Count a step towards its phase: by number, or under a time limit by its share of the time that was left."""
        state = self.state
        before = state.fraction
        if self.time_limit:
            seconds_left = max(deadline - state.seconds + step_seconds, 1e-9)
            timed_share = (1 - before) * step_seconds / seconds_left
            state.fraction += min(timed_share + 1e-9, 1 / MIN_PHASE_STEPS)
        else:
            state.fraction += 1 / phase.steps
        if before <= PRUNE_WINDOW_START < state.fraction:
            self.optimiser.max_weight.zero_()

    def batch_psnr(self, batch_size: int) -> float:
        rendered = self.rays[:batch_size, Ray.COLOUR : Ray.COLOUR + 3].cpu().numpy()
        target = self.rays[:batch_size, Ray.TARGET : Ray.TARGET + 3].cpu().numpy()
        return psnr(rendered, target)

    def compile(self) -> None:
        """Run the kernels once, on a tiny batch and with learning rates of zero."""
        step = self.make_step(Phase(resolution=0, steps=1, rays=64, density_rate=0, colour_rate=0))
        step()
        self.field.hits(self.training_set.cameras[0].resized(2, 2))

    def preview(self) -> Preview:
        cameras = self.training_set.cameras
        camera = cameras[len(cameras) // 2]
        size = fit_within((camera.lens.width, camera.lens.height), PREVIEW_PIXELS)
        layers = self.field.layers(camera.resized(*size))
        return Preview(as_jpeg_text(as_bytes(layers.colour)))

    def warm_up(self, meter: Meter) -> tuple[float, float]:
        """Run the phases that find the rough shape. Returns its PSNR, and by how much its opacity misses the masks."""
        self.train(meter, last_phase=WARM_UP_PHASES)
        rays = self.rays[: self.phases[WARM_UP_PHASES - 1].rays]
        misfit = (rays[:, Ray.TRANSMITTANCE] - rays[:, Ray.MASK_TRANSMITTANCE]).abs().mean()
        return float(np.median([decibels for _, decibels in self.curve[-3:]])), float(misfit)

    def train(
        self,
        meter: Meter,
        save: Callable[[dict[str, Array]], object] = lambda checkpoint: None,
        control_flags: Container[str] = (),
        last_phase: int | None = None,
    ) -> dict[str, Any]:
        """Run the rest of the schedule, and `save` a checkpoint now and then. Returns facts for the report.

        `control_flags` may come to hold `previews`, or `enough`, which stops it once the field is fine enough to mesh.
        """
        state = self.state
        costs = np.cumsum([0, *(phase.cost for phase in self.phases)])
        boundaries = costs / costs[-1]  # between the phases, as shares of the whole
        began = time.monotonic() - state.seconds
        meter.began = began
        last_preview = -np.inf
        last_checkpoint = state.seconds
        stopped = False
        while state.phase < (last_phase or len(self.phases)) and not stopped:
            phase = self.phases[state.phase]
            start, end = boundaries[state.phase], boundaries[state.phase + 1]
            deadline = self.time_limit * end
            label = f"phase {state.phase + 1} of {len(self.phases)}"
            phase_meter = meter.part(start, end, label)
            if state.phase > 0 and state.fraction == 0:
                self.update_importance()
                self.prune_and_upsample(phase, meter)
            step = self.make_step(phase)
            state.seconds = time.monotonic() - began
            while state.fraction < 1 and not stopped:
                step()
                step_seconds = time.monotonic() - began - state.seconds
                state.seconds = time.monotonic() - began
                self.advance(phase, step_seconds, deadline)
                if state.steps % CURVE_INTERVAL == 0:
                    decibels = round(self.batch_psnr(phase.rays), 2)
                    self.curve.append([round(state.seconds, 2), decibels])
                    phase_meter.detail = f"{label}, {decibels:.1f} dB"
                phase_meter.advance(state.fraction)
                stopped = "enough" in control_flags and state.phase + state.fraction >= EARLIEST_STOP
                if "previews" in control_flags and state.seconds > last_preview + PREVIEW_SECONDS:
                    meter.listener(self.preview())
                    last_preview = state.seconds
                if state.seconds > last_checkpoint + CHECKPOINT_SECONDS and state.fraction < 1:
                    save(self.checkpoint())
                    last_checkpoint = state.seconds
            del step  # it holds the grid that upsampling frees
            state.phase += 1
            state.fraction = 0.0
        if stopped:
            meter.caution(
                Topic.STOPPED_EARLY, "Training was stopped early. To train afresh, change the quality or the seconds."
            )
        self.field.gains = dict(zip(self.training_set.names, self.training_set.sampler.gains.tolist(), strict=True))
        return self.facts()

    def facts(self) -> dict[str, Any]:
        """For the report, once training has ended."""
        state = self.state
        voxel_size = float(self.field.grid.voxel)
        too_coarse = state.phase > 1 and voxel_size > 1.001 * self.target_voxel_size(self.phases[state.phase - 1])
        memory_limit = self.budget.as_limit() if self.photos_shrunk or too_coarse else {}
        return memory_limit | {
            "scene": self.training_set.scene.kind,
            "voxels": len(self.field.row_cells) - 1,
            "steps": state.steps,
            "voxels_across": round(2 / voxel_size),
            "training_seconds": round(state.seconds, 2),
            "curve": self.curve[:: len(self.curve) // MAX_CURVE_POINTS + 1],
        }
