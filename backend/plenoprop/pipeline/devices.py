"""The device that a job or a command runs on."""

from typing import TYPE_CHECKING

from plenoprop_kernels.backends.cards import CPU, card_problem, list_devices
from plenoprop_kernels.errors import DeviceError

from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener

if TYPE_CHECKING:
    from plenoprop_kernels.device import Device


def open_device(name: str) -> "Device":
    """This imports PyTorch."""
    from plenoprop_kernels.backends import choosing

    return choosing.open_device(name)


def choose_device(name: str, listener: Listener) -> "Device":
    """Tells the user which it is."""
    try:
        device = open_device(name)
    except DeviceError as error:
        cause = card_problem() or f"{name.upper()} cannot be used: {error}."
        raise Refusal(f"{cause} Set the device to auto or cpu.") from error
    if name == "auto" and not device.is_card and (problem := card_problem()):
        Meter(listener).note(f"Running on the CPU. {problem}")
    else:
        Meter(listener).note(f"Running on {device.description}.")
    return device


def matching_device(name: str) -> str:
    """A card is used only once it has passed its self-test, since PyTorch also lists those that it cannot run on."""
    if name == CPU or list_devices() == [CPU]:
        return "numpy"
    device = open_device("auto")
    return device.torch.type if device.is_card else "numpy"
