"""The `markers` job: the sheet to print."""

from pathlib import Path

from ..layout.sheet import PAPERS, write_pdf
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from .targets import open_outputs


def write_markers(target: Path, paper: str, listener: Listener) -> Path:
    if target.suffix.lower() != ".pdf":
        raise Refusal(f"{target} must end in .pdf.")
    if paper.lower() not in PAPERS:
        raise Refusal(f"The paper must be one of {', '.join(PAPERS)}, not {paper!r}.")
    with open_outputs([], listener) as outputs, outputs.writing(target) as file:
        write_pdf(file, paper.lower())
    return target
