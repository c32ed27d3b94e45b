"""The devices that jobs are shared among, found without importing PyTorch."""

import math
import os
import re
import shutil
import subprocess
import sys

from ..errors import DeviceError

CPU = "cpu"
VISIBLE = "CUDA_VISIBLE_DEVICES"
OLDEST_DRIVER = 580  # that runs CUDA 13
OLDEST_CAPABILITY = 7.5  # Turing
QUERY_SECONDS = 20


def query_cards(*properties: str) -> list[list[str]] | None:
    """A row for each NVIDIA card; None where the driver does not answer."""
    command = ["nvidia-smi", f"--query-gpu={','.join(properties)}", "--format=csv,noheader"]
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=QUERY_SECONDS, creationflags=flags)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if result.returncode:
        return None
    rows = [line.rsplit(", ", len(properties) - 1) for line in result.stdout.splitlines()]
    return [row for row in rows if len(row) == len(properties)]


def leading_number(text: str) -> float:
    """Infinite where nvidia-smi does not say, so that the kernels' self-test decides."""
    match = re.match(r"\d+(\.\d+)?", text)
    return float(match[0]) if match else math.inf


def has_driver() -> bool:
    return sys.platform != "darwin" and bool(shutil.which("nvidia-smi"))


def card_problem() -> str | None:
    """Why no NVIDIA card of this machine can run CUDA 13, with the remedy. None too where it has no such driver."""
    if not has_driver():
        return None
    cards = query_cards("name", "driver_version")
    if not cards:
        return "NVIDIA's driver is installed, but finds no card. Restart the machine, or install the driver again."
    name, driver = cards[0]
    capabilities = [leading_number(text) for (text,) in query_cards("compute_cap") or []]  # old drivers do not say
    if max(capabilities, default=math.inf) < OLDEST_CAPABILITY:
        return f"The {name} is too old: Plenoprop needs a GeForce GTX 16, an RTX 20 or a later card, or else the CPU."
    if leading_number(driver) < OLDEST_DRIVER:
        return (
            f"The {name} has driver {driver}, and CUDA 13 needs {OLDEST_DRIVER} or later. "
            "Update NVIDIA's driver, and set up the backend again."
        )
    return None


def list_devices(named: str = "") -> list[str]:
    """Those that are `named`, such as `0,1` or `cpu`; or else the CPU and every NVIDIA card."""
    if named:
        devices = named.replace(",", " ").split()
        if not devices or not all(re.fullmatch(r"cpu|\d+|(GPU|MIG)-[\w-]+", device) for device in devices):
            raise DeviceError(f"The devices must be cpu or cards' numbers, parted by commas, and not {named!r}.")
        return devices
    if VISIBLE in os.environ or not shutil.which("nvidia-smi"):
        visible = os.environ.get(VISIBLE, "").split(",")
        return [CPU, *(card for card in visible if card and card != "-1")]
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    return [CPU, *re.findall(r"GPU-[\w-]+", listing)]


def variables_for(device: str) -> dict[str, str]:
    """The environment in which a process sees that device alone."""
    return {VISIBLE: "-1" if device == CPU else device}
