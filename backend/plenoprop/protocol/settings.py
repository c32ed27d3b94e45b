"""The one description of a job's settings. The command line, the wire and the panel are all made from it."""

import argparse
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import Refusal


def _setting(default: Any, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"help": help, **details})


@dataclass(frozen=True)
class Settings:
    quality: str = _setting("standard", "How much time goes into detail", choices=("draft", "standard", "high"))
    device: str = _setting("auto", "Where to train; auto takes CUDA where it works", choices=("auto", "cpu", "cuda"))
    triangles: int = _setting(20_000, "The most triangles that the textured mesh may have", limits=(100, 500_000))
    masks: str = _setting("auto", "auto (the photos' alpha, or a masks folder beside them), none, or a folder of masks")
    holdout: int = _setting(0, "Keep back every Nth photo to judge the result; 0 keeps none", limits=(0, 10_000))
    seconds: float = _setting(0.0, "Time to spend on training; 0 leaves it to the quality", limits=(0, 86_400))

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, kind = getattr(self, setting.name), type(setting.default)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise Refusal(f"The setting {setting.name} must be of type {kind.__name__}, and {value!r} is not.")
            choices, limits = setting.metadata.get("choices"), setting.metadata.get("limits")
            if choices and value not in choices:
                raise Refusal(f"The setting {setting.name} must be one of {', '.join(choices)}, not {value!r}.")
            if limits and not limits[0] <= value <= limits[1]:
                raise Refusal(f"The setting {setting.name} must be from {limits[0]:,} to {limits[1]:,}, not {value}.")
        if self.holdout == 1:
            raise Refusal("A holdout of 1 would keep back every photo. Use 2 or more, or 0 for none.")


def add_options(parser: argparse.ArgumentParser, only: str | None = None) -> None:
    for setting in fields(Settings):
        if only in (None, setting.name):
            parser.add_argument(
                f"--{setting.name}",
                type=type(setting.default),
                default=setting.default,
                choices=setting.metadata.get("choices"),
                help=setting.metadata["help"] + " (default: %(default)s)",
            )


def settings_from(source: object) -> Settings:
    """From anything that has an attribute for each setting."""
    return Settings(**{setting.name: getattr(source, setting.name) for setting in fields(Settings)})
