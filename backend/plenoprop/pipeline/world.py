"""The frame of the public files: Z up, the prop standing on z = 0 at the origin, and any real scale."""

import math
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
from scipy.spatial.transform import Rotation

from ..capture.model import Solve
from ..geometry import Array, Camera, frame_at, scale_of, transform
from ..poses.setting import aimed_clump, upright
from ..protocol.errors import Refusal
from ..protocol.notation import Measure, read_measure
from ..protocol.settings import Settings
from .surveying import Posed

Probe = Callable[[Camera], Array]  # the points that a camera's pixels show, in the solve's frame; NaN for none
NEAR_MARK = 0.02  # of the picture: how far from a pixel a sparse point may be, and still give its depth


def point_at(solve: Solve, name: str, pixel: tuple[float, ...], probe: Probe | None) -> Array:
    """From the field, or else from the sparse points round the pixel."""
    camera, lens, where = solve.cameras[name], solve.cameras[name].lens, f"Pixel {pixel[0]:g},{pixel[1]:g} of {name}"
    if not (0 <= pixel[0] <= lens.width and 0 <= pixel[1] <= lens.height):
        raise Refusal(f"{where}, in size_of, is outside its {lens.width}x{lens.height} picture.")
    if (
        probe
        and np.isfinite(point := probe(Camera(lens.cropped(pixel[0] - 0.5, pixel[1] - 0.5, 1, 1), camera.pose))).all()
    ):
        return point.ravel()
    misses = np.linalg.norm(solve.marks[name] - pixel, axis=1)
    near = [mark for mark in misses.argsort()[:3] if misses[mark] < NEAR_MARK * max(lens.width, lens.height)]
    if not near:
        raise Refusal(f"{where}, in size_of, shows nothing whose depth is known. Choose a patterned spot.")
    points = solve.points[solve.sightings[name][near]]
    shown, depths = camera.project(points)
    slide = (pixel - shown) / [lens.fx, lens.fy] * depths[:, None]
    return np.median(points + slide @ camera.pose[:3, :2].T, 0)


def photo_called(typed: str, solve: Solve) -> str:
    wanted, paths = (
        typed.replace("\\", "/").casefold(),
        {name: PurePosixPath(name.casefold()) for name in solve.cameras},
    )
    names = [name for name, path in paths.items() if wanted == str(path)]
    names = names or [name for name, path in paths.items() if wanted in (path.name, path.stem)]
    if len(names) != 1:
        raise Refusal(f"{typed}, in size_of, is the name of {len(names)} posed photos. Give one's path in the capture.")
    return names[0]


def length_between(measure: Measure, solve: Solve, solve_from_typed: Array, probe: Probe | None) -> float:
    """In the solve's units."""
    if not measure.photo:
        return float(math.dist(*measure.ends)) * scale_of(solve_from_typed)
    name = photo_called(measure.photo, solve)
    return float(np.linalg.norm(np.subtract(*(point_at(solve, name, end, probe) for end in measure.ends))))


def stood_on(floor: list[float], solve_from_typed: Array, stage_from_solve: Array) -> tuple[Array, Array]:
    """The stage frame, tipped so that a given way is up; and the given origin, in the solve's frame."""
    up, *across = np.reshape(floor[3:], (-1, 3)) @ (stage_from_solve @ solve_from_typed)[:3, :3].T
    x, y, _ = upright(up) @ across[0] if across else (1, 0, 0)
    turn = Rotation.from_euler("z", -np.arctan2(y, x)).as_matrix() @ upright(up)
    return frame_at(np.zeros(3), 1, turn) @ stage_from_solve, transform(solve_from_typed, np.array(floor[:3]))


def world_of(
    points: Array,
    stage_from_solve: Array,
    settings: Settings,
    keep_scale: bool,
    between: float | None,
    origin: Array | None = None,
) -> Array:
    """`points` outline the prop. Photos give no size, so its longest side is 1 unless a length is known."""
    staged = transform(stage_from_solve, points)
    low, high, side = staged.min(0), staged.max(0), read_measure(settings.size_of).side
    if between:
        scale = settings.size / between / scale_of(stage_from_solve)
    elif settings.size and side:
        scale = settings.size / (high - low)[2 if side == "height" else (high - low).argmax()]
    else:
        scale = 1 / (scale_of(stage_from_solve) if keep_scale else (high - low).max())
    foot = np.append((low + high)[:2] / 2, low[2]) if origin is None else transform(stage_from_solve, origin)
    return frame_at(foot, scale) @ stage_from_solve


def rough_outline(posed: Posed) -> Array:
    """Two corners of the prop's box, as the sparse points tell it before there is a surface."""
    setting = posed.setting
    clump = aimed_clump(setting, transform(setting.stage_from_solve, posed.solve.points))
    corners = np.quantile(clump, [0.002, 0.998], axis=0) if len(clump) > 20 else np.array([[-0.6] * 3, [0.6] * 3])
    if setting.floor:
        corners[0, 2] = setting.floor.point[2]
    return transform(np.linalg.inv(setting.stage_from_solve), corners)
