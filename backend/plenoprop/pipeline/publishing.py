"""A job's account of itself, and the writing of its public files."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..capture.preparing import clear_unused
from ..geometry import Array, transform
from ..poses.verdict import Verdict
from ..progress import Meter
from ..protocol import files
from ..protocol.errors import Refusal
from ..protocol.events import Caution, Event, Listener
from ..protocol.folder import names_in
from ..protocol.settings import Settings
from ..protocol.storage import write_json
from ..report.page import Gallery, write_page
from . import export
from .folder import JobFolder
from .stages import Stages
from .surveying import Posed

NAMED_AT_MOST = 8


def describe_losses(left_out: dict[str, str]) -> list[str]:
    lines = [f"{name} was left out: {reason}." for name, reason in left_out.items()]
    if len(lines) > NAMED_AT_MOST:
        lines[NAMED_AT_MOST - 1 :] = [f"{len(lines) - NAMED_AT_MOST + 1} more were left out; the report names them."]
    return lines


class Account:
    def __init__(self, capture: Path, folder: JobFolder, settings: Settings, listener: Listener) -> None:
        self.folder, self.settings, self.listener = folder, settings, listener
        self.stages, self.meter = Stages(folder, self.listen), Meter(self.listen)
        self.report: dict[str, Any] = {
            "verdict": "",
            "summary": "",
            "advice": [],
            "cautions": [],
            "rejected_photos": {},
        }
        self.report |= {"capture": str(capture), "settings": asdict(settings)}

    def listen(self, event: Event) -> None:
        if isinstance(event, Caution):
            self.report["cautions"].append(event.text)
        self.listener(event)

    def give_verdict(self, verdict: Verdict) -> None:
        coverage = asdict(verdict)
        self.report |= {"rejected_photos": coverage.pop("left_out"), "advice": coverage.pop("advice")}
        self.report |= {"summary": verdict.summary(), "coverage": coverage}
        self.meter.note(verdict.summary())
        for loss in describe_losses(verdict.left_out):
            self.meter.caution(loss)
        for advice in verdict.advice:
            self.meter.note(advice)

    def standing_prop(self, posed: Posed) -> dict[str, Any]:
        """The report of a prop that is in the folder already, and still fits the cameras."""
        earlier, settings = self.folder.report(posed.key), self.settings
        if files.PROP not in earlier.get("files", []):
            return {}
        moved = settings.floor and settings.floor != earlier["settings"]["floor"]
        if moved or (
            settings.size
            and (settings.size, settings.size_of) != (earlier["settings"]["size"], earlier["settings"]["size_of"])
        ):
            raise Refusal(
                f"{self.folder.path} holds a finished prop at another size or floor. Use reconstruct to move it all."
            )
        return earlier

    def publish(
        self,
        posed: Posed,
        world_from_solve: Array,
        illustrate: Callable[[], Gallery] = Gallery,
        deliver: Callable[[Path], dict[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """`deliver` writes the prop, and returns facts about it. Without it, a prop that is there keeps its frame."""
        earlier, solve, facts = {} if deliver else self.standing_prop(posed), posed.solve, self.stages.facts()
        world_from_solve, kept = np.array(earlier.get("world_from_solve", world_from_solve)), earlier.get("files", [])
        stale = "field" in facts and not facts["field"]["reused"]
        with self.folder.publishing(kept) as staging:
            export.write_cameras(
                staging / files.CAMERAS, self.folder.path, posed.capture, solve, posed.held_out, world_from_solve
            )
            export.write_cloud(staging / files.POINTS, transform(world_from_solve, solve.points), solve.colours)
            report = earlier | self.report | {"stages": earlier.get("stages", {}) | facts}
            if "colmap" in self.settings.extras:
                model = staging / files.EXTRAS / "colmap"
                report["colmap_image_path"] = str(export.write_colmap(model, posed.capture, solve, world_from_solve))
            if "undistorted" in self.settings.extras:
                export.write_undistorted(staging / files.EXTRAS / "undistorted", posed.capture, solve)
            if deliver:
                report |= deliver(staging)
            elif earlier and stale:
                self.meter.caution(
                    "The prop in this folder was made from an earlier field. Use reconstruct to renew it."
                )
            elif earlier:
                report |= {name: earlier[name] for name in ("settings", "cautions")}
            report["verdict"] = "done, with cautions" if report["cautions"] else "done"
            report |= {"solve_key": posed.key, "world_from_solve": world_from_solve.tolist()}
            report["files"] = sorted({*names_in(staging), *kept, files.PAGE, files.REPORT})
            if stale or not earlier:
                began = time.monotonic()
                write_page(staging / files.PAGE, report, illustrate())
                report["page_seconds"] = round(time.monotonic() - began, 2)
            write_json(staging / files.REPORT, report)
        clear_unused(posed.capture, self.folder.cache)
        return report

    def own_up(self, error: Exception) -> None:
        """Report a job that did not finish. An earlier result keeps its own report, and this one goes beside it."""
        report = self.report | {"verdict": "refused" if isinstance(error, Refusal) else "failed", "reason": str(error)}
        finished = self.folder.is_finished()
        report |= {"stages": self.stages.facts(), "files": [files.PAGE, files.REPORT]}
        with self.folder.publishing(self.folder.owned()) as staging:
            write_page(staging / (files.REFUSAL if finished else files.PAGE), report, Gallery())
            if not finished:
                write_json(staging / files.REPORT, report)
