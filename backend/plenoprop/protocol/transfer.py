"""A job on a server that shares no disk: the capture goes up, and the results come down, in checksummed pieces."""

import hashlib
import json
import os
import platform
import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from . import files
from .errors import JobError, Refusal
from .events import Done, Ending, Progress
from .folder import Folder
from .messages import LARGEST_FILE, LARGEST_LISTING, MOST_FILES, PIECE, read_listing
from .settings import Settings
from .storage import key_of, write_json
from .talks import Request, Talk, follow

ROOT = "<inputs>"  # stands for the server's copy of the inputs, in what it sends back
TRIES = 3


def checksum(piece: bytes) -> str:
    return hashlib.sha256(piece).hexdigest()


def summed(path: Path) -> Talk[str]:
    total = hashlib.sha256()
    with path.open("rb") as stream:
        while piece := stream.read(4 * PIECE):
            total.update(piece)
            yield None
    return total.hexdigest()


def files_under(name: str, root: Path) -> Iterator[tuple[str, Path]]:
    if not root.exists():
        raise Refusal(f"{root} does not exist. Check the path.")
    if root.is_file():
        yield name, root
    for parent, folders, names in os.walk(root):
        folders[:] = [own for own in folders if own[0] != "." and not Path(parent, own, files.JOB).exists()]
        for path in (Path(parent, own) for own in sorted(names) if own[0] != "." and own.isprintable()):
            yield f"{name}/{path.relative_to(root).as_posix()}", path


def put(path: Path, size: int, digest: str) -> Talk[None]:
    """The server says how much it has, so a broken upload goes on from there."""
    offset, piece, stalls = 0, b"", 0
    with path.open("rb") as stream:
        while stalls <= TRIES:
            asked = {"kind": "put", "digest": digest, "size": size, "offset": offset, "checksum": checksum(piece)}
            answer, _ = yield Request(asked, piece)
            if answer["whole"]:
                return
            stalls, offset = stalls + 1 if answer["offset"] == offset else 0, answer["offset"]
            stream.seek(offset)
            piece = stream.read(min(PIECE, size - offset))
    raise JobError(f"{path} changed while it was being sent. Run the job again.")


def send_inputs(roots: dict[str, Path], scratch: Path) -> Talk[str]:
    """Returns the digest of their listing."""
    found: dict[str, Path] = {}
    for name, path in (named for root in roots.items() for named in files_under(*root)):
        found[name] = path
        if len(found) > MOST_FILES or path.stat().st_size > LARGEST_FILE:
            raise Refusal(
                f"A server takes {MOST_FILES:,} files of {LARGEST_FILE >> 30} GiB at most, and {path} is past that."
            )
        yield None
    listing = {}
    for number, (name, path) in enumerate(found.items()):
        yield Progress("upload", number / len(found), None, path.name)
        listing[name] = path.stat().st_size, (yield from summed(path))
        yield from put(path, *listing[name])
    write_json(scratch, listing)
    yield from put(scratch, scratch.stat().st_size, digest := (yield from summed(scratch)))
    yield Progress("upload", 1, None)
    return digest


def get(space: str, name: str, size: int, digest: str, target: Path) -> Talk[None]:
    """Goes on from what `target` holds already."""
    for _ in range(TRIES):
        with target.open("ab") as stream:
            while (offset := stream.tell()) < size:
                answer, piece = yield Request({"kind": "get", "space": space, "name": name, "offset": offset})
                if not piece or checksum(piece) != answer["checksum"]:
                    break
                stream.write(piece[: size - offset])
                stream.flush()
        if (yield from summed(target)) == digest:
            return
        target.unlink()
    raise JobError(f"{name} did not come down whole. Run the job again.")


def localised(text: str, roots: dict[str, Path], escape: bool = False) -> str:
    for name, path in roots.items():
        theirs, ours = (json.dumps(own)[1:-1] if escape else own for own in (f"{ROOT}/{name}", path.as_posix()))
        text = text.replace(theirs, ours)
    return text


def fetch_results(space: str, folder: Folder, roots: dict[str, Path]) -> Talk[None]:
    """Only a job's own names are accepted, and they are published as a local job's are."""
    answer, data = yield Request({"kind": "results", "space": space})
    listing, arrivals = read_listing(data[:LARGEST_LISTING]), folder.cache / "download"
    if strays := [name for name in listing if not files.is_result(name) or listing[name][0] > LARGEST_FILE]:
        raise JobError(f"The server sent {strays[0]!r}, which is no result of a job. Nothing was written.")
    arrivals.mkdir(exist_ok=True)
    for number, (name, (size, digest)) in enumerate(listing.items()):
        yield Progress("download", number / len(listing), None, name)
        yield from get(space, name, size, digest, arrivals / key_of(name, digest))
    with folder.publishing(() if answer["replaces"] else folder.owned()) as staging:
        for name, (_, digest) in listing.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            arrived = (arrivals / key_of(name, digest)).replace(staging / name)
            if name in (files.CAMERAS, files.REPORT):
                arrived.write_text(localised(arrived.read_text("utf-8"), roots, escape=True), "utf-8")
        if files.PAGE in listing and not answer["replaces"] and folder.is_finished():
            (staging / files.PAGE).replace(staging / files.REFUSAL)
            (staging / files.REPORT).unlink(missing_ok=True)
    shutil.rmtree(arrivals)
    yield Progress("download", 1, None)


def remote_job(job: str, goal: str, capture: Path, out: Path, settings: Settings, wishes: set[str]) -> Talk[Ending]:
    """The server keeps a folder for each output folder here, so the same command resumes there too."""
    capture, folder, space = capture.resolve(), Folder(out.resolve()), key_of(platform.node(), str(out.resolve()))[:32]
    given = {"capture": capture} | {role: Path(path) for role, path in settings.paths.items()}
    names = {role: f"{role}/{path.name.lstrip('.') or role}" for role, path in given.items()}
    roots = {names[role]: path for role, path in given.items()}
    if not capture.exists():
        raise Refusal(f"{capture} does not exist. Give the folder that holds the photos, or a video.")
    with folder.claim([capture]):
        listing = yield from send_inputs(roots, folder.cache / "upload.json")
        sent = asdict(settings) | {role: name for role, name in names.items() if role != "capture"}
        request = {"goal": goal, "source": names["capture"], "target": space, "listing": listing, "settings": sent}
        ending = yield from follow(job, request, wishes)
        if ending.status != 1:
            yield from fetch_results(space, folder, roots)
    done = f"Done. The files are in {out.name}."
    return replace(ending, text=done if isinstance(ending, Done) else localised(ending.text, roots))
