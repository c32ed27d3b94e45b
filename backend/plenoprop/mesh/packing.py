"""Packs charts into a square at one scale, by their true shapes on a grid. They are turned, and never mirrored."""

import cv2
import numba
import numpy as np

from ..geometry import Array
from ..protocol.errors import Refusal

FIRST_COVERAGE, TRIALS = 0.68, 4
FEW_CHARTS = 150  # under this, it pays to try twelve turns of each and not four
SHIFT = 4  # fractional bits of the points that OpenCV draws


@numba.njit(cache=True, nogil=True)
def lowest_place(room: Array, shape: Array, best: int) -> tuple[int, int]:
    """The lowest row under `best`, and the first column, at which a shape fits; or -1.

    `room` holds, for a free cell, how many are free from there rightwards; for a taken one, minus how many are taken.
    """
    height, width = shape.shape
    starts = shape > 0
    starts[:, 1:] &= shape[:, :-1] <= 0
    runs, blocker = np.argwhere(starts), 0
    for top in range(min(best, len(room) - height + 1)):
        left, passed = 0, 0
        while left <= len(room) - width:
            y, x = runs[blocker, 0], runs[blocker, 1]  # the run that blocked last is the likeliest to again
            if room[top + y, left + x] < shape[y, x]:
                left, passed = left + abs(room[top + y, left + x]), 0
            elif passed + 1 == len(runs):
                return top, left
            else:
                blocker, passed = (blocker + 1) % len(runs), passed + 1
    return -1, -1


@numba.njit(cache=True, nogil=True)
def run_lengths(cells: Array) -> Array:
    """For a set cell, how many are set from there rightwards; for another, minus how many are not."""
    runs = np.empty(cells.shape, np.int32)
    for y in range(len(cells)):
        run = 0
        for x in range(cells.shape[1] - 1, -1, -1):
            runs[y, x] = run = max(run, 0) + 1 if cells[y, x] else min(run, 0) - 1
    return runs


def footprint(flat: Array, faces: Array) -> tuple[Array, Array]:
    """The cells that a chart takes, with one more all round; and the chart in those cells' frame."""
    flat = flat - complex(flat.real.min() - 1.5, flat.imag.min() - 1.5)
    cells = np.zeros((int(flat.imag.max()) + 3, int(flat.real.max()) + 3), np.uint8)
    corners = ((np.stack([flat.real, flat.imag], 1) - 0.5) * (1 << SHIFT)).round().astype(np.int32)[faces]
    cv2.fillPoly(cells, corners, (1,), shift=SHIFT)  # type: ignore[call-overload]
    return cv2.dilate(cells, np.ones((3, 3))) > 0, flat


def squared_up(flat: Array) -> Array:
    _, _, angle = cv2.minAreaRect(np.stack([flat.real, flat.imag], 1).astype(np.float32))
    return flat * np.exp(-1j * np.radians(angle))


def try_packing(charts: list[tuple[Array, Array]], scale: float, side: int) -> list[Array] | None:
    free, placed = np.ones((side, side), bool), []
    room, turns = run_lengths(free), 3 if len(charts) < FEW_CHARTS else 1
    for flat, faces in charts:
        best, choice = side + 1, None
        for turn in np.exp(0.5j * np.pi * np.arange(turns) / turns):
            cells, own = footprint(flat * (scale * turn), faces)
            for _ in range(4):
                top, left = lowest_place(room, run_lengths(cells), best - len(cells))
                if top >= 0:
                    best, choice = top + len(cells), (top, left, cells, own)
                cells, own = np.ascontiguousarray(np.rot90(cells)), -1j * own + 1j * cells.shape[1]
        if not choice:
            return None
        top, left, cells, flat = choice
        free[top:best, left : left + cells.shape[1]] &= ~cells
        room[top:best] = run_lengths(free[top:best])
        placed.append((flat + complex(left, top)) / side)
    return placed


def pack(charts: list[tuple[Array, Array]], area: float, side: int) -> list[Array]:
    """Each chart's points in the unit square. `area` is theirs in all; two of the `side` cells part any two."""
    charts = [(squared_up(flat), faces) for flat, faces in charts]
    order = np.argsort([-np.ptp(flat.real) * np.ptp(flat.imag) for flat, _ in charts], kind="stable")
    best, fits, fails, coverage = None, 0.0, 0.8, FIRST_COVERAGE
    for trial in range(6 * TRIALS):
        if placed := try_packing([charts[number] for number in order], side * np.sqrt(coverage / area), side):
            best, fits = placed, coverage
        else:
            fails = coverage
        if best and trial >= TRIALS - 1:
            return [best[place] for place in order.argsort()]
        coverage = (fits + fails) / 2 if best else 0.88 * coverage
    raise Refusal(
        f"The mesh has {len(charts):,} UV charts, which is too many for its maps. Lower triangles, or raise texture."
    )
