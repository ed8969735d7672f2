"""Showing, on a terminal, how far a long step is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the bytes done so far. A log gets nothing."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.progress import DownloadColumn

    with _bar(DownloadColumn()) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def step_counter() -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the steps done and their total. A log gets every tenth part."""
    if not sys.stderr.isatty():
        shown = 0

        def show(done: int, total: int) -> None:
            nonlocal shown
            if (tenths := 10 * done // total) > shown:
                print(f"  {done} of {total} steps", file=sys.stderr, flush=True)
            shown = tenths

        yield show
        return
    from rich.progress import MofNCompleteColumn

    with _bar(MofNCompleteColumn()) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _bar(amount: "ProgressColumn") -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn(" "),
        BarColumn(),
        amount,
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # it would go to standard error
    )
