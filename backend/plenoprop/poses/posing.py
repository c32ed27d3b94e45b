"""The poses stage."""

from .. import isolation
from ..capture.model import Capture, Solve
from ..progress import Meter
from .checks import check_solve


def pose_capture(capture: Capture, meter: Meter) -> Solve:
    """A posed data set's own cameras, or else pycolmap's."""
    if capture.solve:
        return capture.solve
    solve: Solve = isolation.call(
        "plenoprop.poses.solver:solve_photos", capture.photos, meter.stage, listener=meter.listener
    )
    check_solve(solve, len(capture.photos))
    return solve
