"""How long and how finely each quality trains."""

from dataclasses import dataclass, replace

FEW_PHOTOS, MANY_PHOTOS = 30, 100


@dataclass(frozen=True)
class Phase:
    across: int  # voxels across the unit sphere
    steps: int
    rays: int
    density_rate: float
    colour_rate: float
    fade: float = 0.5  # share of the rates that is left at its end
    patch: int = 1  # rays drawn from one tile together: much faster, and as telling once a tile spans many voxels
    matte: float = 0.0  # the least decay of view dependence in a 360° scene

    @property
    def cost(self) -> float:
        """About proportional to the time that it takes."""
        return self.steps * self.rays * (self.across + 200) / self.patch**0.3


@dataclass(frozen=True)
class Schedule:
    longest: int  # photos are shrunk to this many pixels
    phases: tuple[Phase, ...]
    shortest: float = 1.0  # the share of its steps to which the last phase shrinks with few photos

    def of(self, photos: int) -> "Schedule":
        """Few photos are learnt sooner, and leave more room for colour to make up for the wrong shape."""
        *early, last = (replace(p, matte=p.matte * min(1, FEW_PHOTOS / photos) ** 2) for p in self.phases)
        share = min(1, max(self.shortest, photos / MANY_PHOTOS))
        return replace(self, phases=(*early, replace(last, steps=round(share * last.steps))))

    def scaled(self, batch_scale: int) -> "Schedule":
        """A card is filled only by large batches, and needs fewer of them."""
        if batch_scale == 1:
            return self
        return replace(
            self, phases=tuple(replace(p, rays=batch_scale * p.rays, steps=max(200, p.steps // 3)) for p in self.phases)
        )


COARSE = (
    Phase(28, 150, 2048, 0.8, 0.1, matte=4),
    Phase(56, 250, 2048, 0.6, 0.06, matte=4),
    Phase(112, 600, 4096, 0.5, 0.05, patch=2, matte=4),
)
MIDDLE = Phase(224, 1500, 8192, 0.4, 0.035, patch=8)
SCHEDULES = {
    "draft": Schedule(1024, (*COARSE, Phase(240, 2200, 4096, 0.4, 0.04, 0.1, patch=8, matte=1)), 0.65),
    "standard": Schedule(1600, (*COARSE, MIDDLE, Phase(448, 4000, 16384, 0.3, 0.028, 0.08, patch=16))),
    "high": Schedule(
        2400,
        (
            *COARSE,
            MIDDLE,
            Phase(400, 3000, 16384, 0.3, 0.028, patch=16),
            Phase(640, 10000, 32768, 0.25, 0.02, 0.07, patch=16),
        ),
    ),
}
