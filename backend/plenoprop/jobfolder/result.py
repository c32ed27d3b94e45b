"""A run that finished, as its job folder holds it."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..protocol.events import Caution
from ..protocol.settings import Settings
from . import files
from .origin import Origin, found_path
from .places import anonymous_name


@dataclass
class Result:
    job: Path
    name: str  # of its folder within the job folder; blank for the one that went furthest
    goal: str
    report: dict[str, Any]  # as it was written, whatever has become of report.json
    origin: Origin

    @property
    def path(self) -> Path:
        return self.job / self.name

    @property
    def file_names(self) -> list[str]:
        """From the job folder."""
        return names_of(self.report)

    def capture(self) -> Path:
        """Where it is now; failing that, where it was."""
        return self.origin.find_capture(self.job) or self.origin.stated_capture(self.job)

    def settings(self) -> Settings:
        """With whole paths. A mesh that was baked onto is forgotten once it is gone, as the add-on's always is."""
        stored = self.report["settings"]
        values = {setting.name: stored[setting.name] for setting in fields(Settings) if setting.name in stored}
        for name, text in Settings.paths_among(values).items():
            values[name] = str(found_path(text, self.path, self.path))
        if not Path(values.get("retopology", "")).is_file():
            values["retopology"] = ""
        return Settings(**values)

    def is_placed_as(self, settings: dict[str, Any]) -> bool:
        """Whether those settings ask for no size or floor but this result's."""
        made = self.report["settings"]
        same_size = settings["size_of"] == made["size_of"] and is_same(settings["size"], made["size"])
        return (same_size or not settings["size"]) and settings["floor"] in ("", made["floor"])

    def covers(self, report: dict[str, Any]) -> bool:
        """Whether a run that stopped sooner found nothing but what this one was made from."""
        field = report["stages"].get("field")
        own_field = self.report["stages"].get("field", {"missing": True})
        return (
            report["solve_key"] == self.report["solve_key"]
            and set(map(anonymous_name, report["rejected_photos"])) == set(self.report["rejected_photos"])
            and (not field or all(field.get(name) == fact for name, fact in own_field.items() if name != "reused"))
            and self.is_placed_as(report["settings"])
        )


def is_same(first: object, second: object) -> bool:
    """Of two settings. Blender's fields hold numbers in single precision."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-6)
    return first == second


def names_of(report: dict[str, Any]) -> list[str]:
    """A report's files, from the job folder."""
    return [f"{report['folder']}/{name}" if report.get("folder") else name for name in report["files"]]


def cautions_of(report: dict[str, Any]) -> list[Caution]:
    """Of a report, or of a stage's facts."""
    return list(map(Caution, report["cautions"], report["caution_topics"]))


def as_facts(cautions: list[Caution]) -> dict[str, list[str]]:
    return {
        "cautions": [caution.text for caution in cautions],
        "caution_topics": [str(caution.topic) for caution in cautions],
    }


def has_prop(result: Result) -> bool:
    return files.PROP in result.report["files"]
