"""What the commands show in a terminal."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on standard error or, where that is not a terminal, a line for each stage."""
    console = Console(stderr=True)
    stages = set()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    hidden = not console.is_terminal
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=hidden
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def report(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total)
            if hidden and (mark := (stage, 10 * done // total)) not in stages:
                stages.add(mark)
                console.out(f"[{done}/{total}] {stage}", highlight=False)

        yield report


def show(table: Any) -> None:
    """Print a DataFrame."""

    def number(value: float) -> str:
        return f"{value:.3f}" if abs(value) < 10 else f"{value:,.1f}"

    print(table.to_string(index=False, float_format=number, na_rep="-"))
