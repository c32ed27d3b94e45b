"""What this installation can do. Each part is tried in a process of its own, since a broken one may crash."""

import importlib
import os
import platform
from importlib.metadata import version
from typing import Any

import psutil

from plenoprop_kernels.backends.cards import card_problem, list_devices

from .. import isolation
from ..progress import Meter
from ..protocol.errors import JobError
from ..protocol.events import Listener
from ..segment.weights import FOLDER_VARIABLE, MEGABYTES, NoModel, find_weights, is_whole, weights_path

LEAST_MEMORY = 4e9
PARTS = {
    "COLMAP": "plenoprop.poses.solver",
    "The later stages": "plenoprop.pipeline.prop_stages",
    "The segmenter": "plenoprop.segment.model",
}


def load(module: str, listener: Listener) -> None:
    importlib.import_module(module)


def try_device(listener: Listener) -> tuple[bool, str]:
    from plenoprop_kernels.backends.choosing import open_device

    device = open_device("auto")
    return device.is_card, device.description


def examine_model(download: bool, listener: Listener) -> tuple[str, list[str]]:
    """Its state, and any problem. That a first job has yet to fetch it is none."""
    if not (download or weights_path().exists() or os.environ.get(FOLDER_VARIABLE)):
        return f"not downloaded; the first job fetches its {MEGABYTES} MB", []
    if not download and weights_path().exists() and not is_whole(weights_path()):
        return "damaged", [f"The segmentation model is damaged. Delete {weights_path()}, and fetch it again."]
    try:
        return f"SAM 2.1, whole, at {find_weights(Meter(listener, 'model'))}", []
    except NoModel as error:
        return "none", [str(error)]


def examine(download: bool, listener: Listener) -> dict[str, Any]:
    memory = psutil.virtual_memory().total
    model, problems = examine_model(download, listener)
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
        "model": model,
        "memory": f"{memory / 1e9:.0f} GB",
        "problems": problems,
    }
