"""What every stage of one job shares: its settings, its folder, its listener and its report so far."""

from collections import Counter
from collections.abc import Container
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..capture.model import Capture
from ..capture.preparing import SKIPPED
from ..capture.read import OUTSIDE
from ..jobfolder import files
from ..jobfolder.cache import StageCache
from ..jobfolder.folder import JobFolder
from ..jobfolder.result import as_facts
from ..poses.verdict import Verdict
from ..progress import Meter
from ..protocol.events import Caution, Event, Listener, Topic
from ..protocol.settings import Settings
from .runner import Stages

Report = dict[str, Any]
NAMED_AT_MOST = 8


def describe_losses(left_out: dict[str, str]) -> list[str]:
    lines = [f"{name} was left out: {reason}." for name, reason in left_out.items()]
    if len(lines) > NAMED_AT_MOST:
        lines[NAMED_AT_MOST - 1 :] = [f"{len(lines) - NAMED_AT_MOST + 1} more were left out; the report names them."]
    return lines


class Job:
    def __init__(
        self,
        goal: str,
        capture: Path,
        folder: JobFolder,
        settings: Settings,
        listener: Listener,
        control_flags: Container[str],
    ) -> None:
        self.goal = goal
        self.folder = folder
        self.settings = settings
        self.listener = listener
        self.control_flags = control_flags
        self.capture = Capture(capture, [])  # empty until it has been read
        self.stages = Stages(StageCache(folder, settings.memory), self.listen)
        self.meter = Meter(self.listen)
        self.cautions: list[Caution] = []
        self.findings: Report = {
            "verdict": "",
            "summary": "",
            "advice": [],
            "rejected_photos": {},
            "passed_over": {},
            "goal": goal,
            "name": files.prop_name(capture),
            "capture": str(capture),
            "settings": asdict(settings),
        }

    def inputs(self) -> list[Path]:
        return [*self.capture.folders(), *map(Path, self.settings.paths.values())]

    def listen(self, event: Event) -> None:
        if isinstance(event, Caution):
            self.cautions.append(event)
        self.listener(event)

    def report(self) -> Report:
        return self.findings | as_facts(self.cautions) | {"stages": self.stages.facts()}

    def tell_of_passed_over(self) -> None:
        self.findings["passed_over"] = self.capture.passed_over
        for reason, count in Counter(self.capture.passed_over.values()).items():
            first = next(name for name, why in self.capture.passed_over.items() if why == reason)
            text = f"{first} was passed over: {reason}." + f" So were {count - 1} more." * (count > 1)
            if reason == OUTSIDE:
                self.meter.caution(Topic.SKIPPED_INPUT, text)
            else:
                self.meter.note(text)

    def tell_of_sheet(self, text: str) -> None:
        self.findings["summary"] += f" {text}"
        self.meter.note(text)

    def give_verdict(self, verdict: Verdict) -> None:
        coverage = asdict(verdict)
        self.findings["rejected_photos"] = coverage.pop("left_out")
        self.findings["advice"] = coverage.pop("advice")
        self.findings["summary"] = verdict.summary()
        self.findings["coverage"] = coverage
        self.meter.note(verdict.summary())
        for loss in describe_losses({name: why for name, why in verdict.left_out.items() if why != SKIPPED}):
            self.meter.caution(Topic.PHOTO_LEFT_OUT, loss)
        for advice in verdict.advice:
            self.meter.note(advice)
