"""The devices that jobs are shared among, found without importing PyTorch."""

import os
import re
import shutil
import subprocess

from .protocol.errors import Refusal

CPU = "cpu"
VISIBLE = "CUDA_VISIBLE_DEVICES"


def list_devices(named: str = "") -> list[str]:
    """Those that are `named`, such as `0,1` or `cpu`; or else the CPU and every NVIDIA card."""
    if named:
        devices = named.replace(",", " ").split()
        if not devices or not all(re.fullmatch(r"cpu|\d+|(GPU|MIG)-[\w-]+", device) for device in devices):
            raise Refusal(f"The devices must be cpu or cards' numbers, parted by commas, and not {named!r}.")
        return devices
    if VISIBLE in os.environ or not shutil.which("nvidia-smi"):
        return [CPU, *(card for card in os.environ.get(VISIBLE, "").split(",") if card and card != "-1")]
    return [
        CPU,
        *re.findall(r"GPU-[\w-]+", subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout),
    ]


def variables_for(device: str) -> dict[str, str]:
    """The environment in which a process sees that device alone."""
    return {VISIBLE: "-1" if device == CPU else device}
