"""What the solver is given."""

from dataclasses import dataclass

from ..geometry import Array

Pair = tuple[int, int]  # two photos' numbers, the lower first


@dataclass(frozen=True)
class LensPrior:
    """Photos with equal priors share one lens."""

    key: str
    size: tuple[int, int]
    focal: float  # pixels
    from_exif: bool  # whether the focal length is from the photo's tags


@dataclass
class Problem:
    lenses: list[LensPrior]  # these three have an entry for each photo
    keypoints: list[Array]
    colours: list[Array]
    matches: dict[Pair, Array]  # rows of two indices, into each photo's keypoints
