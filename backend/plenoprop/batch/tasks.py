"""A batch's tasks: planned from captures and TOML files, and each run in a process of its own."""

import contextlib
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
from ..jobfolder import places
from ..jobfolder.files import FRAMES, MASKS, prop_name
from ..jobfolder.folder import Busy, JobFolder
from ..jobfolder.stages import revisions
from ..jobfolder.storage import key_of
from ..protocol.errors import Refusal
from ..protocol.messages import is_safe_name
from ..protocol.settings import Settings

ATTEMPTS = 3  # at a task whose worker keeps being lost
LOCK_TIMEOUT_SECONDS = 30  # for a lost worker's process to let go of the folder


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
    except (OSError, ValueError, RecursionError) as error:
        raise Refusal(
            f"{file} cannot be read as TOML in UTF-8: {error}. Write Windows paths in single quotes."
        ) from error
    defaults = plan.pop("defaults", {})
    captures = plan.pop("captures", {})
    only_tables = isinstance(captures, dict) and all(
        isinstance(table, dict) for table in (defaults, *captures.values())
    )
    if plan or not only_tables:
        raise Refusal(f"{file} may hold only a [defaults] table, and a [captures.NAME] table for each capture.")

    def with_absolute_paths(table: dict[str, Any]) -> dict[str, Any]:
        table = {name.replace("-", "_"): value for name, value in table.items()}
        for name in [*table.keys() & {"path"}, *Settings.paths_among(table)]:
            if not isinstance(table[name], str) or not table[name].isprintable():
                raise Refusal(
                    f"{file}: {name} must be a path, not {table[name]!r}. Write Windows paths in single quotes."
                )
            path = Path(table[name].replace("\\", "/")).expanduser()
            table[name] = str(file.resolve().parent / path)
        return table

    return with_absolute_paths(defaults), {
        name: with_absolute_paths({"path": name} | table) for name, table in captures.items()
    }


def plan_tasks(sources: list[Path], out: Path, overrides: dict[str, Any]) -> list[Task]:
    """`sources` are captures and TOML files. A capture's table beats the `overrides`, and they beat the defaults."""
    overrides = overrides | {
        name: str(Path(path).expanduser().resolve()) for name, path in Settings.paths_among(overrides).items()
    }
    tasks: dict[str, Task] = {}
    for source in dict.fromkeys(source.resolve() for source in sources):
        if source.suffix.lower() == ".toml":
            defaults, captures = read_plan(source)
        else:
            defaults = {}
            captures = {prop_name(source): {"path": source}}
        for name, table in captures.items():
            if name.casefold() in tasks or not is_safe_name(name) or "/" in name:
                raise Refusal(
                    f"{name!r}, from {source}, is taken or is no folder's name. Name the captures in a TOML file."
                )
            capture = Path(table.pop("path"))
            try:
                settings = Settings(**(defaults | overrides | table))
            except (TypeError, Refusal) as error:
                raise Refusal(f"The settings of {name} in {source} will not do. {error}") from error
            tasks[name.casefold()] = Task(capture, out.resolve() / name, settings)
    if not tasks:
        raise Refusal("The batch is empty. Give captures, or a TOML file with a [captures.NAME] table for each.")
    return list(tasks.values())


def fingerprint(task: Task) -> str:
    """Changes whenever a setting does, a file that the job reads, or a stage's revision."""
    folder = JobFolder(task.out)
    settings = task.settings
    roots = {task.capture, folder.cache / MASKS, folder.cache / FRAMES, *map(Path, settings.paths.values())}
    if result := folder.result():
        roots.update(result.origin.inputs(task.out))
    found = {Path(parent, name) for root in roots for parent, _, names in places.walk(root) for name in names}
    file_stats = [
        (str(path), path.stat().st_size, path.stat().st_ctime_ns, path.stat().st_mtime_ns)
        for path in sorted(found | roots)
        if path.is_file()
    ]
    return key_of(revisions(), asdict(settings), file_stats)


def is_finished(task: Task) -> bool:
    """A file that the user has edited since is no reason to run it again."""
    folder = JobFolder(task.out)
    result = folder.result()
    complete = result is not None and all((task.out / name).exists() for name in result.file_names)
    return complete and folder.record().get("batch") == fingerprint(task)


def run_with_retries(task: Task, variables: dict[str, str]) -> dict[str, Any]:
    arguments = ("reconstruct", task.capture, task.out, task.settings)
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    workers_lost = 0
    while True:
        try:
            return isolation.call("plenoprop.api:run_job", *arguments, listener=lambda event: None, variables=variables)
        except Busy:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
        except isolation.ChildDied:
            workers_lost += 1
            if workers_lost == ATTEMPTS:
                raise


def run_task(task: Task, variables: dict[str, str]) -> Result:
    began = time.time()
    folder = JobFolder(task.out)
    try:
        if is_finished(task):
            return Result(task, "skipped", 0, "It is finished already.")
        report = run_with_retries(task, variables)
        # A photo that changed while the job ran must not pass for one that it used.
        if all(path.stat().st_ctime < began for path in (task.capture, *task.capture.rglob("*")) if path.exists()):
            with contextlib.suppress(Busy), folder.locked():
                folder.note(batch=fingerprint(task))
    except Exception as error:  # whatever it is, the other captures go on
        verdict = "refused" if isinstance(error, Refusal) else "failed"
        return Result(task, verdict, time.time() - began, str(error))
    notes = report["cautions"] or report["advice"]
    return Result(task, "done", time.time() - began, notes[0] if notes else "")


def run_locally(tasks: list[Task], devices: list[str]) -> Iterator[Result]:
    """Yields the results as they finish. Where there are cards, the CPU is left to feed them."""
    waiting = deque(tasks)
    results = queue.SimpleQueue[Result]()

    def work(device: str) -> None:
        with contextlib.suppress(IndexError):
            while True:
                results.put(run_task(waiting.popleft(), variables_for(device)))

    cards = [device for device in devices if device != CPU]
    for device in cards or devices:
        threading.Thread(target=work, args=[device], daemon=True).start()  # so that Ctrl-C ends them, and their jobs
    return (results.get() for _ in tasks)
