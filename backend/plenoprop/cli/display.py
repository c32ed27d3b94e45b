"""A job's events on a terminal: a bar for each stage, or plain lines where the output is a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from ..protocol.events import Event, Listener, Progress, Transcript, time_left


@contextmanager
def showing() -> Iterator[Listener]:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    transcript = Transcript(console.print)
    if not console.is_terminal:
        yield transcript
        return
    columns = (
        progress.TextColumn("{task.description:8}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[left]:11}{task.fields[detail]}", markup=False),
    )
    with progress.Progress(*columns, console=console, refresh_per_second=4) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(event: Event) -> None:
            if not isinstance(event, Progress):
                return transcript(event)
            if event.stage not in tasks:
                tasks[event.stage] = bars.add_task(event.stage, total=1, left="", detail="")
            return bars.update(tasks[event.stage], completed=event.fraction, left=time_left(event), detail=event.detail)

        yield show
