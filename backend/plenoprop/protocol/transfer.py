"""A job on a server that shares no disk: the capture goes up, and the results come down, in checksummed pieces.

Uploads are addressed by their SHA-256, and transfers both ways resume where they broke off.
"""

import hashlib
import platform
import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

from ..jobfolder import derived, files, places
from ..jobfolder.folder import JobFolder
from ..jobfolder.origin import Origin
from ..jobfolder.result import names_of
from ..jobfolder.storage import key_of, write_json
from .arrivals import RETOUCHED, localise_paths, publish_downloads
from .coroutines import JobCoroutine, Request, submit_and_follow
from .errors import JobError, Refusal
from .events import Done, Ending, Event, Progress
from .messages import MAX_FILE_BYTES, MAX_FILES, MAX_LISTING_BYTES, PIECE_BYTES, is_safe_name, read_listing
from .settings import Settings

ATTEMPTS = 3


def checksum(piece: bytes) -> str:
    return hashlib.sha256(piece).hexdigest()


def hash_file(path: Path) -> JobCoroutine[str]:
    hasher = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(4 * PIECE_BYTES):
            hasher.update(block)
            yield None
    return hasher.hexdigest()


def is_hidden(name: str) -> bool:
    return name.startswith(".")


def walk_inputs(roots: dict[str, Path]) -> Iterator[tuple[str, Path]]:
    """Each file, with its name on the server. Hidden files and job folders are left out."""
    for root_name, root in roots.items():
        if not root.exists():
            raise Refusal(f"{root} does not exist. Check the path.")
        if root.is_file():
            yield root_name, root
        for parent, folders, names in places.walk(root):
            folders[:] = [
                folder for folder in folders if not is_hidden(folder) and not Path(parent, folder, files.JOB).exists()
            ]
            for name in names:
                if not is_hidden(name):
                    path = Path(parent, name)
                    yield f"{root_name}/{path.relative_to(root).as_posix()}", path


def upload_file(path: Path, size: int, digest: str) -> JobCoroutine[None]:
    """The server says how much it has, so a broken upload goes on from there."""
    offset = 0
    piece = b""
    stalls = 0
    with path.open("rb") as stream:
        while stalls <= ATTEMPTS:
            message = {"kind": "put", "digest": digest, "size": size, "offset": offset, "checksum": checksum(piece)}
            reply, _ = yield Request(message, piece)
            if reply["whole"]:
                return
            stalls = stalls + 1 if reply["offset"] == offset else 0
            offset = reply["offset"]
            stream.seek(offset)
            piece = stream.read(min(PIECE_BYTES, size - offset))
    raise JobError(f"{path} changed while it was being sent. Run the job again.")


def upload_inputs(roots: dict[str, Path], listing_file: Path) -> JobCoroutine[tuple[str, dict[str, str]]]:
    """Returns the digest of their listing, and each one's."""
    paths: dict[str, Path] = {}
    for name, path in walk_inputs(roots):
        paths[name] = path
        if len(paths) > MAX_FILES or path.stat().st_size > MAX_FILE_BYTES:
            raise Refusal(
                f"A server takes {MAX_FILES:,} files of {MAX_FILE_BYTES >> 30} GiB at most, and {path} is past that."
            )
        yield None

    listing = {}
    for number, (name, path) in enumerate(paths.items()):
        yield Progress("upload", number / len(paths), None, path.name)
        size = path.stat().st_size
        digest = yield from hash_file(path)
        listing[name] = (size, digest)
        yield from upload_file(path, size, digest)

    write_json(listing_file, listing)
    listing_size = listing_file.stat().st_size
    listing_digest = yield from hash_file(listing_file)
    yield from upload_file(listing_file, listing_size, listing_digest)
    yield Progress("upload", 1, None)
    return listing_digest, {name: digest for name, (_, digest) in listing.items()}


