"""How long and how finely each quality trains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Phase:
    across: int  # voxels across the unit sphere
    steps: int
    rays: int
    density_rate: float
    colour_rate: float
    fade: float = 0.5  # share of the rates that is left at its end

    @property
    def cost(self) -> float:
        """About proportional to the time that it takes."""
        return self.steps * self.rays * (self.across + 100)


@dataclass(frozen=True)
class Schedule:
    longest: int  # photos are shrunk to this many pixels
    phases: tuple[Phase, ...]


COARSE = (Phase(24, 200, 2048, 0.6, 0.1), Phase(48, 300, 2048, 0.5, 0.05), Phase(96, 600, 4096, 0.4, 0.04))
SCHEDULES = {
    "draft": Schedule(1024, (*COARSE, Phase(192, 2000, 4096, 0.4, 0.035, 0.1))),
    "standard": Schedule(1600, (*COARSE, Phase(192, 1500, 8192, 0.4, 0.035), Phase(320, 4000, 16384, 0.3, 0.025, 0.1))),
    "high": Schedule(2400, (*COARSE, Phase(192, 2000, 8192, 0.4, 0.035), Phase(448, 8000, 32768, 0.3, 0.02, 0.07))),
}
