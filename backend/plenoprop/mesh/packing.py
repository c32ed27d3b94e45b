"""Packs charts into a square at one scale: largest first, each at the lowest place where its rasterised shape fits.

The scale is found by bisection. Charts are rotated, and never mirrored. Points of the plane are complex numbers.
"""

from typing import NamedTuple

import cv2
import numba
import numpy as np

from ..geometry import Array
from ..protocol.errors import Refusal

INITIAL_COVERAGE = 0.68  # of the square
MAX_COVERAGE = 0.8
MIN_TRIALS = 4
MAX_TRIALS = 24
FEW_CHARTS = 150  # under this, it pays to try twelve rotations of each and not four
SUBPIXEL_BITS = 4  # of the points that OpenCV draws


class Chart(NamedTuple):
    uvs: Array
    faces: Array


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


def try_packing(charts: list[Chart], scale: float, side: int) -> list[Array] | None:
    """Each chart's UVs in the unit square, or None if they do not all fit at this scale."""
    free = np.ones((side, side), bool)
    free_runs = run_lengths(free)
    angles = 3 if len(charts) < FEW_CHARTS else 1  # in each quarter turn
    packed = []
    for chart in charts:
        best = None
        best_end = side + 1  # the row after its last
        for rotation in np.exp(0.5j * np.pi * np.arange(angles) / angles):
            cells, uvs = rasterise_chart(chart.uvs * (scale * rotation), chart.faces)
            for _ in range(4):
                top, left = lowest_fit(free_runs, run_lengths(cells), best_end - len(cells))
                if top >= 0:
                    best = top, left, cells, uvs
                    best_end = top + len(cells)
                uvs = -1j * uvs + 1j * cells.shape[1]
                cells = np.ascontiguousarray(np.rot90(cells))
        if not best:
            return None
        top, left, cells, uvs = best
        free[top:best_end, left : left + cells.shape[1]] &= ~cells
        free_runs[top:best_end] = run_lengths(free[top:best_end])
        packed.append((uvs + complex(left, top)) / side)
    return packed


def pack(charts: list[Chart], area: float, side: int) -> list[Array]:
    """Each chart's UVs in the unit square. `area` is theirs in all; two of the `side` cells part any two."""
    charts = [Chart(axis_aligned(chart.uvs), chart.faces) for chart in charts]
    order = np.argsort([-np.ptp(chart.uvs.real) * np.ptp(chart.uvs.imag) for chart in charts], kind="stable")
    largest_first = [charts[index] for index in order]
    best = None
    low, high = 0.0, MAX_COVERAGE
    coverage = INITIAL_COVERAGE
    for trial in range(MAX_TRIALS):
        packed = try_packing(largest_first, side * np.sqrt(coverage / area), side)
        if packed:
            best = packed
            low = coverage
        else:
            high = coverage
        if best and trial >= MIN_TRIALS - 1:
            return [best[rank] for rank in order.argsort()]
        coverage = (low + high) / 2 if best else 0.88 * coverage
    raise Refusal(
        f"The mesh has {len(charts):,} UV charts, which is too many for its maps. Lower triangles, or raise texture."
    )
