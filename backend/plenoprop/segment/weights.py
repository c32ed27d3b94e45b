"""The segmentation model's weights: where they are kept, and their one download."""

import os
import tempfile
from pathlib import Path
from typing import Any

import platformdirs

from ..jobfolder.storage import digest
from ..progress import Meter
from ..protocol.errors import Refusal

REPOSITORY = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
HUB_NAME = "model.safetensors"
FILE_NAME = "sam2.1-hiera-tiny.safetensors"
SHA256 = "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7"
MEGABYTES = 156
FOLDER_VARIABLE = "PLENOPROP_MODELS"


class NoModel(Refusal):
    """Its text says why, and what to do."""


def weights_path() -> Path:
    folder = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_path("plenoprop") / "models"
    return Path(folder).expanduser() / FILE_NAME


def is_whole(path: Path) -> bool:
    return path.is_file() and digest(path) == SHA256


def download(path: Path, meter: Meter) -> None:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class Progress(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            meter.advance(self.n / (MEGABYTES * 1e6))

    meter.note(f"Downloading the segmentation model, {MEGABYTES} MB. That happens once.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            hf_hub_download(
                REPOSITORY, HUB_NAME, revision=REVISION, local_dir=scratch, token=False, tqdm_class=Progress
            )
            if not is_whole(Path(scratch, HUB_NAME)):
                raise OSError("its checksum is wrong")
            Path(scratch, HUB_NAME).replace(path)
    except Exception as error:  # the hub's client raises its transport's errors too
        raise NoModel(
            f"The segmentation model could not be downloaded ({type(error).__name__}). "
            f"Go online, or set {FOLDER_VARIABLE} to a folder that holds it."
        ) from error


def find_weights(meter: Meter) -> Path:
    """They are downloaded if need be, but never into a folder that the user named."""
    path = weights_path()
    if is_whole(path):
        return path
    if os.environ.get(FOLDER_VARIABLE):
        state = "is damaged" if path.exists() else "is missing"
        raise NoModel(f"The segmentation model {state}: {FOLDER_VARIABLE} must hold {FILE_NAME}.")
    download(path, meter.part(0, 1, "downloading the model"))
    return path
