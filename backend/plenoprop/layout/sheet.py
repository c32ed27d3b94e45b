"""The printed sheet of ArUco markers (Garrido-Jurado et al., 2014): where each marker is, and the page itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..geometry import Array

DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
COLUMNS, ROWS = 6, 8
RINGS = 2  # of markers, round the clear middle
MARKER_SHARE = 0.8  # of the pitch
RULER = 150  # millimetres
RULER_BAND = 22
PIXELS_PER_MILLIMETRE = 20
ADVICE = (
    "Plenoprop: print at 100%, not fitted to the page. This ruler must measure 150 mm.\n"
    "Lay the sheet flat, and stand the prop on its middle."
)


@dataclass(frozen=True)
class Grid:
    """Grids differ in their markers' numbers, so that a photo tells which was printed."""

    first_id: int
    pitch: float  # millimetres

    @property
    def centres(self) -> dict[int, Array]:
        """By marker, in metres from the grid's middle. X is to the right of the page, Y up it, and Z out of it."""
        return {
            self.first_id + row * COLUMNS + column: self.pitch / 1000 * np.array([x, y, 0])
            for row, y in enumerate((ROWS - 1) / 2 - np.arange(ROWS))
            for column, x in enumerate(np.arange(COLUMNS) - (COLUMNS - 1) / 2)
            if min(row, column, ROWS - 1 - row, COLUMNS - 1 - column) < RINGS
        }


GRIDS = SMALL, LARGE = Grid(100, 30), Grid(150, 45)
PAPERS = {"a4": (210, 297, SMALL), "letter": (215.9, 279.4, SMALL), "a3": (297, 420, LARGE)}  # in millimetres


def pixels(*millimetres: float) -> Any:
    return tuple(round(length * PIXELS_PER_MILLIMETRE) for length in millimetres)


def draw_ruler(page: Image.Image, left: float, top: float) -> None:
    draw = ImageDraw.Draw(page)
    font = ImageFont.load_default(*pixels(3))
    for mark in range(RULER + 1):
        length = 2 + (mark % 5 == 0) + (mark % 10 == 0)
        draw.rectangle(pixels(left + mark - 0.1, top, left + mark + 0.05, top + length), fill=0)
        if mark % 10 == 0:
            draw.text(pixels(left + mark, top + 5), str(mark), 0, font, "mt")
    draw.multiline_text(pixels(left + RULER / 2, top + 9), ADVICE, 0, font, "ma", align="center")


def grid_middle(paper: str) -> tuple[float, float]:
    """In millimetres from the page's top left."""
    width, height, _ = PAPERS[paper]
    return width / 2, (height - RULER_BAND) / 2


def draw_page(paper: str) -> Image.Image:
    width, height, grid = PAPERS[paper]
    page = Image.new("1", pixels(width, height), 1)
    middle_x, middle_y = grid_middle(paper)
    side = MARKER_SHARE * grid.pitch
    for marker, (x, y, _) in grid.centres.items():
        picture = Image.fromarray(cv2.aruco.generateImageMarker(DICTIONARY, marker, *pixels(side)) > 0)
        page.paste(picture, pixels(middle_x + 1000 * x - side / 2, middle_y - 1000 * y - side / 2))
    draw_ruler(page, middle_x - RULER / 2, middle_y + ROWS * grid.pitch / 2 + 2)
    return page


def write_pdf(path: Path, paper: str) -> None:
    draw_page(paper).save(path, "PDF", resolution=25.4 * PIXELS_PER_MILLIMETRE, title="Plenoprop marker sheet")
