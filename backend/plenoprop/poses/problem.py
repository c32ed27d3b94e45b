"""What the solver is given."""

from dataclasses import dataclass

from ..geometry import Array

Pair = tuple[int, int]


@dataclass(frozen=True)
class LensGuess:
    """Photos with equal guesses share one lens."""

    maker: str
    size: tuple[int, int]
    focal: float
    known: bool  # from the photo's tags


@dataclass
class Problem:
    lenses: list[LensGuess]  # these three have an entry for each photo
    pixels: list[Array]
    colours: list[Array]
    matches: dict[Pair, Array]
