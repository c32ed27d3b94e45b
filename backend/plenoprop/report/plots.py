"""Where the marks of the report's two plots go. The page draws them as SVG."""

import math
from typing import Any

import numpy as np

RADIUS = 150
WIDTH, HEIGHT = 480, 200
RINGS = (-60, -30, 0, 30, 60)


def camera_plot(coverage: dict[str, Any]) -> dict[str, Any]:
    """From above: overhead is the middle, and the lowest camera is near the rim."""
    lowest = min(0, coverage["heights"][0]) - 8

    def radius(height: float) -> float:
        return RADIUS * (90 - height) / (90 - lowest)

    def at(bearing: float, height: float) -> tuple[float, float]:
        turn = math.radians(bearing)
        return round(radius(height) * math.cos(turn), 1), round(-radius(height) * math.sin(turn), 1)

    def wedge(start: float, end: float) -> dict[str, Any]:
        rim = [at(bearing, lowest) for bearing in np.linspace(start, end, 30).tolist()]
        return {"outline": [(0, 0), *rim], "label": at((start + end) / 2, lowest + 30), "degrees": round(end - start)}

    return {
        "dots": {name: at(*bearing) for name, bearing in coverage["bearings"].items()},
        "rings": {height: radius(height) for height in RINGS if height > lowest},
        "gaps": [wedge(*gap) for gap in coverage["orbit_gaps"]],
        "bands": [(radius((low + high) / 2), radius(low) - radius(high)) for low, high in coverage["height_gaps"]],
    }


def curve_plot(curve: list[list[float]]) -> dict[str, Any]:
    seconds, levels = np.array(curve).T
    low, high, end = 5 * math.floor(levels.min() / 5), 5 * math.floor(levels.max() / 5) + 5, max(seconds.max(), 1e-3)

    def height(level: Any) -> Any:
        return np.round(HEIGHT * (high - level) / (high - low), 1)

    return {
        "line": list(zip((WIDTH * seconds / end).round(1).tolist(), height(levels).tolist(), strict=True)),
        "levels": {level: height(level) for level in range(low, high + 1, 5)},
        "times": {f"{share * end:.3g} s": share * WIDTH for share in (0, 0.5, 1)},
    }