def download_file(space: str, name: str, size: int, digest: str, target: Path) -> JobCoroutine[None]:
    """Goes on from what `target` holds already."""
    for _ in range(ATTEMPTS):
        with target.open("ab") as stream:
            while (offset := stream.tell()) < size:
                reply, piece = yield Request({"kind": "get", "space": space, "name": name, "offset": offset})
                if not piece or checksum(piece) != reply["checksum"]:
                    break
                stream.write(piece[: size - offset])
                stream.flush()
        received_digest = yield from hash_file(target)
        if received_digest == digest:
            return
        target.unlink()
    raise JobError(f"{name} did not come down whole. Run the job again.")


def download_results(space: str, folder: Path) -> JobCoroutine[dict[str, Path]]:
    """Only names that a job can write are accepted. Returns the files by those names."""
    _, data = yield Request({"kind": "results", "space": space})
    listing = read_listing(data[:MAX_LISTING_BYTES])
    for name, (size, _) in listing.items():
        is_result = is_safe_name(name) and (files.is_public(name) or files.is_derived(name))
        if not is_result or size > MAX_FILE_BYTES:
            raise JobError(f"The server sent {name!r}, which is no result that fits here. Nothing was written.")
    folder.mkdir(exist_ok=True)
    downloads = {name: folder / key_of(name, digest) for name, (_, digest) in listing.items()}
    for number, (name, (size, digest)) in enumerate(listing.items()):
        yield Progress("download", number / len(listing), None, name)
        yield from download_file(space, name, size, digest, downloads[name])
    yield Progress("download", 1, None)
    return downloads


def digests_under(root_name: str, digests: dict[str, str]) -> dict[str, str]:
    """Those of the files in one input, by their names within it."""
    return {
        str(PurePosixPath(name).relative_to(root_name)): digest
        for name, digest in digests.items()
        if PurePosixPath(name).is_relative_to(root_name)
    }


def remote_job(
    job: str, goal: str, capture: Path, out: Path, settings: Settings, control_flags: set[str]
) -> JobCoroutine[Ending]:
    """The server keeps a folder, or space, for each output folder here, so the same command resumes there too."""
    capture = capture.resolve()
    folder = JobFolder(out.resolve())
    space = key_of(platform.node(), str(folder.path))[:32]
    local_paths = {"capture": capture} | {role: Path(path).resolve() for role, path in settings.paths.items()}
    remote_names = {role: f"{role}/{path.name.lstrip('.') or role}" for role, path in local_paths.items()}
    roots = {remote_names[role]: path for role, path in local_paths.items()}
    if not capture.exists():
        raise Refusal(f"{capture} does not exist. Give the folder that holds the photos, or a video.")
    input_folders = [path for path in local_paths.values() if path == capture or path.is_dir()]

    with folder.claim(input_folders):
        reply, _ = yield Request({"kind": "results", "space": space})
        if reply.get("job_format") != files.JOB_FORMAT:
            raise Refusal("The server writes job folders of another format. Install the same release at both ends.")

        masks = derived.retouched(folder.cache / files.MASKS)
        mask_roots = {f"{RETOUCHED}/{name}": file for name, file in masks.items()}
        listing_digest, digests = yield from upload_inputs(roots | mask_roots, folder.cache / "upload.json")

        submission = {
            "goal": goal,
            "source": remote_names["capture"],
            "target": space,
            "listing": listing_digest,
            "settings": asdict(settings) | {role: name for role, name in remote_names.items() if role != "capture"},
        }
        ending = yield from submit_and_follow(job, submission, control_flags)
        if ending.status == 1:  # failed or cancelled, so there is nothing to download
            return replace(ending, text=localise_paths(ending.text, roots))

        downloads = yield from download_results(space, folder.cache / "download")
        photo_digests = digests_under(remote_names["capture"], digests)
        origin = Origin.of(folder.path, capture, input_folders, {**photo_digests})
        publishing_events: list[Event] = []
        report = publish_downloads(folder, goal, downloads, roots, origin, publishing_events.append)
        shutil.rmtree(folder.cache / "download")

    for event in publishing_events:  # noqa: UP028, since `yield from` would pass the client's replies on to the list
        yield event
    if isinstance(ending, Done) and report:
        return Done(f"Done. The files are in {out.name}.", names_of(report))
    return replace(ending, text=localise_paths(ending.text, roots))
