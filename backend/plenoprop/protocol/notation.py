"""Parses settings that are written as short texts: quantities, a region, a floor, clicks, and the ends of a size."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .errors import Refusal

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
SEPARATOR = r"[\s,;()\[\]]{1,8}"
PHOTO_AND_PIXELS = re.compile(rf"(.*[^\s,;]){SEPARATOR}" + SEPARATOR.join([f"({NUMBER})"] * 4) + r"[\s)\]]*")
PHOTO_AND_PIXEL = re.compile(rf"(?:(.*[^\s,;]){SEPARATOR})?[(\[]?({NUMBER}){SEPARATOR}({NUMBER})[\s)\]]*")
QUANTITY = re.compile(r"([-+]?[\d.,]+(?:e[-+]?\d+)?)([a-z]*)")
GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
COUNTS = {"k": 1e3, "m": 1e6}
METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254, "ft": 0.3048}
GIGABYTES = {"mb": 1e-3, "g": 1.0, "gb": 1.0, "gib": 2**30 / 1e9, "tb": 1e3}
SECONDS = {"s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
MOST_CLICKS = 20
SIDES = ("longest", "height")
MAX_TEXT_LENGTH = 1000


@dataclass(frozen=True)
class Measure:
    """One of the prop's sides, or else two points: in space, or as pixels of a photo."""

    side: str = ""
    ends: tuple[tuple[float, ...], ...] = ()
    photo: str = ""


def read_quantity(text: str, setting: str, units: Mapping[str, float], whole: bool = False) -> float:
    """A number as people type it, in the setting's own unit: 20k, 20,000, 0,3 or 30 cm."""
    match = QUANTITY.fullmatch(re.sub(r"[\s_]", "", text).lower())
    if not match or (match[2] and match[2] not in units):
        endings = f" It may end in {', '.join(units)}." if units else ""
        raise Refusal(f"The setting {setting} must be a number, and {text!r} is not.{endings}")
    digits, unit = match.groups()
    if GROUPED.fullmatch(digits):
        if not whole and digits.count(",") == 1 and "." not in digits:
            raise Refusal(
                f"The comma in {text!r}, for {setting}, may part thousands or decimals. Use a point, or none."
            )
        digits = digits.replace(",", "")
    digits = digits.replace(",", ".")
    value = float(digits) * units.get(unit, 1) if re.fullmatch(NUMBER, digits) else math.nan
    if not math.isfinite(value) or (whole and abs(value - round(value)) > 1e-6):
        raise Refusal(f"The setting {setting} must be a {'whole ' * whole}number, and {text!r} is not.")
    return round(value) if whole else float(f"{value:.15g}")


def typed_path(text: str) -> Path:
    """No shell expands the ~ in --option=~/folder."""
    return Path(text).expanduser()


def numbers_in(text: str) -> list[float]:
    """Empty, unless the text holds only finite numbers."""
    words = [word for word in re.split(SEPARATOR, text) if word]
    numbers = [float(word) for word in words if re.fullmatch(NUMBER, word)]
    return numbers if len(numbers) == len(words) and all(map(math.isfinite, numbers)) else []


def read_region(text: str) -> list[float]:
    """Two opposite corners and three rotation angles in degrees; nothing for a blank."""
    if not text.strip():
        return []
    numbers = numbers_in(text)
    if len(numbers) not in (6, 9):
        raise Refusal(
            "The setting region must be two corners, x0,y0,z0,x1,y1,z1, and may end with three turns in degrees. "
            f"Decimals take a point. {text!r} is not that."
        )
    if any(first == second for first, second in zip(numbers[:3], numbers[3:6], strict=True)):
        raise Refusal("The region is flat, so it is empty. Give two opposite corners of a box.")
    return [*numbers, 0, 0, 0][:9]


def read_floor(text: str) -> list[float]:
    """The origin, the up direction, and perhaps the X direction; nothing for a blank."""
    numbers = numbers_in(text)
    if text.strip() and (len(numbers) not in (6, 9) or not any(numbers[3:6])):
        raise Refusal(
            f"The setting floor must be a point and one or two directions, as x,y,z each, and {text!r} is not."
        )
    return numbers


def read_measure(text: str) -> Measure:
    text = text.strip()
    if text.lower() in SIDES:
        return Measure(text.lower())
    numbers = numbers_in(text)
    if len(numbers) == 6:
        measure = Measure(ends=(tuple(numbers[:3]), tuple(numbers[3:])))
    elif match := PHOTO_AND_PIXELS.fullmatch(text):
        numbers = list(map(float, match.groups()[1:]))
        measure = Measure(ends=(tuple(numbers[:2]), tuple(numbers[2:])), photo=match[1].strip("\"'"))
    else:
        raise Refusal(f"The setting size_of must be longest, height, 'x,y,z x,y,z' or 'PHOTO x,y x,y', not {text!r}.")
    if measure.ends[0] == measure.ends[1]:
        raise Refusal("The two points of size_of are the same. Give the two ends of what was measured.")
    return measure


def split_clicks(text: str) -> list[str]:
    return [part.strip() for part in re.split("[;\n]", text) if part.strip()]


def read_clicks(text: str, setting: str, named: bool = True) -> list[tuple[str, tuple[float, float]]]:
    """Each click's photo and pixel. They are parted by semicolons or lines, and have no photo unless `named`."""
    clicks = []
    for part in split_clicks(text):
        match = PHOTO_AND_PIXEL.fullmatch(part)
        if not match or bool(match[1]) != named:
            form = "PHOTO x,y" if named else "x,y"
            raise Refusal(f"The setting {setting} must be '{form}', or several parted by semicolons, not {part!r}.")
        clicks.append(((match[1] or "").strip("\"'"), (float(match[2]), float(match[3]))))
    if len(clicks) > MOST_CLICKS:
        raise Refusal(f"The setting {setting} takes at most {MOST_CLICKS} clicks.")
    return clicks


def read_formats(text: str) -> set[str]:
    return {word.lstrip(".") for word in text.lower().replace(",", " ").split()}


def read_names(text: str) -> list[str]:
    """They are parted by commas, semicolons or lines. One that holds any of those goes in double quotes."""
    parts = re.findall(r'\s*"[^"]*"\s*(?=[,;\n]|$)|[^,;\n]+', text)
    return [name for part in parts if (name := part.strip().strip("\"'"))]


def photos_called(typed: str, names: Iterable[str]) -> list[str]:
    """Those with that path in the capture, or else with that file name or stem, in any letter case."""
    wanted = typed.replace("\\", "/").casefold()
    paths = {name: PurePosixPath(name.casefold()) for name in names}
    exact = [name for name, path in paths.items() if wanted == str(path)]
    return exact or [name for name, path in paths.items() if wanted in (path.name, path.stem)]


def format_names(names: list[str]) -> str:
    return ", ".join(f'"{name}"' if re.search("[,;]", name) else name for name in names)


def attach_negative_values(words: list[str]) -> list[str]:
    """With coordinates tied to their option, since argparse takes `-1,2,3` for an option itself."""
    result: list[str] = []
    for word in words:
        if result and re.fullmatch(r"--[\w-]+", result[-1]) and re.match(r"-\.?\d", word):
            word = f"{result.pop()}={word}"
        result.append(word)
    return result
