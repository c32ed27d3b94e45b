"""A job's report as one HTML page that needs no other file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from ..capture.photos import Photo, decode, in_threads
from ..geometry import Array
from ..pictures import as_jpeg_text
from .plots import camera_plot, curve_plot

SHEET_PIXELS = 160
MOST_ON_SHEET = 200
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


@dataclass
class Gallery:
    """Pictures as RGB bytes, by their captions."""

    comparisons: dict[str, dict[str, Array]] = field(default_factory=dict)  # a row for each photo
    orbits: dict[str, Array] = field(default_factory=dict)  # strips of views from round the asset
    close_up: dict[str, Array] = field(default_factory=dict)  # a photo and the asset, pixel for pixel
    maps: dict[str, Array] = field(default_factory=dict)
    groups: dict[str, dict[str, Array]] = field(default_factory=dict)  # of photos that could not be joined


def contact_sheet(photos: list[Photo]) -> dict[str, Array]:
    shown = photos[:: len(photos) // MOST_ON_SHEET + 1]
    pictures = in_threads(lambda photo: decode(photo, SHEET_PIXELS)[..., :3], shown)
    return {photo.name: picture for photo, picture in zip(shown, pictures, strict=True)}


def write_page(path: Path, report: dict[str, Any], gallery: Gallery) -> None:
    curve = report["stages"].get("field", {}).get("curve")
    text = TEMPLATES.get_template("page.html").render(
        report=report,
        name=report["name"],
        gallery=gallery,
        cameras=camera_plot(report["coverage"]) if "coverage" in report else None,
        curve=curve_plot(curve) if curve else None,
        as_jpeg_text=as_jpeg_text,
    )
    path.write_text(text, "utf-8", "replace")
