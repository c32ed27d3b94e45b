"""What the cameras say of a capture before any training: how well it covers the prop, and what to shoot again."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..capture.model import Solve
from ..capture.screening import THUMBNAIL
from ..geometry import Array, Camera

GAP, OPEN_SIDE = 40, 100  # degrees round the prop with no photo
HEIGHT_GAP, ONE_HEIGHT, LOW, HIGH = 35, 12, 30, 25  # degrees of elevation
WIDE_EXPOSURE, HARD_LIGHT = 1.5, 1.5  # stops
GAMMA = 2.2
MIDDLE = slice(3 * THUMBNAIL // 8, 5 * THUMBNAIL // 8)  # of a thumbnail, where the prop is
INNER = slice(THUMBNAIL // 4, -THUMBNAIL // 4)  # a white sky beyond this is no glare
LOOSE_FIT = 1.5  # pixels
BURNT, GLARE = 250, 0.08  # a level; and the share of a photo that burns out, beyond the usual photo's
FEWEST_SHARED_POINTS = 20


@dataclass
class Verdict:
    posed: int
    left_out: dict[str, str]
    reprojection_error: float | None
    bearings: dict[str, tuple[float, float]]  # each photo's azimuth and elevation
    orbit_gaps: list[tuple[float, float]]  # anticlockwise from the world's X axis, in degrees
    heights: tuple[float, float]  # the lowest and highest elevation, in degrees
    height_gaps: list[tuple[float, float]]
    exposure_stops: float
    advice: list[str]

    def summary(self) -> str:
        fit = f", to {self.reprojection_error:.2f} px" if self.reprojection_error else ""
        widest = max((end - start for start, end in self.orbit_gaps), default=0)
        return (
            f"{self.posed} of {self.posed + len(self.left_out)} photos are posed{fit}. "
            f"The orbit has {f'a gap of {widest:.0f}°' if widest else 'no gap'}, at heights of "
            f"{self.heights[0]:.0f}° to {self.heights[1]:.0f}°. Exposure spans {self.exposure_stops:.1f} stops."
        )


def bearings(cameras: list[Camera], object_from_solve: Array) -> tuple[Array, Array]:
    """Each camera's azimuth and elevation from the prop, in degrees."""
    x, y, z = np.array([camera.moved(object_from_solve).position for camera in cameras]).T
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def gaps_between(angles: Array, least: float) -> list[tuple[float, float]]:
    ends = np.sort(angles).round(1)
    return [(float(ends[n]), float(ends[n + 1])) for n in np.flatnonzero(np.diff(ends) > least)]


def exposures(solve: Solve, thumbnails: dict[str, Array]) -> dict[str, float]:
    """In stops: each photo's brightness at the points that it shows, against all photos' at the same points."""
    levels = {name: np.log2(thumbnails[name].mean(2) + 2.0) for name in solve.cameras}
    sampled = {}
    for name, seen in solve.track_ids.items():
        if name in levels and len(seen) >= FEWEST_SHARED_POINTS:
            lens = solve.cameras[name].lens
            places = (solve.keypoints[name] / [lens.width, lens.height])[:, ::-1] * levels[name].shape - 0.5
            sampled[name] = seen, ndimage.map_coordinates(levels[name], places.T, order=1, mode="nearest")
    if not sampled:
        return {name: GAMMA * float(np.median(level)) for name, level in levels.items()}
    points, offsets = np.concatenate([seen for seen, _ in sampled.values()]), np.zeros(len(sampled))
    for _ in range(20):  # a point is seen by a few neighbours, so the offsets spread slowly round the orbit
        evened = np.concatenate([own - offset for (_, own), offset in zip(sampled.values(), offsets, strict=True)])
        usual = np.bincount(points, evened) / np.bincount(points).clip(1)
        offsets = np.array([np.median(own - usual[seen]) for seen, own in sampled.values()])
    return dict(zip(sampled, (GAMMA * offsets).tolist(), strict=True))


