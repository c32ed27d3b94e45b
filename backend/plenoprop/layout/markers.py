"""Finds the printed sheet in posed photos: its markers' centres are triangulated, and its grid is fitted to them.

Blur and spreading ink move a marker's corners, but not its centre.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ..capture.photos import Photo, decode, in_threads
from ..geometry import Array, Camera, farthest_point_sample, fit_similarity, scale_of, transform, unit
from ..progress import Meter
from ..protocol.events import Topic
from .sheet import DICTIONARY, GRIDS, Grid

PIXELS = 2048  # along a photo's longer side
PROBES = 8  # photos, in which a sheet must show for the rest to be searched
MOST_PHOTOS = 64
FEWEST_IN_PHOTO = 2  # markers: one alone may be chance
FEWEST_MARKERS = 5
FEWEST_RAYS = 3  # to a marker
LEAST_PARALLAX = 0.01  # the mean squared sine between a marker's rays and their mean
SEED_PHOTOS = 4  # in a row, from which a first fit is made
AGREEMENT = 0.15  # of the pitch: how far a photo's rays may pass from the fitted markers
MOST_ERROR = 0.02  # of the size
NOT_USED = (
    "A marker sheet shows in the photos, but {}, so it gave no size. "
    "It must lie flat and move with the prop, with five markers in clear view."
)

Sighting = tuple[Array, dict[int, Array]]  # a camera's position, and its ray to each marker's centre


@dataclass(frozen=True)
class Sheet:
    sheet_from_solve: Array  # in metres
    half_sides: Array  # of its grid
    markers: int
    photos: int
    error: float  # the markers' RMS misfit over their RMS spread, which bounds the size's and the tilt's

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "Sheet":
        return cls(**{name: np.array(value)[()] for name, value in facts.items()})  # type: ignore[arg-type]

    def as_facts(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    def moved(self, similarity: Array) -> "Sheet":
        return replace(self, sheet_from_solve=self.sheet_from_solve @ np.linalg.inv(similarity))

    @property
    def normal(self) -> Array:
        return unit(self.sheet_from_solve[2, :3])

    @property
    def middle(self) -> Array:
        return np.linalg.inv(self.sheet_from_solve)[:3, 3]

    def lies_under(self, point: Array) -> bool:
        *across, height = transform(self.sheet_from_solve, point)
        return bool(height > 0 and (np.abs(across) < self.half_sides).all())


def sight(photo: Photo, camera: Camera) -> Sighting:
    picture = cv2.cvtColor(decode(replace(photo, mask=None, alpha=False), PIXELS), cv2.COLOR_RGBA2GRAY)
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    outlines, ids, _ = cv2.aruco.ArucoDetector(DICTIONARY, parameters).detectMarkers(picture)
    numbers: list[Any] = [] if ids is None else ids.ravel().tolist()
    camera = camera.resized(*picture.shape[::-1])
    rays = {}
    for number, outline in zip(numbers, outlines, strict=True):
        a, b, c, d = camera.rays(outline.reshape(4, 2) + 0.5)
        ray = unit(np.cross(np.cross(a, c), np.cross(b, d)))  # to where the diagonals cross
        if numbers.count(number) == 1:
            rays[number] = ray * np.sign(ray @ a)
    return camera.position, rays


def on_grid(sightings: list[Sighting], grid: Grid) -> list[Sighting]:
    markers = grid.centres.keys()
    own = [(position, {marker: rays[marker] for marker in markers & rays.keys()}) for position, rays in sightings]
    return [(position, rays) for position, rays in own if len(rays) >= FEWEST_IN_PHOTO]


def triangulate(origins: Array, rays: Array) -> Array | None:
    """The point nearest to the rays, reweighted against strays."""
    projectors = np.eye(3) - rays[:, :, None] * rays[:, None]
    if len(rays) < FEWEST_RAYS or np.linalg.eigvalsh(projectors.mean(0))[0] < LEAST_PARALLAX:
        return None
    weights = np.ones(len(rays))
    for _ in range(4):
        weighted = weights[:, None, None] * projectors
        point = np.linalg.solve(weighted.sum(0), np.einsum("nij,nj->i", weighted, origins))
        misses = np.linalg.norm(np.einsum("nij,nj->ni", projectors, point - origins), axis=1)
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 1e-12)) ** 2)
    return point


def fit_grid(sightings: list[Sighting], grid: Grid) -> Sheet | None:
    printed = []
    found = []
    for marker, centre in grid.centres.items():
        lines = np.reshape([(position, rays[marker]) for position, rays in sightings if marker in rays], (-1, 2, 3))
        if len(lines) and (point := triangulate(lines[:, 0], lines[:, 1])) is not None:
            printed.append(centre)
            found.append(point)
    if len(found) < FEWEST_MARKERS:
        return None
    centred = printed - np.mean(printed, 0)
    spreads = np.linalg.svd(centred, compute_uv=False) / np.sqrt(len(found))
    if spreads[1] < grid.pitch / 4000:  # they are in one line
        return None
    sheet_from_solve = fit_similarity(np.array(found), np.array(printed))
    misfit = np.linalg.norm(transform(sheet_from_solve, np.array(found)) - printed) / np.linalg.norm(centred)
    half_sides = np.max(list(grid.centres.values()), 0)[:2] + grid.pitch / 2000
    return Sheet(sheet_from_solve, half_sides, len(found), len(sightings), float(misfit))


def agreeing(sightings: list[Sighting], sheet: Sheet, grid: Grid) -> list[Sighting]:
    centres = grid.centres
    solve_from_sheet = np.linalg.inv(sheet.sheet_from_solve)

    def miss(position: Array, rays: dict[int, Array]) -> float:
        points = transform(solve_from_sheet, np.array([centres[marker] for marker in rays]))
        return float(np.median(np.linalg.norm(np.cross(points - position, list(rays.values())), axis=1)))

    limit = AGREEMENT * grid.pitch / 1000 * scale_of(solve_from_sheet)
    return [sighting for sighting in sightings if miss(*sighting) < limit]


def fit_sheet(sightings: list[Sighting], grid: Grid) -> Sheet | None:
    """To the most photos that agree, since a prop that is turned over leaves its sheet behind."""
    runs = [sightings[start : start + SEED_PHOTOS] for start in range(0, len(sightings), SEED_PHOTOS)]
    seeds = filter(None, (fit_grid(run, grid) for run in [sightings, *runs]))
    return fit_grid(max((agreeing(sightings, seed, grid) for seed in seeds), key=len, default=[]), grid)


def find_sheet(photos: list[Photo], cameras: dict[str, Camera], meter: Meter) -> Sheet | None:
    posed = [photo for photo in photos if photo.name in cameras]
    chosen = farthest_point_sample(np.array([cameras[photo.name].position for photo in posed]), MOST_PHOTOS)

    def sight_all(numbers: list[int]) -> dict[int, Sighting]:
        found = in_threads(lambda number: sight(posed[number], cameras[posed[number].name]), numbers)
        return dict(zip(numbers, found, strict=True))

    by_photo = sight_all(chosen[:PROBES])
    grid = max(GRIDS, key=lambda grid: len(on_grid(list(by_photo.values()), grid)))
    if not on_grid(list(by_photo.values()), grid):
        return None
    by_photo |= sight_all(chosen[PROBES:])
    sightings = on_grid([by_photo[number] for number in sorted(by_photo)], grid)
    sheet = fit_sheet(sightings, grid)
    if sheet and sheet.error <= MOST_ERROR:
        return sheet
    if len(sightings) >= FEWEST_RAYS:
        cause = f"its markers fit only to {sheet.error:.0%}" if sheet else "too few of its markers could be placed"
        meter.caution(Topic.MARKER_SHEET, NOT_USED.format(cause))
    return None
