"""A job's account of itself, and the writing of its public files."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..capture.model import Capture
from ..capture.preparing import clear_unused
from ..geometry import Array, transform
from ..jobfolder import files, places
from ..jobfolder.cache import StageCache
from ..jobfolder.folder import JobFolder
from ..jobfolder.origin import Origin, stored_path
from ..jobfolder.publishing import portable_report, publish_refusal, publishing
from ..jobfolder.result import as_facts
from ..jobfolder.storage import digest
from ..poses.verdict import Verdict
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Caution, Event, Listener, Topic
from ..protocol.settings import Settings
from ..report.page import Gallery, write_page
from . import export
from .stages import Stages
from .surveying import Posed
from .typed import published_frame

NAMED_AT_MOST = 8


def describe_losses(left_out: dict[str, str]) -> list[str]:
    lines = [f"{name} was left out: {reason}." for name, reason in left_out.items()]
    if len(lines) > NAMED_AT_MOST:
        lines[NAMED_AT_MOST - 1 :] = [f"{len(lines) - NAMED_AT_MOST + 1} more were left out; the report names them."]
    return lines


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


class Account:
    def __init__(self, goal: str, capture: Path, folder: JobFolder, settings: Settings, listener: Listener) -> None:
        self.goal = goal
        self.folder = folder
        self.settings = settings
        self.listener = listener
        self.given = Capture(capture, [])  # until it has been read
        self.stages = Stages(StageCache(folder, settings.memory), self.listen)
        self.meter = Meter(self.listen)
        self.cautions: list[Caution] = []
        self.report: dict[str, Any] = {"verdict": "", "summary": "", "advice": [], "rejected_photos": {}}
        self.report |= {"goal": goal, "name": files.prop_name(capture), "capture": str(capture)}
        self.report["settings"] = asdict(settings)

    def inputs(self) -> list[Path]:
        return [*self.given.folders(), *map(Path, self.settings.paths.values())]

    def listen(self, event: Event) -> None:
        if isinstance(event, Caution):
            self.cautions.append(event)
        self.listener(event)

    def give_verdict(self, verdict: Verdict) -> None:
        coverage = asdict(verdict)
        self.report |= {"rejected_photos": coverage.pop("left_out"), "advice": coverage.pop("advice")}
        self.report |= {"summary": verdict.summary(), "coverage": coverage}
        self.meter.note(verdict.summary())
        for loss in describe_losses(verdict.left_out):
            self.meter.caution(Topic.PHOTO_LEFT_OUT, loss)
        for advice in verdict.advice:
            self.meter.note(advice)

    def shared_frame(self, posed: Posed) -> Array | None:
        """Newer cameras stand round the result that outlasts them, unless they were asked to stand otherwise."""
        further = self.folder.beyond(self.goal)
        if further and further[0].is_placed_as(self.report["settings"]):
            return published_frame(self.folder, posed)
        return None

    def publish(
        self,
        posed: Posed,
        world_from_solve: Array,
        illustrate: Callable[[], Gallery] = Gallery,
        deliver: Callable[[Path], dict[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """`deliver` writes the prop, and returns facts about it."""
        solve, held_out = posed.solve, posed.held_out
        report = self.report | {"stages": self.stages.facts(), "solve_key": posed.key}
        if amended := self.folder.covering(self.goal, report):
            world_from_solve = np.array(amended.report["world_from_solve"])
            earlier = amended.report["stages"].get("field", {}).get("held_out", [])
            held_out = {name for name in solve.cameras if places.anonymous_name(name) in earlier}
        elif (shared := self.shared_frame(posed)) is not None:
            world_from_solve = shared

        def write_illustrated(path: Path, report: dict[str, Any]) -> None:
            began = time.monotonic()
            write_page(path, report, illustrate())
            report["page_seconds"] = round(time.monotonic() - began, 2)

        with publishing(self.folder, self.goal, amended) as publication:
            staging, home = publication.staging, publication.home
            export.write_cameras(staging / files.CAMERAS, home, posed.capture, solve, held_out, world_from_solve)
            export.write_cloud(staging / files.POINTS, transform(world_from_solve, solve.points), solve.colours)
            if "colmap" in self.settings.extras:
                root = export.write_colmap(staging / files.EXTRAS / "colmap", posed.capture, solve, world_from_solve)
                report["colmap_image_path"] = places.portable(root, home)
            if "undistorted" in self.settings.extras:
                export.write_undistorted(staging / files.EXTRAS / "undistorted", posed.capture, solve)
            if deliver:
                report |= deliver(staging)
            report |= as_facts(self.cautions) | {"world_from_solve": world_from_solve.tolist()}
            origin = origin_of(self.given, posed, held_out, self.folder.path)
            report = publication.finish(
                report, origin, self.inputs(), self.stages.files(), self.listener, write_illustrated
            )
        if not publication.outlasting:
            clear_unused(posed.capture, self.folder.cache)
        if "colmap_image_path" in report:  # a caller's working folder is not the report's
            report["colmap_image_path"] = str(places.resolved(report["colmap_image_path"], home))
        return report

    def own_up(self, error: Exception) -> None:
        """Report a job that did not finish."""
        report = self.report | {"verdict": "refused" if isinstance(error, Refusal) else "failed", "reason": str(error)}
        report |= as_facts(self.cautions) | {"stages": self.stages.facts(), "files": [files.PAGE, files.REPORT]}
        report = portable_report(report, self.folder.path, self.inputs())
        publish_refusal(self.folder, report, lambda path: write_page(path, report, Gallery()))
