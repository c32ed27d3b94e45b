"""Many captures, each in a process of its own: here, one for each device, or on a Dask cluster."""

import contextlib
import os
import queue
import threading
import time
import tomllib
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from plenoprop_kernels.backends.cards import CPU, variables_for

from .. import isolation
from ..jobfolder.files import FRAMES, MASKS, prop_name
from ..jobfolder.folder import Busy, JobFolder
from ..jobfolder.stages import revisions
from ..jobfolder.storage import key_of
from ..protocol.errors import Refusal
from ..protocol.messages import is_inner_name
from ..protocol.settings import Settings

TRIES, LOCK_SECONDS = 3, 30  # after a worker is lost; and for its process to let go of the folder


@dataclass(frozen=True)
class Task:
    capture: Path
    out: Path
    settings: Settings


@dataclass(frozen=True)
class Result:
    task: Task
    verdict: str  # done, skipped, refused or failed
    seconds: float
    text: str


def read_plan(file: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The defaults, and each capture's table. Paths start from the file's folder."""
    try:
        plan = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Refusal(
            f"{file} cannot be read as TOML in UTF-8: {error}. Write Windows paths in single quotes."
        ) from error
    defaults, captures = plan.pop("defaults", {}), plan.pop("captures", {})
    tables = [defaults, *captures.values()] if isinstance(captures, dict) else [None]
    if plan or not all(isinstance(table, dict) for table in tables):
        raise Refusal(f"{file} may hold only a [defaults] table, and a [captures.NAME] table for each capture.")

    def located(table: dict[str, Any]) -> dict[str, Any]:
        table = {name.replace("-", "_"): value for name, value in table.items()}
        for name in [*table.keys() & {"path"}, *Settings.paths_among(table)]:
            if not isinstance(table[name], str) or not table[name].isprintable():
                raise Refusal(
                    f"{file}: {name} must be a path, not {table[name]!r}. Write Windows paths in single quotes."
                )
            table[name] = str(file.resolve().parent / Path(table[name].replace("\\", "/")).expanduser())
        return table

    return located(defaults), {name: located({"path": name} | table) for name, table in captures.items()}


def plan_tasks(sources: list[Path], out: Path, given: dict[str, Any]) -> list[Task]:
    """`sources` are captures and TOML files. A capture's own table beats what is `given`, and that the defaults."""
    given = given | {name: str(Path(path).resolve()) for name, path in Settings.paths_among(given).items()}
    tasks: dict[str, Task] = {}
    for source in dict.fromkeys(source.resolve() for source in sources):
        defaults, captures = (
            read_plan(source) if source.suffix.lower() == ".toml" else ({}, {prop_name(source): {"path": source}})
        )
        for name, own in captures.items():
            if name.casefold() in tasks or not is_inner_name(name) or "/" in name:
                raise Refusal(
                    f"{name!r}, from {source}, is taken or is no folder's name. Name the captures in a TOML file."
                )
            capture = Path(own.pop("path"))
            try:
                tasks[name.casefold()] = Task(capture, out.resolve() / name, Settings(**defaults | given | own))
            except (TypeError, Refusal) as error:
                raise Refusal(f"The settings of {name} in {source} will not do. {error}") from error
    if not tasks:
        raise Refusal("The batch is empty. Give captures, or a TOML file with a [captures.NAME] table for each.")
    return list(tasks.values())


def signature(task: Task) -> str:
    """Changes whenever a setting does, a file that the job reads, or a stage's revision."""
    folder, settings = JobFolder(task.out), task.settings
    roots = {task.capture, folder.cache / MASKS, folder.cache / FRAMES, *map(Path, settings.paths.values())}
    roots.update(result.origin.inputs(task.out) if (result := folder.result()) else [])
    found = {Path(parent, name) for root in roots for parent, _, names in os.walk(root) for name in names}
    marks = [
        (str(path), path.stat().st_size, path.stat().st_ctime_ns, path.stat().st_mtime_ns)
        for path in sorted(found | roots)
        if path.is_file()
    ]
    return key_of(revisions(), asdict(settings), marks)


def is_finished(task: Task) -> bool:
    """A file that the user has edited since is no reason to run it again."""
    folder = JobFolder(task.out)
    result = folder.result()
    whole = result is not None and all((task.out / name).exists() for name in result.file_names)
    return whole and folder.record().get("batch") == signature(task)


def attempt(task: Task, variables: dict[str, str]) -> dict[str, Any]:
    deadline, lost = time.monotonic() + LOCK_SECONDS, 0
    while True:
        try:
            arguments = "reconstruct", task.capture, task.out, task.settings
            return isolation.call("plenoprop.api:run_job", *arguments, listener=lambda event: None, variables=variables)
        except Busy:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
        except isolation.Lost:
            if (lost := lost + 1) == TRIES:
                raise


def run_task(task: Task, variables: dict[str, str]) -> Result:
    began, folder = time.time(), JobFolder(task.out)
    try:
        if is_finished(task):
            return Result(task, "skipped", 0, "It is finished already.")
        report = attempt(task, variables)
        # A photo that changed while the job ran must not pass for one that it used.
        if all(path.stat().st_ctime < began for path in (task.capture, *task.capture.rglob("*")) if path.exists()):
            with contextlib.suppress(Busy), folder.locked():
                folder.note(batch=signature(task))
    except Exception as error:  # whatever it is, the other captures go on
        return Result(task, "refused" if isinstance(error, Refusal) else "failed", time.time() - began, str(error))
    return Result(task, "done", time.time() - began, " ".join(report["cautions"][:1] or report["advice"][:1]))


def run_here(tasks: list[Task], devices: list[str]) -> Iterator[Result]:
    """As they finish. Where there are cards, the CPU is left to feed them."""
    waiting, results = deque(tasks), queue.SimpleQueue[Result]()

    def work(device: str) -> None:
        with contextlib.suppress(IndexError):
            while True:
                results.put(run_task(waiting.popleft(), variables_for(device)))

    for device in [device for device in devices if device != CPU] or devices:
        threading.Thread(target=work, args=[device], daemon=True).start()  # so that Ctrl-C ends them, and their jobs
    return (results.get() for _ in tasks)
