"""The one description of each job's settings. The command line, the wire and the panel are all made from it."""

import argparse
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, Self

from .errors import Refusal
from .notation import (
    COUNTS,
    GIGABYTES,
    MAX_TEXT_LENGTH,
    METRES,
    SECONDS,
    read_clicks,
    read_floor,
    read_formats,
    read_measure,
    read_names,
    read_quantity,
    read_region,
)

PAPERS = ("a4", "letter", "a3")
DEVICES = ("auto", "cpu", "cuda")
TEXTURES = {"1k": 1024, "2k": 2048, "4k": 4096, "8k": 8192}
REGION_HELP = "A box round what to keep: x0,y0,z0,x1,y1,z1, then any turns about x, y and z in degrees"
SCENE_SCALE_HELP = "For an svox2 checkpoint: the scene_scale that it was trained with"
FORMATS = ("obj", "ply", "stl", "usdz", "png", "height", "colmap", "undistorted")


def _setting(default: Any, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"help": help, **details})


def _as_meant(setting: Field[Any], value: Any) -> Any:
    """From a text as people type it: a keyword in any letter case, or a number with its unit."""
    if not isinstance(value, str) or len(value) > MAX_TEXT_LENGTH:
        return value
    details = setting.metadata
    kind = type(setting.default)
    if kind in (int, float):
        return read_quantity(value, setting.name, details.get("units", COUNTS if kind is int else {}), kind is int)
    keyword = value.strip().lower()
    return keyword if keyword in (*details.get("choices", ()), *details.get("path_unless", ())) else value


class BaseSettings:
    """A dataclass whose fields state their own types, choices and limits."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _as_meant(setting, getattr(self, setting.name))
            object.__setattr__(self, setting.name, value)
            kind = type(setting.default)
            int_for_float = kind is float and type(value) is int
            if type(value) is not kind and not int_for_float:
                raise Refusal(f"The setting {setting.name} must be of type {kind.__name__}, and {value!r} is not.")
            if kind is str and (len(value) > MAX_TEXT_LENGTH or "\0" in value):
                raise Refusal(f"The setting {setting.name} must be a text of at most {MAX_TEXT_LENGTH:,} characters.")
            choices = setting.metadata.get("choices")
            if choices and value not in choices:
                raise Refusal(f"The setting {setting.name} must be one of {', '.join(choices)}, not {value!r}.")
            if limits := setting.metadata.get("limits"):
                low, high = limits
                if not low <= value <= high:
                    raise Refusal(f"The setting {setting.name} must be from {low:,} to {high:,}, not {value}.")

    @classmethod
    def paths_among(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the values that name a file or a folder. `path_unless` lists the keywords that do not."""
        keywords = {
            setting.name: setting.metadata["path_unless"]
            for setting in fields(cls)
            if "path_unless" in setting.metadata
        }
        return {
            name: value
            for name, value in values.items()
            if name in keywords and str(value).strip().lower() not in ("", *keywords[name])
        }

    @property
    def paths(self) -> dict[str, str]:
        return self.paths_among(vars(self))

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser, defaults: bool = True) -> None:
        """Without `defaults`, an option that is not given leaves no attribute."""
        for setting in fields(cls):
            option = "--" + setting.name.replace("_", "-")
            details = setting.metadata
            default = setting.default if defaults else argparse.SUPPRESS
            if setting.default is False:
                parser.add_argument(option, action="store_true", default=default, help=details["help"])
            elif setting.default is True:
                parser.add_argument(
                    option, action=argparse.BooleanOptionalAction, default=default, help=details["help"]
                )
            else:
                help = details["help"]
                if setting.default != "":
                    help += f" (default: {setting.default})"
                convert = str.lower if "choices" in details else str
                parser.add_argument(option, type=convert, default=default, choices=details.get("choices"), help=help)

    @classmethod
    def taken_from(cls, source: object) -> Self:
        """From anything that has an attribute for each field."""
        return cls(**{setting.name: getattr(source, setting.name) for setting in fields(cls)})


