"""A run's public files take their place in the job folder, all at once.

A run replaces the results that went no further than it did. One that went further stays, and the run's files go into
a folder beside it; unless the run found nothing new, and then they join that result.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..protocol.events import Caution, Listener, Topic
from ..protocol.settings import Settings
from . import files, places
from .folder import JobFolder
from .journal import Fate, Journal
from .origin import Origin
from .ownership import aside, kept_caution, listing, unused
from .result import Result, as_facts, cautions_of, has_prop
from .stages import stages_of
from .storage import digest, flush_to_disk, write_json

Report = dict[str, Any]
PageWriter = Callable[[Path, Report], object]


@contextmanager
def staged(folder: JobFolder) -> Iterator[Path]:
    """Once a journal is committed, the files are its own."""
    staging = folder.path / files.STAGING
    staging.mkdir()
    try:
        yield staging
    finally:
        if "journal" not in folder.stored_record():
            shutil.rmtree(staging, ignore_errors=True)


def digests_in(staging: Path) -> dict[str, str]:
    return {name: digest(flush_to_disk(staging / name)) for name in files.names_in(staging)}


def portable_report(report: Report, home: Path, inputs: Iterable[Path]) -> Report:
    """For a file in the folder `home`. Whole paths become portable, in its messages too."""
    given = {"capture": report["capture"], **Settings.paths_among(report["settings"])}
    paths = {name: Path(text) for name, text in given.items() if Path(text).is_absolute()}
    texts = {name: places.portable(path, home) for name, path in paths.items()}
    report = places.scrubbed(report, home, [*inputs, *paths.values()])
    report["capture"] = texts.pop("capture", report["capture"])
    # A folder of masks that is called auto must not pass for the word.
    report["settings"] |= {name: text if "/" in text else f"./{text}" for name, text in texts.items()}
    return report


class Publication:
    """Write the files into `staging`, and then `finish`."""

    def __init__(self, folder: JobFolder, goal: str, amended: Result | None, staging: Path) -> None:
        self.folder = folder
        self.goal = goal
        self.amended = amended
        self.outlasting = folder.beyond(goal)
        self.name = files.NEWER[goal] if self.outlasting else ""
        if amended:
            self.name = amended.name
        self.home = folder.path / self.name  # where the files will be
        self.staging = staging / self.name
        self.staging.mkdir(exist_ok=True)

    def in_job(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name

    def plan(self, origin: Origin, inputs: list[Path], written_last: list[str]) -> Journal:
        """The report and its page are `written_last`, since they tell of the plan."""
        ledger = self.folder.record()["files"]
        new = {self.in_job(name): found for name, found in digests_in(self.staging).items()}
        if self.amended:
            for name in [name for name in new if new[name] == ledger.get(name) and (self.folder.path / name).exists()]:
                (self.folder.path / files.STAGING / name).unlink()
                del new[name]
        new |= dict.fromkeys(map(self.in_job, written_last), "")
        staying = {name for result in self.outlasting for name in result.file_names}.difference(new)
        old = {name: found for name, found in ledger.items() if name not in staying}
        replaced = None if self.outlasting else self.folder.result()
        return Journal(
            old,
            new,
            inputs=[
                path.relative_to(self.folder.path).as_posix() for path in inputs if self.folder.path in path.parents
            ],
            archive=unused(self.folder.path / files.EARLIER).name,
            archive_all=bool(replaced and has_prop(replaced) and not replaced.origin.shares_photos(origin)),
        )

    def describe(self, journal: Journal) -> tuple[dict[str, str], list[Caution]]:
        """The new names of the user's files, and what the user should be told."""
        job = self.folder.path
        fates = {name: journal.fate(job, name) for name in sorted({*journal.old, *journal.new})}
        kept = {name: aside(job / name).relative_to(job).as_posix() for name in fates if fates[name] is Fate.ASIDE}
        left = [name for name in fates if fates[name] is Fate.STAYS and name not in journal.inputs]
        cautions = [kept_caution(kept)] if kept else []
        if left:
            text = f"These are yours, and stay as they are, though this job does not write them: {listing(left)}."
            cautions.append(Caution(text, Topic.KEPT_FILES))
        if Fate.ARCHIVED in fates.values():
            known = None not in journal.old.values()
            reason = "they were made from other photos" if known else "an older Plenoprop did not note which you edited"
            text = f"The files that this job replaced are kept in the folder {journal.archive}, since {reason}."
            cautions.append(Caution(text, Topic.KEPT_FILES))
        if self.outlasting and not self.amended:
            earlier = "prop" if has_prop(self.outlasting[0]) else "field"
            text = f"The finished {earlier} stays as it was. This run's files are in the folder {self.name}."
            cautions.append(Caution(text, Topic.NEWER_RESULT))
        return kept, cautions

    def move_stages(self, journal: Journal, stage_files: dict[str, Path]) -> None:
        """The run's stage results go with its files, and those of the results that it replaces are dropped."""
        job = self.folder.path
        lasting = {f"{files.STAGES}/{result.name}".rstrip("/") for result in self.outlasting}
        for stage in stages_of(self.goal):
            target = (Path(files.STAGES, self.name) / f"{stage}.npz").as_posix()
            source = stage_files[stage].relative_to(job).as_posix() if stage in stage_files else None
            for file in self.folder.cache.glob(f"**/{stage}.npz"):
                name = file.relative_to(job).as_posix()
                if name.rpartition("/")[0] not in lasting and name != source and not (source and name == target):
                    journal.stage_drops.append(name)
            if source and source != target:
                if source.rpartition("/")[0] in lasting:
                    flush_to_disk(Path(shutil.copyfile(job / source, job / files.STAGING / f"{stage}.npz")))
                    source = f"{files.STAGING}/{stage}.npz"
                journal.stage_moves[source] = target

    def finish(
        self,
        report: Report,
        origin: Origin,
        inputs: list[Path],
        stage_files: dict[str, Path],
        listener: Listener,
        write_page: PageWriter | None,
    ) -> Report:
        """Returns the report as it is written. An amended result keeps its own, and its page."""
        write_page = None if self.amended else write_page
        names = {*files.names_in(self.staging), files.PAGE, files.REPORT}
        written_last = [files.REPORT, files.PAGE] if write_page else [files.REPORT]
        journal = self.plan(origin, inputs, written_last)
        kept, cautions = self.describe(journal)
        if self.amended:
            renewed = {name: report[name] for name in ("capture", "colmap_image_path") if name in report}
            report = self.amended.report | renewed
            names.update(report["files"])
            origin = replace(origin, held_out=origin.held_out or self.amended.origin.held_out)
        moved = {str(self.folder.path / name): str(self.folder.path / kept[name]) for name in kept}
        settings = {name: moved.get(value, value) for name, value in report["settings"].items()}
        report = report | as_facts(list(dict.fromkeys(cautions_of(report) + cautions)))
        report |= {"settings": settings, "folder": self.name, "files": sorted(names)}
        report["verdict"] = "done, with cautions" if report["cautions"] else "done"
        report = portable_report(report, self.home, inputs)
        if write_page:
            write_page(self.staging / files.PAGE, report)
        write_json(self.staging / files.REPORT, report)
        for name in written_last:
            journal.new[self.in_job(name)] = digest(flush_to_disk(self.staging / name))
        self.move_stages(journal, stage_files)
        self.commit(journal, report, origin)
        for caution in cautions:
            listener(caution)
        return report

    def commit(self, journal: Journal, report: Report, origin: Origin) -> None:
        record = self.folder.record()
        results = {result.name: record["results"][result.name] for result in self.outlasting}
        goal = self.goal if self.name else report["goal"]
        if self.amended:
            goal = self.amended.goal
        results[self.name] = {"goal": goal, "report": report, "origin": asdict(origin)}
        ledger = {name: found for name, found in record["files"].items() if name not in journal.old}
        self.folder.commit(journal, files=ledger | journal.new, results=results, batch=None)


@contextmanager
def publishing(folder: JobFolder, goal: str, amended: Result | None) -> Iterator[Publication]:
    with staged(folder) as staging:
        yield Publication(folder, goal, amended, staging)


def publish_refusal(folder: JobFolder, report: Report | None, write_page: Callable[[Path], object]) -> None:
    """Tell of a job that did not finish. An earlier result keeps its own report, and this page goes beside it."""
    with staged(folder) as staging:
        if folder.results():
            write_page(staging / files.REFUSAL)
        else:
            write_page(staging / files.PAGE)
            if report:
                write_json(staging / files.REPORT, report)
        ledger = folder.record()["files"]
        new = digests_in(staging)
        old = {name: ledger[name] for name in new if name in ledger}
        folder.commit(Journal(old, new, archive=unused(folder.path / files.EARLIER).name), files=ledger | new)
