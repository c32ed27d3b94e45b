"""What a server keeps for its remote clients: their files by digest, and a job folder for each of their outputs."""

import shutil
import time
from pathlib import Path

from ..jobfolder.files import CAMERAS, JOB_FORMAT, RESULTS, UPLOADS
from ..jobfolder.storage import key_of
from ..protocol.errors import Refusal
from ..protocol.messages import LARGEST_FILE, PIECE, Message, entry, read_listing
from ..protocol.transfer import checksum

DIGEST, SPACE = "[0-9a-f]{64}", "[0-9a-f]{32}"
KEPT_DAYS = 7
LEAST_CHARGE = 1 << 16  # bytes that any file counts for


class Store:
    def __init__(self, path: Path, quota: float) -> None:
        self.path, self.quota = path, quota
        self.used: dict[str, int] = {}

    def home(self, user: str) -> Path:
        return self.path / key_of(user)[:32]

    def space(self, user: str, message: Message, name: str = "space") -> Path:
        return self.home(user) / entry(message, name, str, SPACE)

    def put(self, user: str, message: Message, piece: bytes) -> Message:
        """A job checks each whole file against its digest before it uses it."""
        size, uploads = entry(message, "size", int), self.home(user) / UPLOADS
        whole = uploads / entry(message, "digest", str, DIGEST)
        if whole.exists():
            whole.touch()
            return {"whole": True}
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        uploads.mkdir(parents=True, exist_ok=True)
        if user not in self.used:
            self.used[user] = sum(file.stat().st_size + LEAST_CHARGE for file in uploads.iterdir())
        partial = whole.with_suffix(".partial")
        held, charge = (partial.stat().st_size, 0) if partial.exists() else (0, LEAST_CHARGE)
        if size > LARGEST_FILE or self.used[user] + charge + size - held > self.quota:
            raise Refusal(
                f"The server takes files of {LARGEST_FILE >> 30} GiB, and keeps {self.quota / 1e9:g} GB for each "
                f"client for {KEPT_DAYS} days. This upload is past that."
            )
        fits = (
            entry(message, "offset", int) == held
            and message.get("checksum") == checksum(piece)
            and len(piece) <= size - held
        )
        with partial.open("ab") as stream:
            written = stream.write(piece) if fits else 0
        self.used[user] += written + charge
        if held + written >= size:
            partial.replace(whole)
        return {"whole": held + written >= size, "offset": held + written}

    def results(self, user: str, message: Message) -> tuple[Message, bytes]:
        """`replaces`: whether they are a whole result, and not just the report of a refusal."""
        space = self.space(user, message)
        data = (space / RESULTS).read_bytes() if (space / RESULTS).exists() else b"{}"
        return {"replaces": CAMERAS in read_listing(data), "job_format": JOB_FORMAT}, data

    def get(self, user: str, message: Message) -> tuple[Message, bytes]:
        name, offset = entry(message, "name", str), entry(message, "offset", int)
        if name not in read_listing(self.results(user, message)[1]):
            raise Refusal("That is not a result of one of your jobs.")
        with (self.space(user, message) / "results" / name).open("rb") as stream:
            stream.seek(min(offset, LARGEST_FILE))
            piece = stream.read(PIECE)
        return {"checksum": checksum(piece)}, piece

    def sweep(self) -> None:
        """Remove what has not been used for a while. No job may be running."""
        limit = time.time() - KEPT_DAYS * 86_400
        for path in (*self.path.glob(f"*/{UPLOADS}/*"), *self.path.glob(f"*/{'[0-9a-f]' * 32}")):
            if path.stat().st_mtime < limit:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.used.clear()
