"""The one description of a job's settings. The command line, the wire and the panel are all made from it."""

import argparse
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

from .errors import Refusal

DEVICES = ("auto", "cpu", "cuda")


def _setting(default: Any, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"help": help, **details})


class Checked:
    """A dataclass whose fields state their own types, choices and limits."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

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

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        for setting in fields(cls):
            option, details = "--" + setting.name.replace("_", "-"), setting.metadata
            if setting.default is False:
                parser.add_argument(option, action="store_true", help=details["help"])
            else:
                help, kind = f"{details['help']} (default: {setting.default})", type(setting.default)
                parser.add_argument(
                    option, type=kind, default=setting.default, choices=details.get("choices"), help=help
                )

    @classmethod
    def taken_from(cls, source: object) -> Self:
        """From anything that has an attribute for each field."""
        return cls(**{setting.name: getattr(source, setting.name) for setting in fields(cls)})


@dataclass(frozen=True)
class Settings(Checked):
    quality: str = _setting("standard", "How much time goes into detail", choices=("draft", "standard", "high"))
    device: str = _setting("auto", "Where to train; auto takes CUDA where it works", choices=DEVICES)
    triangles: int = _setting(20_000, "The most triangles that the textured mesh may have", limits=(100, 500_000))
    masks: str = _setting("auto", "auto (the photos' alpha, or the capture's masks folder), none, or a folder of masks")
    holdout: int = _setting(0, "Keep back every Nth photo to judge the result; 0 keeps none", limits=(0, 10_000))
    seconds: float = _setting(0.0, "Time to spend on training; 0 leaves it to the quality", limits=(0, 86_400))
    scene: str = _setting(
        "auto", "The kind of scene; auto chooses from the cameras", choices=("auto", "bounded", "360", "forward")
    )
    memory: float = _setting(0.0, "Gigabytes that the field may use; 0 takes most of what is free", limits=(0, 4096))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holdout == 1:
            raise Refusal("A holdout of 1 would keep back every photo. Use 2 or more, or 0 for none.")


@dataclass(frozen=True)
class RenderSettings(Checked):
    views: str = _setting("held-out", "held-out, orbit, spiral, or a transforms.json file of cameras")
    frames: int = _setting(60, "Pictures on an orbit or a spiral", limits=(1, 10_000))
    depth: bool = _setting(False, "Also write each view's depth, as a float TIFF")
    alpha: bool = _setting(False, "Also write each view's alpha, as a grey PNG")
    foreground: bool = _setting(False, "Leave a 360° scene's background out")
    scene_scale: float = _setting(
        2 / 3, "For an svox2 checkpoint: the scene_scale that it was trained with", limits=(1e-9, 1e9)
    )
    device: str = _setting("auto", "Where to render", choices=DEVICES)
