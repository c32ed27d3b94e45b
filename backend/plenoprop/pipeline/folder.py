"""The stage results that a job folder keeps."""

import json
import zipfile
from typing import Any

import numpy as np

from ..geometry import Array
from ..protocol.folder import Folder
from ..protocol.storage import replacing


class JobFolder(Folder):
    def store(self, stage: str, key: str, arrays: dict[str, Array], facts: dict[str, Any]) -> None:
        entries: dict[str, Any] = {"key": key, "facts": json.dumps(facts), **arrays}
        with replacing(self.cache / f"{stage}.npz") as stream:
            np.savez(stream, allow_pickle=False, **entries)

    def discard(self, stage: str) -> None:
        (self.cache / f"{stage}.npz").unlink(missing_ok=True)

    def recall(self, stage: str, key: str | None = None) -> tuple[dict[str, Array], dict[str, Any]] | None:
        """A stage's arrays and facts, if they are whole and were made from the inputs that `key` stands for."""
        try:
            with (self.cache / f"{stage}.npz").open("rb") as stream, np.load(stream) as stored:
                return (dict(stored), json.loads(str(stored["facts"]))) if key in (None, stored["key"]) else None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None
