"""The geometry of the report's two plots, in the units of the SVG that the page draws."""

import math
from typing import Any

import numpy as np

RADIUS = 150  # of the cameras' plot
WIDTH, HEIGHT = 480, 200  # of the training curve's
RING_ELEVATIONS = (-60, -30, 0, 30, 60)  # degrees
PSNR_STEP = 5  # dB between ticks


def camera_plot(coverage: dict[str, Any]) -> dict[str, Any]:
    """A polar plot, from above: overhead is the middle, and the lowest camera is near the rim. Angles are degrees."""
    rim_elevation = min(0, coverage["heights"][0]) - 8

    def radius(elevation: float) -> float:
        return RADIUS * (90 - elevation) / (90 - rim_elevation)

    def point(azimuth: float, elevation: float) -> tuple[float, float]:
        angle = math.radians(azimuth)
        return round(radius(elevation) * math.cos(angle), 1), round(-radius(elevation) * math.sin(angle), 1)

    def wedge(start: float, end: float) -> dict[str, Any]:
        arc = [point(azimuth, rim_elevation) for azimuth in np.linspace(start, end, 30).tolist()]
        label = point((start + end) / 2, rim_elevation + 30)
        return {"polygon": [(0, 0), *arc], "label": label, "degrees": round(end - start)}

    return {
        "dots": {name: point(*angles) for name, angles in coverage["bearings"].items()},
        "rings": {elevation: radius(elevation) for elevation in RING_ELEVATIONS if elevation > rim_elevation},
        "gaps": [wedge(*gap) for gap in coverage["orbit_gaps"]],
        "bands": [(radius((low + high) / 2), radius(low) - radius(high)) for low, high in coverage["height_gaps"]],
    }


def curve_plot(curve: list[list[float]]) -> dict[str, Any]:
    """Training PSNR against time."""
    seconds, psnrs = np.array(curve).T
    low = PSNR_STEP * math.floor(psnrs.min() / PSNR_STEP)
    high = PSNR_STEP * math.floor(psnrs.max() / PSNR_STEP) + PSNR_STEP
    duration = max(seconds.max(), 1e-3)

    def y_of(psnr: Any) -> Any:
        return np.round(HEIGHT * (high - psnr) / (high - low), 1)

    xs = (WIDTH * seconds / duration).round(1)
    return {
        "line": list(zip(xs.tolist(), y_of(psnrs).tolist(), strict=True)),
        "psnr_ticks": {psnr: y_of(psnr) for psnr in range(low, high + 1, PSNR_STEP)},
        "time_ticks": {f"{share * duration:.3g} s": share * WIDTH for share in (0, 0.5, 1)},
    }