@dataclass(frozen=True)
class Settings(BaseSettings):
    quality: str = _setting("standard", "How much time goes into detail", choices=("draft", "standard", "high"))
    device: str = _setting("auto", "Where to train; auto takes CUDA where it works", choices=DEVICES)
    triangles: int = _setting(20_000, "The most triangles that the textured mesh may have", limits=(100, 500_000))
    texture: str = _setting(
        "auto", "The side of each map; auto follows the photos' pixels", choices=("auto", *TEXTURES)
    )
    lods: int = _setting(0, "Lighter levels of detail, each with half the triangles of the last", limits=(0, 6))
    collision: bool = _setting(False, "Also make a convex collision mesh")
    normals: str = _setting(
        "opengl", "Which way green points in the exported normal map", choices=("opengl", "directx")
    )
    delight: bool = _setting(True, "Take the capture's light out of the base colour, and find roughness and metal")
    retopology: str = _setting(
        "", "A mesh in the job's frame, to bake onto as it is. It is unwrapped if it has no UVs", path_unless=()
    )
    formats: str = _setting("", f"More to write, parted by commas: {', '.join(FORMATS)}")
    masks: str = _setting(
        "auto",
        "auto (the capture's own, or the model's), none, or a folder of masks",
        path_unless=("auto", "none"),
    )
    region: str = _setting("", REGION_HELP)
    keep: str = _setting("prop", "prop, or all that is in the region: a group, or the ground", choices=("prop", "all"))
    floor: str = _setting("", "Where the prop stands: x,y,z for the origin, for the way up, and if wished for X")
    size: float = _setting(
        0.0, "A known length in metres, for real scale; 0 gives none", limits=(0, 100_000), units=METRES
    )
    size_of: str = _setting("longest", "What the size is of: longest, height, 'x,y,z x,y,z' or 'PHOTO x,y x,y'")
    holdout: int = _setting(0, "Keep back every Nth photo to judge the result; 0 keeps none", limits=(0, 10_000))
    seconds: float = _setting(
        0.0, "Time to spend on training; 0 leaves it to the quality", limits=(0, 86_400), units=SECONDS
    )
    scene: str = _setting(
        "auto", "The kind of scene; auto chooses from the cameras", choices=("auto", "bounded", "360", "forward")
    )
    memory: float = _setting(
        0.0,
        "Gigabytes that the field and the prop may use; 0 takes most of what is free",
        limits=(0, 4096),
        units=GIGABYTES,
    )
    pick: str = _setting("", "Things that are part of the prop, each as a pixel of a photo: 'PHOTO x,y; PHOTO x,y'")
    drop: str = _setting("", "Things that are not part of the prop, written as for pick")
    skip: str = _setting("", "Photos to leave out, by their names, parted by commas")
    largest_group: bool = _setting(False, "Go on with the largest group of photos, even if it is under half of them")
    topology: str = _setting(
        "triangles", "The faces of the mesh; a quad counts as two triangles", choices=("triangles", "quads")
    )
    edited: str = _setting(
        "", "The prop as you have edited it, in the job's frame, to be closed, unwrapped and baked", path_unless=()
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holdout == 1:
            raise Refusal("A holdout of 1 would keep back every photo. Use 2 or more, or 0 for none.")
        if self.edited.strip() and self.retopology.strip():
            raise Refusal("The settings edited and retopology each name the prop's mesh. Give one of them.")
        if unknown := self.extra_formats.difference(FORMATS):
            raise Refusal(f"The setting formats takes {', '.join(FORMATS)}, and not {min(unknown)}.")
        if self.size_of != "longest" and not self.size:
            raise Refusal("The setting size_of says what was measured. Give its length as the size, in metres.")
        # Each parser refuses a text that is malformed.
        read_region(self.region)
        read_floor(self.floor)
        read_measure(self.size_of)
        read_clicks(self.pick, "pick")
        read_clicks(self.drop, "drop")

    @property
    def skipped(self) -> list[str]:
        return read_names(self.skip)

    @property
    def extra_formats(self) -> set[str]:
        """The formats to write besides the usual files."""
        return read_formats(self.formats)


@dataclass(frozen=True)
class RenderSettings(BaseSettings):
    views: str = _setting(
        "held-out",
        "held-out, orbit, spiral, or a transforms.json file of cameras",
        path_unless=("held-out", "orbit", "spiral"),
    )
    frames: int = _setting(60, "Pictures on an orbit or a spiral", limits=(1, 10_000))
    depth: bool = _setting(False, "Also write each view's depth, as a float TIFF")
    alpha: bool = _setting(False, "Also write each view's alpha, as a grey PNG")
    foreground: bool = _setting(False, "Leave a 360° scene's background out")
    scene_scale: float = _setting(2 / 3, SCENE_SCALE_HELP, limits=(1e-9, 1e9))
    device: str = _setting("auto", "Where to render", choices=DEVICES)


@dataclass(frozen=True)
class UndistortSettings(BaseSettings):
    """It has none."""


@dataclass(frozen=True)
class MeshSettings(BaseSettings):
    triangles: int = _setting(0, "The most triangles that the mesh may have; 0 keeps them all", limits=(0, 100_000_000))
    region: str = _setting("", REGION_HELP)
    scene_scale: float = _setting(RenderSettings.scene_scale, SCENE_SCALE_HELP, limits=(1e-9, 1e9))
    device: str = _setting("auto", "Where to render depth", choices=DEVICES)


@dataclass(frozen=True)
class EvaluateSettings(BaseSettings):
    reference: str = _setting("", "A mesh or a cloud to measure the job's mesh against", path_unless=())
    mesh: str = _setting("surface.ply", "Which of the job's meshes to measure", choices=("surface.ply", "prop.glb"))
    aligned: bool = _setting(False, "The reference is in the job's frame already, so measure it where it stands")
    device: str = _setting("auto", "Where to render", choices=DEVICES)
    capture: str = _setting("", "Where the job's photos are now, if they or the job have been moved", path_unless=())


@dataclass(frozen=True)
class CutoutSettings(BaseSettings):
    masks: str = _setting("", "A label image, or a folder with a mask for each thing", path_unless=())
    vertices: str = _setting(
        "", "A .npy or OpenCV map of XYZ, a depth image, or a job folder. Without one, cards are flat", path_unless=()
    )
    lens: str = _setting("", "For a depth image: fx,fy,cx,cy in pixels, or one focal length")
    depth_scale: float = _setting(
        0.0, "The length of one unit of the map; 0 takes integers for millimetres", limits=(0, 1e6)
    )
    photo: str = _setting("", "For a job folder: the photo to look through, if not the image's namesake")
    outline_step: int = _setting(10, "Pixels between the vertices on an outline", limits=(1, 1000))
    grid_step: int = _setting(10, "Pixels between the vertices inside", limits=(1, 1000))
    least_depth: float = _setting(0.1, "Depth under this counts as missing", limits=(0, 1e6))
    background: bool = _setting(False, "Also mesh what no mask covers")
    device: str = _setting("auto", "Where to render a job's depth", choices=DEVICES)
    pick: str = _setting("", "In place of masks, a pixel on each thing: 'x,y; x,y'")
