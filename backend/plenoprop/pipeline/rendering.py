"""Pictures of a job's field."""

from pathlib import Path

import numpy as np
from PIL import Image

from ..capture.model import unique_labels
from ..field.checkpoint import unpack_field
from ..field.orbit import orbit
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from .folder import JobFolder, make_output, replacing
from .records import unpack_cameras
from .stages import choose_device


def render_job(job: JobFolder, target: Path, views: str, device_name: str, listener: Listener) -> list[Path]:
    description = job.description()
    record = description and job.recall("field")
    if not description or not record:
        raise Refusal(f"{job.path} holds no trained field. Give the output folder of `plenoprop train` or `reconstruct`.")
    arrays, facts = record
    posed = unpack_cameras(arrays)
    if views == "orbit":
        path = orbit(list(posed.values()), arrays["field_from_solve"])
        cameras = {f"orbit_{number:03}": camera for number, camera in enumerate(path)}
    else:
        cameras = {label: posed[name] for name, label in unique_labels(facts["held_out"]).items()}
    if not cameras:
        raise Refusal(f"No photo was held out of {job.path}. Train it with --holdout 8, or render the orbit.")
    make_output(target, [Path(folder) for folder in description["inputs"]])
    field, written = unpack_field(choose_device(device_name, listener), arrays), []
    for label, camera in Meter(listener, "render").track(cameras.items(), len(cameras)):
        written.append(target / f"{label}.png")
        with replacing(written[-1]) as stream:
            Image.fromarray((field.picture(camera) * 255).round().astype(np.uint8)).save(stream, "PNG", compress_level=2)
    return written
