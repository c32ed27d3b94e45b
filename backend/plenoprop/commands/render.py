"""Pictures and videos of a field."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from ..capture.model import unique_labels
from ..capture.transforms import read_cameras
from ..field.model import Layers
from ..field.orbit import orbit
from ..geometry import Array, Camera, scale_of
from ..jobfolder.outputs import Outputs
from ..pictures import as_bytes
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from ..protocol.settings import RenderSettings
from .sources import Source, open_source
from .targets import open_outputs

FRAME_RATE = 30


def choose_cameras(source: Source, settings: RenderSettings) -> dict[str, Camera]:
    """By the names of their files, in the solve's frame."""
    views = settings.views
    field = source.field
    if views in ("orbit", "spiral"):
        forward = bool(field.grid.space.depth)
        path = orbit(list(source.cameras.values()), field.field_from_solve, forward, settings.frames, views == "spiral")
        return {f"{views}_{number:04}": camera for number, camera in enumerate(path)}
    if views == "held-out":
        if not source.held_out:
            raise Refusal("No photo was held out of this field. Train it with --holdout 8, or choose other --views.")
        return {label: source.cameras[name] for name, label in unique_labels(source.held_out).items()}
    if not (file := Path(views).expanduser()).is_file():
        raise Refusal(
            f"The views must be held-out, orbit, spiral or a transforms.json file, and {file} does not exist."
        )
    (given, photo_folders) = read_cameras(file)
    solve_from_world = np.linalg.inv(source.world_from_solve)
    source.inputs += [file, *photo_folders]  # renderings take their photos' names
    return {label: given[name].moved(solve_from_world) for name, label in unique_labels(list(given)).items()}


def write_pictures(
    outputs: Outputs, folder: Path, label: str, layers: Layers, settings: RenderSettings, scale: float
) -> Iterator[Path]:
    """Depth and alpha have folders of their own, where no photo's name can collide with theirs."""
    pictures = {folder / f"{label}.png": as_bytes(layers.colour)}
    if settings.alpha:
        pictures[folder / "alpha" / f"{label}.png"] = as_bytes(layers.alpha)
    if settings.depth:
        pictures[folder / "depth" / f"{label}.tiff"] = (layers.depth * scale).astype(np.float32)
    for path, picture in pictures.items():
        with outputs.writing(path) as file:
            Image.fromarray(picture).save(file, compress_level=2)
        yield path


def write_video(path: Path, frames: Iterable[Array], width: int, height: int) -> None:
    with path.open("wb") as stream, av.open(stream, "w", format="mp4") as container:
        video = container.add_stream("libx264", FRAME_RATE, options={"crf": "18"})
        codec = video.codec_context
        codec.width = width - width % 2
        codec.height = height - height % 2
        codec.pix_fmt = "yuv420p"
        codec.colorspace = 5  # BT.601, as the conversion uses; players guess otherwise for large frames
        for frame in frames:
            even = np.ascontiguousarray(as_bytes(frame)[: codec.height, : codec.width])
            container.mux(video.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        container.mux(video.encode())


def render(path: Path, target: Path, settings: RenderSettings, listener: Listener) -> list[Path]:
    source = open_source(path, settings.device, settings.scene_scale, listener)
    cameras = choose_cameras(source, settings)
    field = source.field.foreground() if settings.foreground else source.field
    rendered = Meter(listener, "render").track(map(field.layers, cameras.values()), len(cameras))
    with open_outputs(source.inputs, listener) as outputs:
        outputs.prepare(target, folder=target.suffix.lower() != ".mp4")
        if target.suffix.lower() == ".mp4":
            sizes = {(camera.lens.width, camera.lens.height) for camera in cameras.values()}
            if len(sizes) > 1 or settings.depth or settings.alpha:
                raise Refusal("A video holds colour alone, at one size. Give a folder for depth, alpha or mixed sizes.")
            with outputs.writing(target) as file:
                write_video(file, (layers.colour for layers in rendered), *sizes.pop())
            return [target]
        scale = scale_of(source.world_from_solve)
        return [
            file
            for layers, label in zip(rendered, cameras, strict=True)
            for file in write_pictures(outputs, target, label, layers, settings, scale)
        ]
