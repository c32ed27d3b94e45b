"""Files that a command writes outside a job's result: renderings, meshes, cut-outs and exports.

Their digests are kept in a ledger of the user's, so that nothing hidden lies among them. Without it, a file that is
in the way counts as the user's.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from ..protocol.errors import Refusal
from ..protocol.events import Listener
from .guard import Guard, make_writable
from .ownership import aside, content_of, kept_caution
from .storage import digest, flush_to_disk, key_of, partial_file, read_json, write_json


class Outputs:
    def __init__(self, inputs: Iterable[Path], ledger: Path, listener: Listener) -> None:
        self.guard = Guard(inputs)
        self.ledger = ledger
        self.listener = listener
        self.digests: dict[Path, dict[str, str]] = {}  # by folder, and then by name
        self.kept: dict[str, str] = {}

    def prepare(self, target: Path, folder: bool = False) -> None:
        """Of a file, or of a folder for files. Call it before the work too, so that a refusal comes at once."""
        self.guard.check(target)
        if not folder and target.is_dir():
            raise Refusal(f"{target} is a folder. Choose another name.")
        make_writable(target if folder else target.parent)

    def page_of(self, folder: Path) -> Path:
        return self.ledger / f"{key_of(str(folder.resolve()))[:32]}.json"

    @contextmanager
    def writing(self, target: Path) -> Iterator[Path]:
        """Yields a file to write, beside the target, which takes the target's name once it is whole."""
        self.prepare(target)
        with partial_file(target) as partial:
            yield partial
            self.replace(flush_to_disk(partial), target)

    def replace(self, partial: Path, target: Path) -> None:
        if target.parent not in self.digests:
            self.digests[target.parent] = read_json(self.page_of(target.parent))
        written = self.digests[target.parent]
        new = digest(partial)
        if content_of(target) not in (None, new, written.get(target.name)):
            self.kept[target.name] = target.rename(aside(target)).name
        partial.replace(target)
        written[target.name] = new

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for folder, written in self.digests.items():
            with suppress(OSError):  # the next run then keeps these files
                self.ledger.mkdir(parents=True, exist_ok=True)
                write_json(self.page_of(folder), written)
        if self.kept:
            self.listener(kept_caution(self.kept))
