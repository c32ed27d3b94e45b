"""The `cutout` job: one picture, or a numbered sequence of them."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ..capture.model import unique_labels
from ..capture.photos import SUFFIXES, Photo, decode
from ..cutout.inputs import list_inputs, numbered_frames, read_map, read_masks, read_photo
from ..cutout.sheets import make_cutouts
from ..cutout.writing import MESH_SUFFIXES, companions, write_sheets
from ..geometry import GLTF_FROM_WORLD, OPENGL_FROM_OPENCV, Array, transform
from ..jobfolder.folder import JobFolder, find_result
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener, Topic
from ..protocol.notation import read_clicks
from ..protocol.settings import CutoutSettings
from ..segment.weights import find_weights
from .targets import open_outputs

Lift = Callable[[Photo, int | None], tuple[Array | None, Array]]  # a frame's vertex map, and `file_from_map`


def frame_of(frames: dict[int, Path], number: int | None, kind: str) -> Path:
    if number not in frames:
        raise Refusal(f"Frame {number} has no {kind}. Number one like it.")
    return frames[number]


def lift_by_field(job: Path, settings: CutoutSettings, listener: Listener) -> Lift:
    """The sheets then stand in the job's world."""
    from .sources import open_source

    source = open_source(job, settings.device, 1, listener)
    names = {label.casefold(): name for name, label in unique_labels(list(source.cameras)).items()}
    names |= {key.casefold(): name for name in source.cameras for key in (name, Path(name).name)}

    @lru_cache(1)
    def render(name: str, size: tuple[int, int]) -> tuple[Array, Array]:
        camera = source.cameras[name].resized(*size)
        lens = source.cameras[name].lens
        if abs(np.log(size[0] / size[1] * lens.height / lens.width)) > 0.02:
            raise Refusal(f"The image is {size[0]}x{size[1]} and {name} is {lens.width}x{lens.height}. Do not crop it.")
        world_from_camera = camera.moved(source.world_from_solve).pose
        world_from_field = source.world_from_solve @ np.linalg.inv(source.field.field_from_solve)
        points = transform(np.linalg.inv(world_from_camera) @ world_from_field, source.field.hits(camera))
        return points, GLTF_FROM_WORLD @ world_from_camera

    def lift(photo: Photo, number: int | None) -> tuple[Array, Array]:
        wanted = settings.photo or photo.path.stem
        if wanted.casefold() not in names:
            raise Refusal(f"{job} has no posed photo called {wanted}. Name the one to look through as the photo.")
        return render(names[wanted.casefold()], photo.size)

    return lift


def choose_lift(settings: CutoutSettings, sequence: bool, listener: Listener) -> Lift:
    path = Path(settings.vertices).expanduser()
    if not settings.vertices:
        return lambda photo, number: (None, OPENGL_FROM_OPENCV)
    if find_result(path) or JobFolder(path).record():
        return lift_by_field(path, settings, listener)
    if path.is_dir() and not sequence:
        raise Refusal(f"{path} is a folder, and no job's. Give one vertex map for one image.")
    frames = numbered_frames(path, list_inputs(path)) if path.is_dir() else None

    def lift(photo: Photo, number: int | None) -> tuple[Array, Array]:
        points = read_map(frame_of(frames, number, "vertex map") if frames else path, photo, settings)
        depths = points[::8, ::8, 2]
        return points, np.eye(4) if (depths < 0).sum() > (depths > 0).sum() else OPENGL_FROM_OPENCV  # Y is up in files

    return lift


def choose_picker(settings: CutoutSettings, meter: Meter) -> Callable[[Photo], dict[str, Array]] | None:
    """None where masks are given."""
    pixels = [pixel for _, pixel in read_clicks(settings.pick, "pick", named=False)]
    if pixels and settings.masks:
        raise Refusal("Both masks and picks were given. Give one or the other.")
    if settings.masks:
        return None
    if not pixels:
        raise Refusal("No masks were given. Give a label image or a folder of masks, or pick a pixel on each thing.")
    weights = find_weights(meter)
    from ..cutout.picking import MODEL_SIDE, pick_masks  # these import PyTorch
    from ..pipeline.devices import choose_device
    from ..segment.model import Segmenter

    segmenter = Segmenter(weights, choose_device(settings.device, meter.listener).torch, MODEL_SIDE)
    return partial(pick_masks, segmenter, pixels=pixels)


def files_read(path: Path) -> list[Path]:
    """A file; or a folder's pictures and maps, with those of each frame's own folder. Others may go beside them."""
    entries = list_inputs(path) if path.is_dir() else [path]
    return [file for entry in entries for file in (list_inputs(entry) if entry.is_dir() else [entry]) if file.is_file()]


def cut_out(image: Path, target: Path, settings: CutoutSettings, listener: Listener) -> list[Path]:
    """Returns the mesh files. A frame's is named by its number."""
    meter = Meter(listener, "cutout")
    masks = Path(settings.masks).expanduser()
    sequence = image.is_dir()
    if target.suffix.lower() not in MESH_SUFFIXES:
        raise Refusal(f"{target} must end in {' or '.join(MESH_SUFFIXES)}.")
    pick = choose_picker(settings, meter)
    pictures = [file for file in list_inputs(image) if file.suffix.lower() in SUFFIXES] if sequence else []
    frames: dict[int | None, Path] = dict(numbered_frames(image, pictures).items()) if sequence else {None: image}
    numbered = numbered_frames(masks, list_inputs(masks)) if sequence and not pick and masks.is_dir() else None
    lift = choose_lift(settings, sequence, listener)
    written = []
    given = [image, *(Path(path).expanduser() for path in settings.paths.values())]
    outputs = open_outputs([file for path in given for file in files_read(path)], listener)
    outputs.prepare(target)

    def cut_frame(number: int | None, photo: Photo) -> Path:
        source = frame_of(numbered, number, "masks") if numbered else masks
        frame_masks, skipped = (pick(photo), {}) if pick else read_masks(source, photo)
        vertices, file_from_map = lift(photo, number)
        cutouts = make_cutouts(frame_masks, vertices, settings)
        path = target.with_stem(f"{target.stem}_{number:04}") if sequence else target
        for name, reason in (skipped | cutouts.skipped).items():
            where = f" in {photo.name}" if sequence else ""
            meter.caution(Topic.SKIPPED_INPUT, f"{name}{where} was skipped: {reason}.")
        if not cutouts.sheets:
            raise Refusal(f"No mask of {photo.name} gives a mesh{'' if cutouts.skipped else ': they are empty'}.")
        for file in (path, *companions(path)):
            outputs.prepare(file)
        write_sheets(outputs, path, cutouts.sheets, decode(photo), file_from_map)
        return path

    with outputs:
        for number, file in meter.track(frames.items(), len(frames)):
            try:
                written.append(cut_frame(number, read_photo(file)))
            except Refusal as refusal:
                if not written and number == list(frames)[-1]:
                    raise
                meter.caution(Topic.SKIPPED_INPUT, f"{file.name} was skipped. {refusal}")
    return written