def side_light(stops: dict[str, float], places: dict[str, tuple[float, float]], thumbnails: dict[str, Array]) -> float:
    """In stops: how much brighter the prop is from its brightest side than from the opposite one."""
    levels = [GAMMA * np.log2(thumbnails[name][MIDDLE, MIDDLE].mean() + 2) - own for name, own in stops.items()]
    turns = np.radians([places[name][0] for name in stops])
    fit = np.linalg.lstsq(np.column_stack([np.cos(turns), np.sin(turns), np.ones(len(turns))]), levels)[0]
    return float(np.ptp(fit[0] * np.cos(turns) + fit[1] * np.sin(turns)))


def coverage_advice(verdict: Verdict) -> list[str]:
    advice, (low, high) = [], verdict.heights
    for start, end in verdict.orbit_gaps:
        advice.append(
            f"The back was never photographed: {end - start:.0f}° of the orbit has no photo, so that side is guessed. "
            "Shoot all the way round."
            if end - start > OPEN_SIDE
            else f"The orbit has a gap of {end - start:.0f}°. Take a photo every 10° or so across it."
        )
    if high < HIGH:
        advice.append(f"No photo looks down from over {high:.0f}°, so the top is weak. Add a ring from about 50°.")
    elif low > LOW:
        advice.append(f"No photo is lower than {low:.0f}°, so undersides are guessed. Add a ring from about 10°.")
    elif high - low < ONE_HEIGHT:
        advice.append("Every photo is from one height. Add a ring from lower down, and one from above.")
    advice += [f"No photo is from between {a:.0f}° and {b:.0f}° up. Add a ring there." for a, b in verdict.height_gaps]
    return advice


def judge(solve: Solve, object_from_solve: Array, thumbnails: dict[str, Array], left_out: dict[str, str]) -> Verdict:
    round_about, up = bearings(list(solve.cameras.values()), object_from_solve)
    places = {
        name: (round(a, 1), round(b, 1))
        for name, a, b in zip(solve.cameras, round_about.tolist(), up.tolist(), strict=True)
    }
    round_about = round_about[np.abs(up) <= max(70, np.median(np.abs(up)))]  # from overhead, no side is seen
    stops = exposures(solve, thumbnails)
    verdict = Verdict(
        len(solve.cameras),
        left_out,
        solve.reprojection_error,
        places,
        gaps_between(np.append(round_about, round_about.min() + 360), GAP),
        (round(float(up.min()), 1), round(float(up.max()), 1)),
        gaps_between(up, HEIGHT_GAP),
        round(float(np.ptp(np.quantile(list(stops.values()), [0.02, 0.98]))), 2),
        [],
    )
    verdict.advice = coverage_advice(verdict)
    if solve.apart:
        verdict.advice.append(
            f"The capture split: {len(solve.apart)} photos fit each other and not the rest, and the largest group was "
            "used. Add photos from between the groups."
        )
    if (solve.reprojection_error or 0) > LOOSE_FIT:
        verdict.advice.append("The cameras fit loosely. Do not zoom between photos, and keep the prop from shifting.")
    if verdict.exposure_stops > WIDE_EXPOSURE:
        verdict.advice.append("The exposure varies widely. It is evened out, but locking it gives a better texture.")
    if (contrast := side_light(stops, places, thumbnails)) > HARD_LIGHT:
        verdict.advice.append(
            f"One side of the prop is {contrast:.1f} stops brighter than the other. If that is low sun or a lamp, its "
            "shadows will be in the texture. Shoot in shade."
        )
    burnt = np.array([(thumbnails[name][INNER, INNER].min(2) >= BURNT).mean() for name in solve.cameras])
    if (glaring := int((burnt > np.median(burnt) + GLARE).sum())) and np.median(burnt) < GLARE:
        verdict.advice.append(
            f"Glare burns out the middle of {glaring} photos, as hard or low sun does. Shoot in shade."
        )
    return verdict
