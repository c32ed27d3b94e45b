"""The coarse-to-fine schedule of each quality: resolutions, steps, batch sizes and learning rates."""

from dataclasses import dataclass, replace

FEW_PHOTOS = 30  # with more, `Phase.min_sh_decay` falls as the inverse square
MANY_PHOTOS = 100  # with fewer, the last phase may be shortened


@dataclass(frozen=True)
class Phase:
    resolution: int  # voxels across the unit sphere
    steps: int
    rays: int  # in a batch
    density_rate: float
    colour_rate: float
    final_rate_ratio: float = 0.5  # share of the learning rates that is left at its end
    rays_per_tile: int = 1  # drawn together: much faster, and as telling once a tile spans many voxels
    min_sh_decay: float = 0.0  # the least weight decay of the view-dependent harmonics in a 360° scene

    @property
    def cost(self) -> float:
        """About proportional to the time that it takes."""
        return self.steps * self.rays * (self.resolution + 200) / self.rays_per_tile**0.3


@dataclass(frozen=True)
class Schedule:
    longest: int  # photos are shrunk to this many pixels along their longer side
    phases: tuple[Phase, ...]
    min_step_share: float = 1.0  # the share of its steps to which the last phase shrinks with few photos
    surroundings: float = 0.2  # the importance of a tile that does not show the prop, against one that does

    def for_photo_count(self, count: int) -> "Schedule":
        """Few photos are learnt sooner, and leave more room for colour to make up for the wrong shape."""
        decay_scale = min(1, FEW_PHOTOS / count) ** 2
        *early, last = (replace(phase, min_sh_decay=phase.min_sh_decay * decay_scale) for phase in self.phases)
        step_share = min(1, max(self.min_step_share, count / MANY_PHOTOS))
        last = replace(last, steps=round(step_share * last.steps))
        return replace(self, phases=(*early, last))

    def for_batch_scale(self, batch_scale: int) -> "Schedule":
        """A GPU is filled only by large batches, and needs fewer of them."""
        if batch_scale == 1:
            return self
        phases = tuple(
            replace(phase, rays=batch_scale * phase.rays, steps=max(200, phase.steps // 3)) for phase in self.phases
        )
        return replace(self, phases=phases)


# The columns are resolution, steps, rays, density rate and colour rate.
COARSE_PHASES = (
    Phase(28, 150, 2048, 0.8, 0.1, min_sh_decay=4),
    Phase(56, 250, 2048, 0.6, 0.06, min_sh_decay=4),
    Phase(112, 600, 4096, 0.5, 0.05, rays_per_tile=2, min_sh_decay=4),
)
MIDDLE_PHASE = Phase(224, 1500, 8192, 0.4, 0.035, rays_per_tile=8)
SCHEDULES = {
    "draft": Schedule(
        longest=1024,
        phases=(
            *COARSE_PHASES,
            Phase(240, 2200, 4096, 0.4, 0.04, final_rate_ratio=0.1, rays_per_tile=8, min_sh_decay=1),
        ),
        min_step_share=0.65,
    ),
    "outlined": Schedule(
        longest=1024,
        phases=(
            *COARSE_PHASES[:2],
            replace(COARSE_PHASES[2], steps=420),
            Phase(240, 1000, 4096, 0.4, 0.04, final_rate_ratio=0.1, rays_per_tile=8, min_sh_decay=1),
        ),
        min_step_share=0.65,
        surroundings=0.05,
    ),
    "standard": Schedule(
        longest=1600,
        phases=(
            *COARSE_PHASES,
            MIDDLE_PHASE,
            Phase(448, 4000, 16384, 0.3, 0.028, final_rate_ratio=0.08, rays_per_tile=16),
        ),
    ),
    "shape": Schedule(
        longest=1600,
        phases=(
            *COARSE_PHASES,
            MIDDLE_PHASE,
            Phase(336, 2500, 8192, 0.3, 0.028, final_rate_ratio=0.08, rays_per_tile=16),
        ),
    ),
    "high": Schedule(
        longest=2400,
        phases=(
            *COARSE_PHASES,
            MIDDLE_PHASE,
            Phase(400, 3000, 16384, 0.3, 0.028, rays_per_tile=16),
            Phase(640, 10000, 32768, 0.25, 0.02, final_rate_ratio=0.07, rays_per_tile=16),
        ),
    ),
}


def prop_schedule(quality: str, outlined: bool) -> str:
    """A prop's detail comes from the photos, so its field need only be as fine as its shape.

    Once it is `outlined`, few rays go to its surroundings, and it needs fewer in all.
    """
    if quality == "high":
        return "shape"
    return "outlined" if outlined else "draft"
