"""What a server keeps for its remote clients: their files by digest, and a space for each of their outputs.

A space holds one job's inputs, its job folder, and the results to download.
"""

import shutil
import time
from pathlib import Path

from ..jobfolder.files import CAMERAS, JOB_FORMAT, RESULTS, UPLOADS
from ..jobfolder.storage import key_of
from ..protocol.errors import Refusal
from ..protocol.messages import DIGEST_PATTERN, MAX_FILE_BYTES, PIECE_BYTES, Message, read_entry, read_listing
from ..protocol.transfer import checksum

SPACE_PATTERN = "[0-9a-f]{32}"
KEPT_DAYS = 7
FILE_OVERHEAD_BYTES = 1 << 16  # that any file counts for against the quota, besides its size


class Store:
    def __init__(self, path: Path, quota: float) -> None:
        self.path = path
        self.quota = quota  # bytes of uploads, for each user
        self.used_bytes: dict[str, int] = {}

    def user_folder(self, user: str) -> Path:
        return self.path / key_of(user)[:32]

    def space(self, user: str, message: Message, key: str = "space") -> Path:
        return self.user_folder(user) / read_entry(message, key, str, SPACE_PATTERN)

    def put(self, user: str, message: Message, piece: bytes) -> Message:
        """A job checks each whole file against its digest before it uses it."""
        size = read_entry(message, "size", int)
        uploads = self.user_folder(user) / UPLOADS
        target = uploads / read_entry(message, "digest", str, DIGEST_PATTERN)
        if target.exists():
            target.touch()
            return {"whole": True}
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        uploads.mkdir(parents=True, exist_ok=True)
        if user not in self.used_bytes:
            self.used_bytes[user] = sum(file.stat().st_size + FILE_OVERHEAD_BYTES for file in uploads.iterdir())

        partial = target.with_suffix(".partial")
        if partial.exists():
            received = partial.stat().st_size
            overhead = 0
        else:
            received = 0
            overhead = FILE_OVERHEAD_BYTES
        missing = size - received
        if size > MAX_FILE_BYTES or self.used_bytes[user] + overhead + missing > self.quota:
            raise Refusal(
                f"The server takes files of {MAX_FILE_BYTES >> 30} GiB, and keeps {self.quota / 1e9:g} GB for each "
                f"client for {KEPT_DAYS} days. This upload is past that."
            )

        is_next_piece = (
            read_entry(message, "offset", int) == received
            and message.get("checksum") == checksum(piece)
            and len(piece) <= missing
        )
        with partial.open("ab") as stream:
            written = stream.write(piece) if is_next_piece else 0
        self.used_bytes[user] += written + overhead
        received += written
        if received >= size:
            partial.replace(target)
        return {"whole": received >= size, "offset": received}

    def results(self, user: str, message: Message) -> tuple[Message, bytes]:
        """`replaces`: whether they are a whole result, and not just the report of a refusal."""
        listing_file = self.space(user, message) / RESULTS
        listing = listing_file.read_bytes() if listing_file.exists() else b"{}"
        return {"replaces": CAMERAS in read_listing(listing), "job_format": JOB_FORMAT}, listing

    def get(self, user: str, message: Message) -> tuple[Message, bytes]:
        name = read_entry(message, "name", str)
        offset = read_entry(message, "offset", int)
        _, listing = self.results(user, message)
        if name not in read_listing(listing):
            raise Refusal("That is not a result of one of your jobs.")
        with (self.space(user, message) / "results" / name).open("rb") as stream:
            stream.seek(min(offset, MAX_FILE_BYTES))
            piece = stream.read(PIECE_BYTES)
        return {"checksum": checksum(piece)}, piece

    def evict_unused(self) -> None:
        """Remove what has not been used for a while. No job may be running."""
        cutoff = time.time() - KEPT_DAYS * 86_400
        uploads = list(self.path.glob(f"*/{UPLOADS}/*"))
        spaces = list(self.path.glob("*/" + "[0-9a-f]" * 32))
        for path in uploads + spaces:
            if path.stat().st_mtime >= cutoff:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        self.used_bytes.clear()
