"""The poses stage: it starts fast, keeps what is solved, and tries harder only for the photos and pairs in doubt."""

from threadpoolctl import threadpool_limits

from ..capture.model import Solve
from ..capture.photos import Photo
from ..progress import Meter
from .poser import THOROUGH, PairFinder, Poser
from .stragglers import bring_in_stragglers
from .surroundings import RoomTest

GREAT_GAIN = 0.15  # of the reprojection error, by a richer lens model


def pose_capture(
    photos: list[Photo],
    device: str,
    meter: Meter,
    is_room: RoomTest | None = None,
    find_pairs: PairFinder | None = None,
) -> tuple[Solve, str | None]:
    """The largest group's solve, and why it cannot be right, if it cannot.

    `device` is where to match: numpy, or one of PyTorch's. Matches that pass `is_room` are dropped. `find_pairs` names
    further pairs of photos to match, given a solve.
    """
    with threadpool_limits(1, "blas"):  # the threads are ours
        poser = Poser(photos, device, is_room, meter)
        mapping = poser.mapping
        poser.unfold(meter.part(0.85, 0.87, "placing cameras"))
        lens_meter = meter.part(0.87, 0.9, "fitting the lens")
        gain = mapping.calibrate()
        calibrated_on = mapping.solve
        if gain > GREAT_GAIN:  # the wrong lens will have cost points, and perhaps photos
            lenses = {camera.lens for camera in mapping.cameras.values()}
            if len(lenses) > len(photos) / 2:  # a lens for each photo takes more matches to fit
                poser.graph.match(poser.matches(), THOROUGH, lens_meter)
            mapping.carry_on(poser.matches(), lens_meter)
        bring_in_stragglers(poser, meter.part(0.9, 0.97, ""))
        if len(mapping.solve.cameras) > len(calibrated_on.cameras):
            poser.unfold(meter.part(0.97, 0.98, "placing cameras"))
        poser.close_loops(meter.part(0.98, 0.98, "placing cameras"))
        if find_pairs:
            poser.cross_check(find_pairs, meter.part(0.98, 0.99, ""))
        if mapping.solve is not calibrated_on:
            mapping.calibrate()
        return poser.finish(meter.part(0.99, 1, ""))
