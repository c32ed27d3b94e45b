"""What the kernels raise. It needs no PyTorch."""


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""
