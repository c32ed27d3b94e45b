"""The settings that are written as short texts: a region, and what a size was measured between."""

import math
import re
from dataclasses import dataclass

from .errors import Refusal

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
PARTING = r"[\s,;()\[\]]{1,8}"
PIXELS = re.compile(rf"(.*[^\s,;]){PARTING}" + PARTING.join([f"({NUMBER})"] * 4) + r"[\s)\]]*")
SIDES = ("longest", "height")
LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Measure:
    """One of the prop's sides, or else two points: in space, or as pixels of a photo."""

    side: str = ""
    ends: tuple[tuple[float, ...], ...] = ()
    photo: str = ""


def numbers_in(text: str) -> list[float]:
    """None at all, unless it holds nothing else."""
    words = [word for word in re.split(PARTING, text) if word]
    numbers = [float(word) for word in words if re.fullmatch(NUMBER, word)]
    return numbers if len(numbers) == len(words) and all(map(math.isfinite, numbers)) else []


def read_region(text: str) -> list[float]:
    """Two opposite corners and three turns; nothing for a blank."""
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
    """The origin, the way up, and perhaps the way of X; nothing for a blank."""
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
    if len(numbers := numbers_in(text)) == 6:
        measure = Measure(ends=(tuple(numbers[:3]), tuple(numbers[3:])))
    elif found := PIXELS.fullmatch(text):
        numbers = list(map(float, found.groups()[1:]))
        measure = Measure(ends=(tuple(numbers[:2]), tuple(numbers[2:])), photo=found[1].strip("\"'"))
    else:
        raise Refusal(f"The setting size_of must be longest, height, 'x,y,z x,y,z' or 'PHOTO x,y x,y', not {text!r}.")
    if measure.ends[0] == measure.ends[1]:
        raise Refusal("The two points of size_of are the same. Give the two ends of what was measured.")
    return measure


def joined(words: list[str]) -> list[str]:
    """With coordinates tied to their option, since argparse takes `-1,2,3` for an option itself."""
    result: list[str] = []
    for word in words:
        if result and re.fullmatch(r"--[\w-]+", result[-1]) and re.match(r"-\.?\d", word):
            word = f"{result.pop()}={word}"
        result.append(word)
    return result
