"""What the cameras say of a capture before any training: how well it covers the prop, and what to shoot again."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .. import srgb
from ..capture.model import Solve
from ..capture.screening import THUMBNAIL_SIDE
from ..geometry import Array, Camera

# Degrees of azimuth with no photo.
ORBIT_GAP = 40
OPEN_SIDE = 100

# Degrees of elevation.
ELEVATION_GAP = 35
LEAST_ELEVATION_RANGE = 12
LOW_VIEW = 30  # some photo should be from below this
HIGH_VIEW = 25  # and some photo from above this
OVERHEAD = 70  # from above this, no side is seen

WIDE_EXPOSURE = 1.5  # stops
HARD_LIGHT = 1.5  # stops
BLACK_OFFSET = 2.0  # levels, added so that black has a logarithm
CLIPPED_LEVEL = 250
GLARE_SHARE = 0.08  # of a photo that is clipped, beyond the median photo's
MIDDLE = slice(3 * THUMBNAIL_SIDE // 8, 5 * THUMBNAIL_SIDE // 8)  # of a thumbnail, where the prop is
INNER = slice(THUMBNAIL_SIDE // 4, -THUMBNAIL_SIDE // 4)  # a white sky beyond this is no glare
MOST_REPROJECTION_ERROR = 1.5  # pixels
FEWEST_SHARED_POINTS = 20  # in a photo whose exposure is estimated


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
        gap = f"a gap of {widest:.0f}°" if widest else "no gap"
        return (
            f"{self.posed} of {self.posed + len(self.left_out)} photos are posed{fit}. "
            f"The orbit has {gap}, at heights of "
            f"{self.heights[0]:.0f}° to {self.heights[1]:.0f}°. Exposure spans {self.exposure_stops:.1f} stops."
        )


def bearings(cameras: list[Camera], object_from_solve: Array) -> tuple[Array, Array]:
    """Each camera's azimuth and elevation from the prop, in degrees."""
    x, y, z = np.array([camera.moved(object_from_solve).position for camera in cameras]).T
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def gaps_between(angles: Array, least: float) -> list[tuple[float, float]]:
    ends = np.sort(angles).round(1)
    return [(float(ends[n]), float(ends[n + 1])) for n in np.flatnonzero(np.diff(ends) > least)]


def orbit_gaps(azimuths: Array, elevations: Array) -> list[tuple[float, float]]:
    steepest = max(OVERHEAD, np.median(np.abs(elevations)))
    azimuths = azimuths[np.abs(elevations) <= steepest]
    return gaps_between(np.append(azimuths, azimuths.min() + 360), ORBIT_GAP)


def to_stops(levels: Array) -> Array:
    """From 8-bit sRGB to the base 2 logarithm of linear light."""
    return np.log2(srgb.to_linear((levels + BLACK_OFFSET) / 255))


def estimate_exposures(solve: Solve, thumbnails: dict[str, Array]) -> dict[str, float]:
    """In stops: each photo's brightness at the points that it shows, against all photos' at the same points.

    The points' brightnesses and the photos' exposures are estimated in turn.
    """
    pictures = {name: to_stops(thumbnails[name].mean(2)) for name in solve.cameras}
    observed = {}  # by photo, the stops at its keypoints
    for name, track_ids in solve.track_ids.items():
        if name in pictures and len(track_ids) >= FEWEST_SHARED_POINTS:
            lens = solve.cameras[name].lens
            coordinates = (solve.keypoints[name] / [lens.width, lens.height])[:, ::-1] * pictures[name].shape - 0.5
            observed[name] = ndimage.map_coordinates(pictures[name], coordinates.T, order=1, mode="nearest")
    if not observed:
        return {name: float(np.median(picture)) for name, picture in pictures.items()}

    all_track_ids = np.concatenate([solve.track_ids[name] for name in observed])
    track_lengths = np.bincount(all_track_ids).clip(1)
    exposures = dict.fromkeys(observed, 0.0)
    for _ in range(20):  # a point is seen by a few neighbours, so the exposures spread slowly round the orbit
        compensated = np.concatenate([stops - exposures[name] for name, stops in observed.items()])
        point_stops = np.bincount(all_track_ids, compensated) / track_lengths
        exposures = {
            name: float(np.median(stops - point_stops[solve.track_ids[name]])) for name, stops in observed.items()
        }
    return exposures


