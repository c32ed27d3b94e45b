"""What the terminal shows: a bar for each stage, or plain lines where the output is a log; and tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console
from rich.table import Table

from ..protocol.events import Event, Listener, Progress, Transcript, time_left

SCORES = {
    "held_out": {
        "psnr": ("PSNR, dB", ".2f"),
        "mse": ("MSE", ".5f"),
        "ssim": ("SSIM", ".4f"),
        "pattern_match": ("Fine pattern", ".3f"),
    },
    "shape": {
        "chamfer": ("Chamfer, % of diagonal", ".3f"),
        "f_score": ("F-score at 0.5%", ".3f"),
        "volume_iou": ("Volume IoU", ".3f"),
        "earth_movers": ("Earth mover's, %", ".2f"),
    },
}


@contextmanager
def terminal_listener() -> Iterator[Listener]:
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
                transcript(event)
                return
            if event.stage not in tasks:
                tasks[event.stage] = bars.add_task(event.stage, total=1, left="", detail="")
            bars.update(tasks[event.stage], completed=event.fraction, left=time_left(event), detail=event.detail)

        yield show


def show_table(header: list[str], rows: list[list[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def show_scores(results: list[dict[str, Any]]) -> None:
    rows = [[label, *(str(result[label.lower()]) for result in results)] for label in ("Quality", "Posed", "Seconds")]
    for group, scores in SCORES.items():
        if not any(result[group] for result in results):
            continue
        for name, (label, format_spec) in scores.items():
            values = [(result[group] or {}).get(name) for result in results]
            rows.append([label, *("-" if value is None else format(value, format_spec) for value in values)])
    titles = [Path(result["job"]).name for result in results]
    if len(set(titles)) < len(titles):
        titles = [result["job"] for result in results]
    show_table(["", *titles], rows)
    for reference in {result["shape"]["reference"] for result in results if result["shape"]}:
        print(f"Shapes are measured against {reference}.")
    for result in results:
        if "note" in result:
            print(f"{result['job']}: {result['note']}")
