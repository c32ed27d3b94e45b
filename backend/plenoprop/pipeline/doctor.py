"""What this installation can do. Each part is tried in a process of its own, since a broken one may crash."""

import importlib
import platform
from importlib.metadata import version
from typing import Any

import psutil

from .. import isolation
from ..devices import card_problem, list_devices
from ..protocol.errors import JobError
from ..protocol.events import Listener

LEAST_MEMORY = 4e9
PARTS = {"COLMAP": "plenoprop.poses.solver", "The later stages": "plenoprop.pipeline.making"}


def load(module: str, listener: Listener) -> None:
    importlib.import_module(module)


def try_device(listener: Listener) -> tuple[str, str]:
    from plenoprop_kernels.device import open_device

    device = open_device("auto")
    return device.torch.type, device.description


def examine() -> dict[str, Any]:
    memory, problems, (kind, device) = psutil.virtual_memory().total, [], ("", "none")
    for part, module in PARTS.items():
        try:
            isolation.call(f"{__name__}:load", module, listener=print)
        except JobError as error:
            problems.append(f"{part} cannot be loaded. Install the backend again. {error}")
    try:
        kind, device = isolation.call(f"{__name__}:try_device", listener=print)
    except JobError as error:
        problems.append(f"No device can be opened. {error}")
    if kind == "cpu" and (problem := card_problem()):
        problems.append(problem)
    elif kind == "cpu" and len(list_devices()) > 1:
        problems.append(f"There is an NVIDIA card, but jobs would run on {device}.")
    if memory < LEAST_MEMORY:
        problems.append(f"A draft needs about {LEAST_MEMORY / 1e9:.0f} GB of memory.")
    return {
        "version": f"Plenoprop {version('plenoprop')}, Python {platform.python_version()}, torch {version('torch')}",
        "device": device,
        "memory": f"{memory / 1e9:.0f} GB",
        "problems": problems,
    }