def side_light(verdict: Verdict, exposures: dict[str, float], thumbnails: dict[str, Array]) -> float:
    """In stops: how much brighter the prop is from its brightest side than from the opposite one.

    It is the range of a sinusoid in azimuth, fitted by least squares.
    """
    stops = [to_stops(thumbnails[name][MIDDLE, MIDDLE].mean()) - exposure for name, exposure in exposures.items()]
    azimuths = np.radians([verdict.bearings[name][0] for name in exposures])
    basis = np.column_stack([np.cos(azimuths), np.sin(azimuths), np.ones(len(azimuths))])
    cosine, sine, _ = np.linalg.lstsq(basis, stops)[0]
    return float(np.ptp(cosine * np.cos(azimuths) + sine * np.sin(azimuths)))


def count_glare(thumbnails: list[Array]) -> int:
    """The photos with far more of their middle clipped than the median photo has, unless that has much itself."""
    clipped = np.array([(thumbnail[INNER, INNER].min(2) >= CLIPPED_LEVEL).mean() for thumbnail in thumbnails])
    median = np.median(clipped)
    return int((clipped > median + GLARE_SHARE).sum()) if median < GLARE_SHARE else 0


def coverage_advice(verdict: Verdict) -> list[str]:
    advice = []
    for start, end in verdict.orbit_gaps:
        gap = end - start
        if gap > OPEN_SIDE:
            advice.append(
                f"The back was never photographed: {gap:.0f}° of the orbit has no photo, so that side is guessed. "
                "Shoot all the way round."
            )
        else:
            advice.append(f"The orbit has a gap of {gap:.0f}°. Take a photo every 10° or so across it.")
    low, high = verdict.heights
    if high < HIGH_VIEW:
        advice.append(f"No photo looks down from over {high:.0f}°, so the top is weak. Add a ring from about 50°.")
    elif low > LOW_VIEW:
        advice.append(f"No photo is lower than {low:.0f}°, so undersides are guessed. Add a ring from about 10°.")
    elif high - low < LEAST_ELEVATION_RANGE:
        advice.append("Every photo is from one height. Add a ring from lower down, and one from above.")
    for start, end in verdict.height_gaps:
        advice.append(f"No photo is from between {start:.0f}° and {end:.0f}° up. Add a ring there.")
    return advice


def solve_advice(solve: Solve) -> list[str]:
    advice = []
    if solve.apart:
        advice.append(
            f"The capture split: {len(solve.apart)} photos fit each other and not the rest, and the largest group was "
            "used. Add photos from between the groups."
        )
    if (solve.reprojection_error or 0) > MOST_REPROJECTION_ERROR:
        advice.append("The cameras fit loosely. Hold the camera still for each photo, and keep the prop from shifting.")
    return advice


def lighting_advice(verdict: Verdict, exposures: dict[str, float], thumbnails: dict[str, Array]) -> list[str]:
    advice = []
    if verdict.exposure_stops > WIDE_EXPOSURE:
        advice.append("The exposure varies widely. It is evened out, but locking it gives a better texture.")
    contrast = side_light(verdict, exposures, thumbnails)
    if contrast > HARD_LIGHT:
        advice.append(
            f"One side of the prop is {contrast:.1f} stops brighter than the other. If that is low sun or a lamp, its "
            "shadows will be in the texture. Shoot in shade."
        )
    glaring = count_glare([thumbnails[name] for name in verdict.bearings])
    if glaring:
        advice.append(f"Glare burns out the middle of {glaring} photos, as hard or low sun does. Shoot in shade.")
    return advice


def judge(solve: Solve, object_from_solve: Array, thumbnails: dict[str, Array], left_out: dict[str, str]) -> Verdict:
    azimuths, elevations = bearings(list(solve.cameras.values()), object_from_solve)
    exposures = estimate_exposures(solve, thumbnails)
    darkest, brightest = np.quantile(list(exposures.values()), [0.02, 0.98])
    verdict = Verdict(
        posed=len(solve.cameras),
        left_out=left_out,
        reprojection_error=solve.reprojection_error,
        bearings={
            name: (round(azimuth, 1), round(elevation, 1))
            for name, azimuth, elevation in zip(solve.cameras, azimuths.tolist(), elevations.tolist(), strict=True)
        },
        orbit_gaps=orbit_gaps(azimuths, elevations),
        heights=(round(float(elevations.min()), 1), round(float(elevations.max()), 1)),
        height_gaps=gaps_between(elevations, ELEVATION_GAP),
        exposure_stops=round(float(brightest - darkest), 2),
        advice=[],
    )
    verdict.advice = coverage_advice(verdict) + solve_advice(solve) + lighting_advice(verdict, exposures, thumbnails)
    return verdict
