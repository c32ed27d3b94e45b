"""Where the backend's commands write their own files."""

from collections.abc import Iterable
from pathlib import Path

import platformdirs

from ..jobfolder.outputs import Outputs
from ..protocol.events import Listener


def open_outputs(inputs: Iterable[Path], listener: Listener) -> Outputs:
    return Outputs(inputs, platformdirs.user_cache_path("plenoprop") / "written", listener)
