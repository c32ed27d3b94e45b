"""What the solver is given."""

from dataclasses import dataclass, field

from ..geometry import Array, Camera, Lens

Pair = tuple[int, int]  # two photos' numbers, the lower first


@dataclass(frozen=True)
class LensPrior:
    """Photos with equal priors share one lens, until the evidence parts them."""

    key: str  # of the camera and its zoom, by their tags
    size: tuple[int, int]
    scale: float  # of that size, against the photo's
    focal: float  # pixels
    from_exif: bool  # whether the focal length is from the photo's tags


@dataclass
class Problem:
    priors: list[LensPrior]  # these three have an entry for each photo
    keypoints: list[Array]
    colours: list[Array]
    matches: dict[Pair, Array]  # verified; rows of two indices, into each photo's keypoints
    start: dict[int, Camera] = field(default_factory=dict)  # a solve to go on from
    hold_start: bool = False  # whether those poses stay as they are
    known_lenses: dict[int, Lens] = field(default_factory=dict)  # which are held as they are
