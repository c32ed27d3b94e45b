"""What this installation can do. Each part is tried in a process of its own, since a broken one may crash."""

import importlib
import platform
from importlib.metadata import version
from typing import Any

import psutil

from plenoprop_kernels.backends.cards import card_problem, list_devices

from .. import isolation
from ..protocol.errors import JobError
from ..protocol.events import Listener

LEAST_MEMORY = 4e9
PARTS = {"COLMAP": "plenoprop.poses.solver", "The later stages": "plenoprop.pipeline.prop_stages"}


def load(module: str, listener: Listener) -> None:
    importlib.import_module(module)


def try_device(listener: Listener) -> tuple[bool, str]:
    from plenoprop_kernels.backends.choosing import open_device

    device = open_device("auto")
    return device.is_card, device.description


def examine() -> dict[str, Any]:
    memory = psutil.virtual_memory().total
    problems = []
    is_card = None
    device = "none"
    for part, module in PARTS.items():
        try:
            isolation.call(f"{__name__}:load", module, listener=print)
        except JobError as error:
            problems.append(f"{part} cannot be loaded. Install the backend again. {error}")
    try:
        is_card, device = isolation.call(f"{__name__}:try_device", listener=print)
    except JobError as error:
        problems.append(f"No device can be opened. {error}")
    if is_card is False and (problem := card_problem()):
        problems.append(problem)
    elif is_card is False and len(list_devices()) > 1:
        problems.append(f"There is an NVIDIA card, but jobs would run on {device}.")
    if memory < LEAST_MEMORY:
        problems.append(f"A draft needs about {LEAST_MEMORY / 1e9:.0f} GB of memory.")
    return {
        "version": f"Plenoprop {version('plenoprop')}, Python {platform.python_version()}, torch {version('torch')}",
        "device": device,
        "memory": f"{memory / 1e9:.0f} GB",
        "problems": problems,
    }
