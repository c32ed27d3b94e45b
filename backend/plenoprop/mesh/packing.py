"""Packs charts into a square at one scale: largest first, each at the lowest place where its rasterised shape fits.

A chart that finds no place is split. Charts are rotated, and never mirrored. Points of the plane are complex numbers.
"""

import bisect
from typing import Protocol, Self, TypeVar

import cv2
import numba
import numpy as np

from ..geometry import Array
from ..protocol.errors import Refusal

COVERAGE = 0.705  # of the square
SHRINKING = 0.95  # of the coverage, where splitting does not do
MAX_TRIALS = 24
SMALLEST_SPLIT = 24  # cells across a chart: the gaps round smaller parts would cost more than they gain
FEW_CHARTS = 150  # under this, it pays to try 24 rotations of each and not 8
SUBPIXEL_BITS = 4  # of the points that OpenCV draws


class Packable(Protocol):
    uvs: Array
    faces: Array

    def split(self) -> list[Self]: ...


Chart = TypeVar("Chart", bound=Packable)


@numba.njit(cache=True, nogil=True)
def lowest_fit(free_runs: Array, chart_runs: Array, row_limit: int) -> tuple[int, int]:
    """The lowest row under `row_limit`, and the first column, at which a chart fits; or -1.

    The arrays are the `run_lengths` of the atlas's free cells, and of the chart's cells.
    """
    height, width = chart_runs.shape
    begins_run = chart_runs > 0
    begins_run[:, 1:] &= chart_runs[:, :-1] <= 0
    run_starts = np.argwhere(begins_run)
    run = 0  # kept from place to place: the run that blocked last is the likeliest to again
    for top in range(min(row_limit, len(free_runs) - height + 1)):
        left = 0
        fitted = 0
        while left <= len(free_runs) - width:
            y, x = run_starts[run, 0], run_starts[run, 1]
            available = free_runs[top + y, left + x]
            if available < chart_runs[y, x]:
                left += abs(available)
                fitted = 0
            elif fitted + 1 == len(run_starts):
                return top, left
            else:
                run = (run + 1) % len(run_starts)
                fitted += 1
    return -1, -1


@numba.njit(cache=True, nogil=True)
def run_lengths(cells: Array) -> Array:
    """For a set cell, how many are set from there rightwards; for another, minus how many are not."""
    runs = np.empty(cells.shape, np.int32)
    for y in range(len(cells)):
        run = 0
        for x in range(cells.shape[1] - 1, -1, -1):
            run = max(run, 0) + 1 if cells[y, x] else min(run, 0) - 1
            runs[y, x] = run
    return runs


def rasterise_chart(uvs: Array, faces: Array) -> tuple[Array, Array]:
    """The cells that a chart takes, with one more all round; and its UVs in those cells' frame."""
    uvs = uvs - complex(uvs.real.min() - 1.5, uvs.imag.min() - 1.5)
    cells = np.zeros((int(uvs.imag.max()) + 3, int(uvs.real.max()) + 3), np.uint8)
    pixels = np.stack([uvs.real, uvs.imag], 1) - 0.5
    fixed_point = (pixels * (1 << SUBPIXEL_BITS)).round().astype(np.int32)
    cv2.fillPoly(cells, fixed_point[faces], (1,), shift=SUBPIXEL_BITS)  # type: ignore[call-overload]
    return cv2.dilate(cells, np.ones((3, 3))) > 0, uvs


def axis_aligned(uvs: Array) -> Array:
    """Rotated so that the bounding rectangle of least area lies along the axes."""
    _, _, angle = cv2.minAreaRect(np.stack([uvs.real, uvs.imag], 1).astype(np.float32))
    return uvs * np.exp(-1j * np.radians(angle))


def box_area(chart: Packable) -> float:
    uvs = axis_aligned(chart.uvs)
    return float(np.ptp(uvs.real) * np.ptp(uvs.imag))


def lowest_place(free_runs: Array, uvs: Array, faces: Array, angles: int) -> tuple[int, int, Array, Array] | None:
    """The top and the left of a chart's cells, those cells, and its UVs among them. `angles` are in a quarter turn."""
    best = None
    best_end = len(free_runs) + 1  # the row after its last
    for rotation in np.exp(0.5j * np.pi * np.arange(angles) / angles):
        cells, turned = rasterise_chart(uvs * rotation, faces)
        for _ in range(4):
            top, left = lowest_fit(free_runs, run_lengths(cells), best_end - len(cells))
            if top >= 0:
                best = top, left, cells, turned
                best_end = top + len(cells)
            turned = -1j * turned + 1j * cells.shape[1]
            cells = np.ascontiguousarray(np.rot90(cells))
    return best


def try_packing(charts: list[Chart], scale: float, side: int) -> tuple[list[Chart], list[Array]] | None:
    """None if they do not all fit at this scale."""
    free = np.ones((side, side), bool)
    free_runs = run_lengths(free)
    angles = 6 if len(charts) < FEW_CHARTS else 2
    pending = sorted(charts, key=box_area)
    placed = []
    placed_uvs = []
    while pending:
        chart = pending.pop()
        place = lowest_place(free_runs, scale * axis_aligned(chart.uvs), chart.faces, angles)
        if not place:
            parts = chart.split() if scale**2 * box_area(chart) > SMALLEST_SPLIT**2 else []
            if not parts:
                return None
            for part in parts:
                bisect.insort(pending, part, key=box_area)
            continue
        top, left, cells, uvs = place
        rows = slice(top, top + len(cells))
        free[rows, left : left + cells.shape[1]] &= ~cells
        free_runs[rows] = run_lengths(free[rows])
        placed.append(chart)
        placed_uvs.append((uvs + complex(left, top)) / side)
    return placed, placed_uvs


def pack(charts: list[Chart], area: float, side: int) -> tuple[list[Chart], list[Array]]:
    """The charts as they were split, and their UVs in the unit square.

    `area` is theirs in all. Two of the `side` cells part any two.
    """
    for trial in range(MAX_TRIALS):
        if packed := try_packing(charts, side * np.sqrt(COVERAGE * SHRINKING**trial / area), side):
            return packed
    raise Refusal(
        f"The mesh has {len(charts):,} UV charts, which is too many for its maps. Lower triangles, or raise texture."
    )
