"""A job's report as one HTML page that needs no other file."""

import base64
import io
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import jinja2
from PIL import Image

from ..geometry import Array
from .plots import camera_plot, curve_plot

PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


@dataclass
class Gallery:
    """Pictures as RGB bytes, by their captions."""

    comparisons: dict[str, dict[str, Array]] = field(default_factory=dict)  # a row for each photo
    turns: dict[str, Array] = field(default_factory=dict)
    maps: dict[str, Array] = field(default_factory=dict)


def inline(picture: Array) -> str:
    Image.fromarray(picture).save(data := io.BytesIO(), "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()


def write_page(path: Path, report: dict[str, Any], gallery: Gallery) -> None:
    capture, curve = PurePath(report["capture"]), report["stages"].get("field", {}).get("curve")
    text = PAGES.get_template("page.html").render(
        report=report,
        name=capture.parent.name if capture.name == "images" else capture.name,
        gallery=gallery,
        cameras=camera_plot(report["coverage"]) if "coverage" in report else None,
        curve=curve_plot(curve) if curve else None,
        inline=inline,
    )
    path.write_text(text, "utf-8", "replace")
