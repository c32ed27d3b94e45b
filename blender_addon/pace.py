"""About how long a job takes here: at first by the machine's kind, and then by the jobs that it has finished."""

import os
from contextlib import suppress
from functools import cache
from typing import Any

from plenoprop.jobfolder.storage import read_json, write_json

from .installing import torch_build, user_folder
from .preferences import addon_preferences

NOMINAL_SECONDS = {"draft": 180, "standard": 400, "high": 1200}  # on two cores
SERIAL_SHARE = 0.35  # of that, which more cores do not shorten
CARD_SHARE = 0.25
FILE = "pace.json"


def place() -> str:
    return "server" if addon_preferences().server.strip() else "local"


@cache
def paces() -> dict[str, float]:
    """By place: the last whole job's time, against the nominal one."""
    parallel = (1 - SERIAL_SHARE) * 2 / (os.cpu_count() or 2)
    local = CARD_SHARE if torch_build() == "cuda" else SERIAL_SHARE + parallel
    return {"local": local, "server": CARD_SHARE} | read_json(user_folder() / FILE)


def learn_from(report: dict[str, Any]) -> None:
    """Only a job that ran every stage, for as long as its quality asks, tells the pace."""
    stages = report["stages"]
    settings = report["settings"]
    if "asset" not in stages or stages["field"]["reused"] or settings["seconds"]:
        return
    paces()[place()] = sum(facts["seconds"] for facts in stages.values()) / NOMINAL_SECONDS[settings["quality"]]
    with suppress(OSError):
        write_json(user_folder() / FILE, paces())


def expected_time(quality: str) -> str:
    return f"~{max(1, round(paces()[place()] * NOMINAL_SECONDS[quality] / 60))} min"
