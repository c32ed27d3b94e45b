"""A job on a server that shares no disk: the capture goes up, and the results come down, in checksummed pieces."""

import hashlib
import os
import platform
import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

from ..jobfolder import derived, files
from ..jobfolder.folder import JobFolder
from ..jobfolder.origin import Origin
from ..jobfolder.result import names_of
from ..jobfolder.storage import key_of, write_json
from .arrivals import RETOUCHED, localised, publish_arrivals
from .coroutines import JobCoroutine, Request, follow
from .errors import JobError, Refusal
from .events import Done, Ending, Event, Progress
from .messages import LARGEST_FILE, LARGEST_LISTING, MOST_FILES, PIECE, is_inner_name, read_listing
from .settings import Settings

TRIES = 3


def checksum(piece: bytes) -> str:
    return hashlib.sha256(piece).hexdigest()


def summed(path: Path) -> JobCoroutine[str]:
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
        for path in (Path(parent, own) for own in sorted(names) if own[0] != "."):
            yield f"{name}/{path.relative_to(root).as_posix()}", path


def put(path: Path, size: int, digest: str) -> JobCoroutine[None]:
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


def send_inputs(roots: dict[str, Path], scratch: Path) -> JobCoroutine[tuple[str, dict[str, str]]]:
    """Returns the digest of their listing, and each one's."""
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
    return digest, {name: found for name, (_, found) in listing.items()}


def get(space: str, name: str, size: int, digest: str, target: Path) -> JobCoroutine[None]:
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


def fetch_results(space: str, arrivals: Path) -> JobCoroutine[dict[str, Path]]:
    """Only a job's own names are accepted. Returns the files by those names."""
    _, data = yield Request({"kind": "results", "space": space})
    listing = read_listing(data[:LARGEST_LISTING])
    for name, (size, _) in listing.items():
        if not (is_inner_name(name) and (files.is_public(name) or files.is_derived(name))) or size > LARGEST_FILE:
            raise JobError(f"The server sent {name!r}, which is no result that fits here. Nothing was written.")
    arrivals.mkdir(exist_ok=True)
    arrived = {name: arrivals / key_of(name, digest) for name, (_, digest) in listing.items()}
    for number, (name, (size, digest)) in enumerate(listing.items()):
        yield Progress("download", number / len(listing), None, name)
        yield from get(space, name, size, digest, arrived[name])
    yield Progress("download", 1, None)
    return arrived


def remote_job(
    job: str, goal: str, capture: Path, out: Path, settings: Settings, control_flags: set[str]
) -> JobCoroutine[Ending]:
    """The server keeps a folder for each output folder here, so the same command resumes there too."""
    capture, folder = capture.resolve(), JobFolder(out.resolve())
    space = key_of(platform.node(), str(folder.path))[:32]
    given = {"capture": capture} | {role: Path(path).resolve() for role, path in settings.paths.items()}
    names = {role: f"{role}/{path.name.lstrip('.') or role}" for role, path in given.items()}
    roots = {names[role]: path for role, path in given.items()}
    if not capture.exists():
        raise Refusal(f"{capture} does not exist. Give the folder that holds the photos, or a video.")
    folders = [path for path in given.values() if path == capture or path.is_dir()]
    with folder.claim(folders):
        if (yield Request({"kind": "results", "space": space}))[0].get("job_format") != files.JOB_FORMAT:
            raise Refusal("The server writes job folders of another format. Install the same release at both ends.")
        retouched = {
            f"{RETOUCHED}/{name}": file for name, file in derived.retouched(folder.cache / files.MASKS).items()
        }
        listing, digests = yield from send_inputs(roots | retouched, folder.cache / "upload.json")
        sent = asdict(settings) | {role: name for role, name in names.items() if role != "capture"}
        request = {"goal": goal, "source": names["capture"], "target": space, "listing": listing, "settings": sent}
        ending = yield from follow(job, request, control_flags)
        if ending.status == 1:
            return replace(ending, text=localised(ending.text, roots))
        arrived = yield from fetch_results(space, folder.cache / "download")
        within = (name for name in digests if PurePosixPath(name).is_relative_to(names["capture"]))
        photos = {str(PurePosixPath(name).relative_to(names["capture"])): digests[name] for name in within}
        origin = Origin.of(folder.path, capture, folders, {**photos})
        said: list[Event] = []
        report = publish_arrivals(folder, goal, arrived, roots, origin, said.append)
        shutil.rmtree(folder.cache / "download")
    for event in said:  # noqa: UP028, since `yield from` would pass the client's answers on to the list
        yield event
    if isinstance(ending, Done) and report:
        return Done(f"Done. The files are in {out.name}.", names_of(report))
    return replace(ending, text=localised(ending.text, roots))
