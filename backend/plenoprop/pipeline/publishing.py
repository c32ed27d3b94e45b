"""The end of a job: its public files and its report, or the report of why it did not finish."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..capture.model import Capture, unique_labels
from ..capture.preparing import clear_unused
from ..export.cameras import posed_photos, write_cameras, write_colmap, write_undistorted
from ..export.clouds import write_cloud
from ..geometry import Array, transform
from ..jobfolder import files, places
from ..jobfolder.cache import open_stage
from ..jobfolder.origin import Origin, stored_path
from ..jobfolder.publishing import Publication, portable_report, publish_refusal, publishing
from ..jobfolder.storage import digest
from ..poses.checks import Unposed
from ..progress import Meter
from ..protocol.errors import Refusal
from ..report.page import Gallery, contact_sheet, write_page
from ..segment.mask_files import with_made_masks
from .job import Job, Report
from .records import unpack_cameras
from .sparse_stages import Posed
from .user_frame import published_frame


def origin_of(given: Capture, posed: Posed, held_out: set[str], job: Path) -> Origin:
    digests: dict[str, str | None] = {photo.name: photo.digest for photo in given.photos}
    digests |= {video.path.relative_to(given.path).as_posix(): video.digest for video in given.videos}
    origin = Origin.of(job, given.path, given.folders(), digests)
    for photo in (photo for photo in posed.capture.photos if photo.name in held_out):
        origin.held_out[places.anonymous_name(photo.name)] = {
            "photo": stored_path(photo.path, given.path, job),
            "photo_digest": photo.digest,
            "mask": photo.mask and stored_path(photo.mask, given.path, job),
            "mask_digest": photo.mask and digest(photo.mask),
        }
    return origin


def shared_frame(job: Job, posed: Posed) -> Array | None:
    """Newer cameras stand round the result that outlasts them, unless they were asked to stand otherwise."""
    further = job.folder.beyond(job.goal)
    if further and further[0].is_placed_as(job.findings["settings"]):
        return published_frame(job.folder, posed)
    return None


def write_sparse_files(
    job: Job, publication: Publication, posed: Posed, held_out: set[str], world_from_solve: Array
) -> None:
    staging = publication.staging
    solve = posed.solve
    write_cameras(staging / files.CAMERAS, publication.home, posed.capture, solve, held_out, world_from_solve)
    write_cloud(staging / files.POINTS, transform(world_from_solve, solve.points), solve.colours)
    if "colmap" in job.settings.extra_formats:
        root = write_colmap(staging / files.EXTRAS / "colmap", posed.capture, solve, world_from_solve)
        job.findings["colmap_image_path"] = places.portable(root, publication.home)
    if "undistorted" in job.settings.extra_formats:
        labels = unique_labels([photo.name for photo in posed_photos(posed.capture, solve)])
        write_undistorted(staging / files.EXTRAS / "undistorted", posed.capture, solve, labels, Meter())


def publish(
    job: Job,
    posed: Posed,
    world_from_solve: Array,
    illustrate: Callable[[], Gallery] = Gallery,
    write_prop: Callable[[Path], Report] | None = None,
) -> Report:
    """`write_prop` returns facts about the prop."""
    job.findings["solve_key"] = posed.key
    held_out = posed.held_out
    if amended := job.folder.covering(job.goal, job.report()):
        world_from_solve = np.array(amended.report["world_from_solve"])
        earlier = amended.report["stages"].get("field", {}).get("held_out", [])
        held_out = {name for name in posed.solve.cameras if places.anonymous_name(name) in earlier}
        if made := amended.report["stages"].get("segment", {}).get("set"):
            masks = job.folder.cache / files.MASKS / made
            posed = replace(posed, capture=with_made_masks(posed.capture, masks, Meter()))
        if detail := open_stage(amended, "detail"):
            posed = posed.with_cameras(unpack_cameras(detail.arrays))
    elif (shared := shared_frame(job, posed)) is not None:
        world_from_solve = shared

    def write_illustrated(path: Path, report: Report) -> None:
        began = time.monotonic()
        write_page(path, report, illustrate())
        report["page_seconds"] = round(time.monotonic() - began, 2)

    with publishing(job.folder, job.goal, amended) as publication:
        write_sparse_files(job, publication, posed, held_out, world_from_solve)
        if write_prop:
            job.findings |= write_prop(publication.staging)
        job.findings["world_from_solve"] = world_from_solve.tolist()
        origin = origin_of(job.capture, posed, held_out, job.folder.path)
        report = publication.finish(
            job.report(), origin, job.inputs(), job.stages.files(), job.listener, write_illustrated
        )
    if not publication.outlasting:
        clear_unused(posed.capture, job.folder.cache)
    if "colmap_image_path" in report:  # a caller's working folder is not the report's
        report["colmap_image_path"] = str(places.resolved(report["colmap_image_path"], publication.home))
    return report


def publish_failure(job: Job, error: Exception) -> None:
    report = job.report() | {
        "verdict": "refused" if isinstance(error, Refusal) else "failed",
        "reason": str(error),
        "files": [files.PAGE, files.REPORT],
    }
    report["unfinished_stages"] = job.stages.unfinished()
    gallery = Gallery()
    if isinstance(error, Unposed):
        report["groups"] = {title: [photo.name for photo in photos] for title, photos in error.groups.items()}
        gallery.groups = {title: contact_sheet(photos) for title, photos in error.groups.items()}
    report = portable_report(report, job.folder.path, job.inputs())
    publish_refusal(job.folder, report, lambda path: write_page(path, report, gallery))
