"""Prints to the terminal. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from rootrule.jobs import JobInfo, OnProgress

_UNWRAPPED_WIDTH = 10_000


def say(text: str = "", style: str = "") -> None:
    _console().print(_text(text, style))


def print_lines(lines: Iterable[str]) -> None:
    Console(soft_wrap=True).print(Text("\n").join(map(_text, lines)))


def print_error(error: Exception) -> None:
    _console(stderr=True).print(Text("Error: ", "bold red") + _text(str(error)))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=lambda time: time.isoformat()))


def print_frame_as_json(frame: pd.DataFrame) -> None:
    """Through Python's floats, since pandas would round a small p-value to 0."""
    cells = frame.astype(object).where(frame.notna() & ~frame.isin([math.inf, -math.inf]), None)
    print(json.dumps(cells.to_dict("records")))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that ends in ">" marks a column of figures, which is aligned right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        figures = header.endswith(">")
        title = _text(header.removesuffix(">"))
        table.add_column(title, justify="right" if figures else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_text("" if cell is None else str(cell)) for cell in row))
    # In a pipe or a file, a row stays on one line.
    console = Console() if Console().is_terminal else Console(width=_UNWRAPPED_WIDTH)
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        is_warning = note.startswith("Warning")
        say(note if is_warning else f"Note: {note}", "yellow" if is_warning else "")


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """Shows a job's progress on standard error, if that is a terminal."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn())
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Uploading", total=1)

    def show(job: JobInfo) -> None:
        bar.update(task, description=job.stage, completed=job.progress)

    with bar:
        yield show


def _console(stderr: bool = False) -> Console:
    """Wraps at words on a terminal, and not at all elsewhere."""
    return Console(stderr=stderr, soft_wrap=not Console(stderr=stderr).is_terminal)


def _text(text: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)
